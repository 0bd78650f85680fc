/* A command describes itself in a table, and that one table drives parsing and help. */
#pragma once

#include "client/formats/frames.h"
#include "gpujob.h"

#include <stdio.h>

enum { EXIT_USAGE = 2, COMMAND_MAX_OPTIONS = 40 };

struct command_option {
	const char *name;  /* without the dashes */
	const char *value; /* its value's name in the help; NULL for a flag */
	const char *help;
	char letter;
	bool required;
	bool list; /* can be repeated, and takes all the words that follow it */
};

struct words {
	const char **word; /* ends with NULL */
	size_t count;
};

/* A command line, parsed. */
struct call {
	const struct command *command;
	const char *socket; /* NULL unless --socket was given */
	bool help;
	struct words arguments;
	struct words options[COMMAND_MAX_OPTIONS]; /* in the order of the command's table */
};

struct command {
	const char *name;      /* one word, or a group and a word */
	const char *arguments; /* as shown in the help */
	size_t least, most;    /* arguments */
	bool unparsed;         /* everything on the line is an argument */
	const char *summary, *details;
	const struct command_option *options; /* ends with a row of zeros; may be NULL */
	int (*run)(const struct call *call);  /* returns the exit status */
};

const struct command_option *command_options(const struct command *command); /* never NULL */

/* These return 0, or else print what is wrong and return the exit status. The readers of values leave
 * their outputs alone if the option was not given. */
int call_parse(const struct command *command, struct words line, struct call *call);
int call_integer(const struct call *call, int option, uint64_t least, uint64_t most, uint64_t *value);
int call_real(const struct call *call, int option, double least, double most, double *value);
int call_device(const struct call *call, int option, int *device);
int call_shape(const struct call *call, int option, struct frame_shape *shape);
int call_choice(const struct call *call, int option, int *index); /* among those of its "a|b|c" */

const char *call_text(const struct call *call, int option); /* NULL if it was not given */
void call_free(struct call *call);

/* Both print to stderr and return the exit status. `command` may be NULL. */
__attribute__((format(printf, 2, 3))) int usage_error(const struct command *command, const char *format, ...);
int failure(const gpujob_error *err);
