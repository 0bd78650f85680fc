/* Any bytes in a slot of a ring. */
#include "kernels/isa.h"
#include "tests/fuzz/worker.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) /* NOLINT(readability-non-const-parameter) */
{
	fuzz_worker_start(kernel_isa_best());
	for (uint64_t handle = 1; handle <= FUZZ_HANDLES; handle++)
		fuzz_memory(handle, (handle - 1) * (handle - 1) * 24);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	uint64_t piece_bytes = UINT64_C(1) << fuzz_byte(&input) % 20;
	struct job job = { 0 };
	fuzz_take(&input, &job.op, sizeof job - offsetof(struct job, op));
	fuzz_job(&job, piece_bytes);
	return 0;
}
