#include "client/gpuctl/command.h"

#include "client/gpuctl/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

int usage_error(const struct command *command, const char *format, ...)
{
	char message[512];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof message, format, args);
	va_end(args);
	say("%s", message);
	fprintf(stderr, "Try 'gpuctl %s%s--help'.\n", command ? command->name : "", command ? " " : "");
	return EXIT_USAGE;
}

int failure(const gpujob_error *err)
{
	say("%s", err->message);
	return EXIT_FAILURE;
}

const struct command_option *command_options(const struct command *command)
{
	static const struct command_option none = { 0 };
	return command->options ? command->options : &none;
}

/* Whether `word` is --name, --name=VALUE, -l or -lVALUE. *value is NULL if the word holds none. */
static bool matches(const struct command_option *option, const char *word, const char **value)
{
	if (word[1] != '-') {
		*value = word[2] ? word + 2 : NULL;
		return word[1] == option->letter;
	}
	size_t length = strcspn(word + 2, "=");
	*value = word[2 + length] ? word + 3 + length : NULL;
	return length == strlen(option->name) && strncmp(word + 2, option->name, length) == 0;
}

/* Parses the option at *at, and steps onto its value. *list is where the words after it go. */
static int parse_option(struct call *call, const char ***at, struct words **list)
{
	static const struct command_option socket = { .name = "socket", .value = "PATH" };
	const struct command *command = call->command;
	const struct command_option *option = command_options(command);
	const char *word = **at, *value = NULL;
	while (option->name && !matches(option, word, &value))
		option++;
	if (!option->name && matches(&socket, word, &value))
		option = &socket;

	if (!option->name)
		return usage_error(command, "unknown option %s", word);
	if (!option->value && value)
		return usage_error(command, "--%s takes no value", option->name);
	if (option->value && !value && (*at)[1] && strncmp((*at)[1], "--", 2) != 0)
		value = *++*at;
	if (option->value && (!value || !*value))
		return usage_error(command, "--%s needs a value: %s", option->name, option->value);

	*list = NULL;
	if (option == &socket) {
		call->socket = value;
		return 0;
	}
	struct words *values = &call->options[option - command->options];
	if (values->count && option->value && !option->list)
		return usage_error(command, "--%s is given twice", option->name);
	values->word[values->count++] = value ? value : "";
	if (option->list)
		*list = values;
	return 0;
}

static int check_complete(const struct call *call)
{
	const struct command *command = call->command;
	if (call->arguments.count < command->least)
		return usage_error(command, "%s needs %s", command->name, command->arguments);
	if (call->arguments.count > command->most)
		return usage_error(command, "unexpected argument %s", call->arguments.word[command->most]);
	const struct command_option *options = command_options(command);
	for (int i = 0; options[i].name; i++)
		if (options[i].required && !call->options[i].count)
			return usage_error(command, "%s needs --%s %s", command->name, options[i].name,
					   options[i].value);
	return 0;
}

int call_parse(const struct command *command, struct words line, struct call *call)
{
	/* One block, with room for the whole line in every list. */
	size_t room = line.count + 1;
	*call = (struct call){ .command = command };
	call->arguments.word = (const char **)must(calloc(room * (COMMAND_MAX_OPTIONS + 1), sizeof(char *)));
	for (size_t i = 0; i < COMMAND_MAX_OPTIONS; i++)
		call->options[i].word = call->arguments.word + (i + 1) * room;

	bool literal = command->unparsed;
	struct words *list = NULL, *extended = NULL;
	for (const char **at = line.word; *at; at++) {
		const char *word = *at;
		if (literal || word[0] != '-' || !word[1]) {
			struct words *to = list ? list : &call->arguments;
			to->word[to->count++] = word;
			extended = list ? list : extended;
		} else if (strcmp(word, "--") == 0) {
			literal = true;
			list = NULL;
		} else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
			call->help = true;
			return 0;
		} else if (parse_option(call, &at, &list) != 0) {
			return EXIT_USAGE;
		}
	}

	/* In "--list FILE ARGUMENT" the list has swallowed the argument. */
	if (call->arguments.count < command->least && extended) {
		call->arguments.word[call->arguments.count++] = extended->word[--extended->count];
		extended->word[extended->count] = NULL;
	}
	return check_complete(call);
}

void call_free(struct call *call)
{
	free((void *)call->arguments.word);
}

const char *call_text(const struct call *call, int option)
{
	return call->options[option].word[0];
}

static int bad_value(const struct call *call, int option, const char *wanted)
{
	return usage_error(call->command, "--%s must be %s, not '%s'", call->command->options[option].name,
			   wanted, call_text(call, option));
}

/* Returns what follows the number, or NULL. */
static const char *parse_integer(const char *text, uint64_t *value)
{
	char *end;
	errno = 0;
	*value = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && errno == 0 ? end : NULL;
}

int call_integer(const struct call *call, int option, uint64_t least, uint64_t most, uint64_t *value)
{
	const char *text = call_text(call, option), *end = text ? parse_integer(text, value) : NULL;
	if (!text || (end && !*end && *value >= least && *value <= most))
		return 0;
	char wanted[80];
	snprintf(wanted, sizeof wanted, "a whole number from %" PRIu64 " to %" PRIu64, least, most);
	return bad_value(call, option, wanted);
}

int call_real(const struct call *call, int option, double least, double most, double *value)
{
	const char *text = call_text(call, option);
	if (!text)
		return 0;
	char *end, wanted[80];
	*value = strtod(text, &end);
	if (!*end && *value >= least && *value <= most)
		return 0;
	snprintf(wanted, sizeof wanted, "a number from %g to %g", least, most);
	return bad_value(call, option, wanted);
}

int call_device(const struct call *call, int option, int *device)
{
	uint64_t index = 0;
	int status = call_integer(call, option, 0, INT_MAX, &index);
	if (status == 0 && call_text(call, option))
		*device = (int)index;
	return status;
}

int call_shape(const struct call *call, int option, struct frame_shape *shape)
{
	const char *text = call_text(call, option);
	if (!text)
		return 0;
	const char *end = parse_integer(text, &shape->rows);
	end = end && *end && strchr(",xX", *end) ? parse_integer(end + 1, &shape->columns) : NULL;
	if (!end || *end)
		return bad_value(call, option, "rows and columns, as in 512,1024 or 512x1024");
	gpujob_error err;
	if (frame_shape_check(*shape, &err) < 0)
		return usage_error(call->command, "--%s: %s", call->command->options[option].name,
				   err.message);
	return 0;
}

int call_choice(const struct call *call, int option, int *index)
{
	const char *text = call_text(call, option), *choices = call->command->options[option].value;
	if (!text)
		return 0;
	const char *choice = choices;
	for (int i = 0; *choice; i++) {
		size_t length = strcspn(choice, "|");
		if (length == strlen(text) && strncmp(choice, text, length) == 0) {
			*index = i;
			return 0;
		}
		choice += length + (choice[length] == '|');
	}
	return bad_value(call, option, choices);
}
