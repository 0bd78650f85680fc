/* gpuctl bench. The benchmarks call kernels in-process as baselines, so they are a program of their own. */
#include "client/gpuctl/hand_over.h"

static int run(const struct call *call)
{
	return hand_over("gpujob-bench", NULL, call->arguments);
}

const struct command bench_command = {
	.name = "bench",
	.arguments = "[CASE...]",
	.most = SIZE_MAX,
	.unparsed = true,
	.summary = "measure speed, each figure beside its baseline",
	.details = "Runs gpujob-bench with the same arguments.",
	.run = run,
};
