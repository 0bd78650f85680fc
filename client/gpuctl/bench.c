/* gpuctl bench. The benchmarks call kernels in-process as baselines, so they are a program of their own. */
#include "client/gpuctl/command.h"
#include "client/gpuctl/text.h"
#include "client/support/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int run(const struct call *call)
{
	char program[PATH_MAX];
	program_find("gpujob-bench", program);
	char **argv = (char **)must(calloc(call->arguments.count + 2, sizeof *argv));
	argv[0] = program;
	memcpy((void *)(argv + 1), (const void *)call->arguments.word, call->arguments.count * sizeof *argv);
	execvp(program, argv);
	say("cannot run %s: %s; install it beside gpuctl", program, strerror(errno));
	free((void *)argv);
	return EXIT_FAILURE;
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
