/* The programs in client/examples/ work as they are. */
#include "tests/system/harness/harness.h"

SystemTest(examples, readout_counts_the_photons_that_it_made_up)
{
	require_eq(program(built("bin/gpujob-readout")), 1);
	require_text(output(), temporary("socket"));

	daemon_start();
	require_eq(program(built("bin/gpujob-readout")), 0);
	/* Frame k has k photons in one pixel. */
	for (int k = 0; k < 20; k++)
		require_text(output(), format("frame %d: %d photons\n", k, k));
}

SystemTest(examples, plain_zmq_converts_frames_without_the_library)
{
	const char *python = setting("GPUJOB_TEST_PYTHON", NULL);
	skip_unless(python, "GPUJOB_TEST_PYTHON does not name a Python with numpy and pyzmq");
	daemon_start();
	require_eq(program(python, built("bin/plain_zmq.py")), 0);
	require_text(output(), "100 frames converted, all correct\n");
}
