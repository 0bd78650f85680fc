#include "client/gpuctl/hand_over.h"

#include "client/gpuctl/text.h"
#include "client/support/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int hand_over(const char *name, const char *first, struct words rest)
{
	char program[PATH_MAX];
	program_find(name, program);
	const char **argv = (const char **)must(calloc(rest.count + 3, sizeof *argv));
	argv[0] = program_invocation_name; /* for the commands that it suggests */
	argv[1] = first;
	memcpy((void *)(argv + (first ? 2 : 1)), (const void *)rest.word, rest.count * sizeof *argv);
	execvp(program, (char **)argv);
	say("cannot run %s: %s; install it beside gpuctl", program, strerror(errno));
	free((void *)argv);
	return EXIT_FAILURE;
}
