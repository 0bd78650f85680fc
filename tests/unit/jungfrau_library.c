/* What client/jungfrau offers beyond gpuctl: frames and results in memory, and a processor used again. */
#include "client/jungfrau/jungfrau.h"
#include "client/support/private_daemon.h"
#include "client/support/simulator.h"
#include "proto/error.h"

#include <criterion/criterion.h>

enum { ROWS = 64, COLUMNS = 100, PIXELS = ROWS * COLUMNS, FRAMES = 1500, DARKS = 50 };

static const struct frame_shape shape = { ROWS, COLUMNS };
static struct private_daemon own_daemon;
static gpujob *client;
static gpujob_error err;
static struct jungfrau_report report;
static struct jungfrau_processor *processor;
static struct frames *frames;

static struct simulator simulator;
static uint16_t raw[FRAMES][PIXELS];
static int16_t truth[FRAMES][PIXELS], images[FRAMES][PIXELS];
static double mean[JUNGFRAU_STAGES * PIXELS], rms[PIXELS];
static uint32_t mask[PIXELS];

#define ok(call) cr_assert_eq(call, 0, "%s", err.message)

static void start(void)
{
	const struct private_daemon_options options = {
		.program = GPUJOBD,
		.args = (const char *const[]){ "--backend", "cpu", "--pool", "none", NULL }
	};
	ok(private_daemon_start(&options, &own_daemon, &err));
	ok(gpujob_connect(own_daemon.socket, NULL, &client, &err));
	ok(simulator_init(&simulator, (struct simulator_options){ ROWS, COLUMNS, 1, 12.4, .switched = 0.01 },
			  &err));
	for (int i = 0; i < FRAMES; i++)
		simulator_frame(&simulator, (uint64_t)i, raw[i], truth[i]);
	ok(frames_from_memory(*raw, FRAMES, shape, &frames, &err));
}

static void stop(void)
{
	jungfrau_processor_free(processor);
	frames_close(frames);
	simulator_free(&simulator);
	gpujob_close(client);
	private_daemon_stop(&own_daemon);
}

TestSuite(library, .init = start, .fini = stop);

static void prepare(struct jungfrau_options options)
{
	for (int i = 0; i < JUNGFRAU_STAGES * PIXELS; i++) {
		mean[i] = simulator.pedestal[i];
		rms[i % PIXELS] = 15;
		mask[i % PIXELS] = simulator.mask[i % PIXELS];
	}
	const struct jungfrau_calibration calibration = { shape, mean, rms, simulator.gain, .mask = mask };
	options.photon_energy = 12.4;
	ok(jungfrau_processor_new(client, frames_info(frames), &calibration, &options, &processor, &err));
}

static int process(uint64_t first, uint64_t count, struct jungfrau_sink sink,
		   const struct jungfrau_control *control)
{
	ok(frames_select(frames, first, count, &err));
	return jungfrau_process(processor, frames, &sink, control, &report, &err);
}

Test(library, one_processor_serves_many_ranges)
{
	prepare((struct jungfrau_options){ 0 });
	ok(process(1000, FRAMES, (struct jungfrau_sink){ .images = images[1000], 500 }, NULL));
	ok(process(0, 1000, (struct jungfrau_sink){ .images = images, 1000 }, NULL));
	cr_expect_eq(memcmp(images, truth, sizeof truth), 0);
	cr_expect_eq(process(0, 1000, (struct jungfrau_sink){ .images = images, 999 }, NULL), -ENOBUFS);
	ok(frames_crop(frames, (struct window){ 0, 0, 8, 8 }, &err));
	cr_expect_eq(process(0, 1, (struct jungfrau_sink){ 0 }, NULL), -EINVAL);
}

