/* gpuctl: looks at the daemon, and runs files through it. */
#include "client/gpuctl/command.h"
#include "client/gpuctl/hand_over.h"
#include "client/gpuctl/help.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/text.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

extern const struct command *const commands[]; /* listed in CMakeLists.txt; ends with NULL */

static bool has_word(struct words line, const char *word)
{
	for (size_t i = 0; i < line.count; i++)
		if (strcmp(line.word[i], word) == 0)
			return true;
	return false;
}

/* Removes and returns the first word that is neither an option nor the socket's path, or NULL. */
static const char *take_word(struct words *line)
{
	for (size_t i = 0; i < line->count; i++) {
		const char *word = line->word[i];
		if (strcmp(word, "--socket") == 0) {
			i++;
		} else if (word[0] != '-') {
			memmove((void *)&line->word[i], (void *)&line->word[i + 1],
				(line->count-- - i) * sizeof word);
			return word;
		}
	}
	return NULL;
}

static const struct command *find_command(const char *name)
{
	for (const struct command *const *command = commands; *command; command++)
		if (strcmp((*command)->name, name) == 0)
			return *command;
	return NULL;
}

static bool is_group(const char *word)
{
	size_t length = strlen(word);
	for (const struct command *const *command = commands; *command; command++)
		if (strncmp((*command)->name, word, length) == 0 && (*command)->name[length] == ' ')
			return true;
	return false;
}

static bool has_second_word(const char *first, struct words line)
{
	char name[128];
	for (size_t i = 0; i < line.count; i++) {
		snprintf(name, sizeof name, "%s %s", first, line.word[i]);
		if (find_command(name))
			return true;
	}
	return false;
}

static int run(const struct command *command, struct words line)
{
	struct call call;
	int status = call_parse(command, line, &call);
	if (status == 0 && call.help)
		help_command(command);
	else if (status == 0)
		status = command->run(&call);
	call_free(&call);
	return status;
}

static int dispatch(struct words line)
{
	if (has_word(line, "--version")) {
		puts("gpuctl " GPUJOB_VERSION);
		return EXIT_SUCCESS;
	}
	const char *first = take_word(&line);
	if (first && strcmp(first, "help") == 0) {
		first = take_word(&line);
		line.word[line.count++] = "--help"; /* where "help" was */
		line.word[line.count] = NULL;
	}
	bool help = has_word(line, "--help") || has_word(line, "-h");
	if (!first && !help)
		return run(find_command("status"), line);
	/* See CMakeLists.txt. Only the other program can list every command. */
	if ((!first || strcmp(first, "jungfrau") == 0) && !is_group("jungfrau"))
		return hand_over("gpuctl-jungfrau", first, line);

	/* `kernels` is a command as well as a group, and takes a name where a second word would be. */
	const struct command *plain = first ? find_command(first) : NULL;
	if (plain && !has_second_word(first, line))
		return run(plain, line);

	bool group = !first || is_group(first);
	const char *second = first && group ? take_word(&line) : NULL;
	if (group && !second) {
		help_overview(help ? stdout : stderr, commands, first ? first : "");
		return help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	char name[128];
	snprintf(name, sizeof name, "%s%s%s", first, second ? " " : "", second ? second : "");
	const struct command *command = find_command(name);
	return command ? run(command, line) : usage_error(NULL, "unknown command '%s'", name);
}

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "");
	int status = dispatch((struct words){ (const char **)argv + 1, (size_t)argc - 1 });
	if (fflush(stdout) != 0 || ferror(stdout)) {
		say("cannot write to standard output: %s", strerror(errno));
		status = EXIT_FAILURE;
	}
	if (status != EXIT_SUCCESS)
		interrupt_resume();
	return status;
}