Test(library, many_modules_fill_an_array)
{
	enum { WIDE_ROWS = 3 * MODULE_ROWS, WIDE = WIDE_ROWS * MODULE_COLUMNS, COUNT = 5 };
	static double zeros[JUNGFRAU_STAGES * WIDE];
	uint16_t *words = (uint16_t *)raw;
	const struct jungfrau_calibration calibration = { { WIDE_ROWS, MODULE_COLUMNS }, .mean = zeros };
	for (int i = 0; i < COUNT * WIDE; i++)
		words[i] &= 0x3FFF;
	frames_close(frames);
	ok(frames_from_memory(words, COUNT, calibration.shape, &frames, &err));
	ok(jungfrau_processor_new(client, frames_info(frames), &calibration,
				  &(struct jungfrau_options){ .type = JUNGFRAU_I16 }, &processor, &err));
	ok(process(0, COUNT, (struct jungfrau_sink){ .images = images, COUNT }, NULL));
	cr_expect_eq(memcmp(images, words, COUNT * WIDE * sizeof *words), 0);
}

static int take_until_400(void *context, const struct jungfrau_result *result, gpujob_error *failure)
{
	uint64_t *count = context;
	if (result->tag.number != ++*count || memcmp(result->data, truth[*count - 1], sizeof *truth) != 0)
		return fail(failure, -EBADMSG, "a result is wrong");
	return *count == 400 ? fail(failure, -EPIPE, "enough") : 0;
}

Test(library, a_failed_run_leaves_the_processor_usable)
{
	prepare((struct jungfrau_options){ 0 });
	for (int round = 0; round < 2; round++) {
		uint64_t count = 0;
		cr_expect_eq(
			process(0, FRAMES, (struct jungfrau_sink){ .take = take_until_400, &count }, NULL),
			-EPIPE);
		cr_expect_str_eq(err.message, "enough");
		cr_expect_eq(count, 400);
	}
}

static bool refuse(void *context, uint64_t done, uint64_t total)
{
	*(uint64_t *)context = total;
	return false;
}

Test(library, the_progress_callback_stops_a_run)
{
	uint64_t total = 0;
	prepare((struct jungfrau_options){ 0 });
	cr_expect_eq(process(0, 700, (struct jungfrau_sink){ 0 },
			     &(struct jungfrau_control){ .progress = refuse, &total }),
		     -EINTR);
	cr_expect(total == 700 && report.frames == 0);
}

Test(library, tracking_goes_on_across_runs_until_it_is_reset)
{
	static float whole[PIXELS], drift[PIXELS];
	prepare((struct jungfrau_options){ .track = true });
	ok(process(0, 100, (struct jungfrau_sink){ 0 }, NULL));
	ok(jungfrau_drift(processor, whole, &err));
	ok(jungfrau_reset(processor, &err));
	ok(process(0, 30, (struct jungfrau_sink){ 0 }, NULL));
	ok(process(30, 70, (struct jungfrau_sink){ 0 }, NULL));
	ok(jungfrau_drift(processor, drift, &err));
	for (int i = 0; i < PIXELS; i++)
		cr_assert_eq(drift[i], whole[i]);
	cr_expect_neq(whole[0], 0);
}

Test(library, darks_in_memory_give_the_pedestals_and_the_dead_pixels)
{
	struct jungfrau_calibration calibration = { 0 };
	for (unsigned i = 0; i < JUNGFRAU_STAGES * DARKS; i++)
		simulator_dark(&simulator, i, i % JUNGFRAU_STAGES, raw[i]);
	ok(frames_select(frames, 0, JUNGFRAU_STAGES * DARKS, &err));
	ok(jungfrau_calibrate(client, frames, &(struct jungfrau_dark_options){ 0 }, NULL, &calibration,
			      &report, &err));
	for (int i = 0; i < JUNGFRAU_STAGES * PIXELS; i++) {
		cr_assert_eq(calibration.mask[i % PIXELS] != 0, simulator.mask[i % PIXELS]);
		if (!simulator.mask[i % PIXELS])
			cr_assert_float_eq(calibration.mean[i], simulator.pedestal[i], 12);
	}
	jungfrau_calibration_free(&calibration);
}
