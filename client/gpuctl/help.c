#include "client/gpuctl/help.h"

#include "client/gpuctl/text.h"

#include <string.h>

enum { HELP_INDENT = 24 };

/* The manual page and the shell's completion are made from this layout: two spaces or a line end a term. */
static void print_entry(FILE *to, const char *term, const char *help)
{
	int used = fprintf(to, "  %s", term);
	if (used + 2 > HELP_INDENT)
		used = fprintf(to, "\n") - 1;
	fprintf(to, "%*s", HELP_INDENT - used, "");
	print_wrapped(to, HELP_INDENT, help);
}

static void print_common_options(FILE *to)
{
	print_entry(to, "--socket PATH", "the daemon (default: $GPUJOB_SOCKET, else the system's)");
	print_entry(to, "-h, --help", "show this help");
}

void help_overview(FILE *to, const struct command *const *commands, const char *group)
{
	fprintf(to, "Usage: gpuctl COMMAND [ARGUMENTS...]\n\n"
		    "Shows what gpujobd is doing, and runs files through it.\n\nCommands:\n");
	for (; *commands; commands++)
		if (strncmp((*commands)->name, group, strlen(group)) == 0)
			print_entry(to, (*commands)->name, (*commands)->summary);
	fprintf(to, "\nOptions:\n");
	print_common_options(to);
	print_entry(to, "--version", "show the version");
	fprintf(to, "\nWithout a command it shows the status. 'gpuctl COMMAND --help' has the details.\n");
}

static void print_usage(const struct command *command)
{
	char line[512];
	int used = snprintf(line, sizeof line, "gpuctl %s %s", command->name,
			    command->arguments ? command->arguments : "");
	for (const struct command_option *option = command_options(command); option->name; option++) {
		if (option->required && option->letter)
			used += snprintf(line + used, sizeof line - used, " -%c %s", option->letter,
					 option->value);
		else if (option->required)
			used += snprintf(line + used, sizeof line - used, " --%s %s", option->name,
					 option->value);
	}
	snprintf(line + used, sizeof line - used, " [OPTIONS]");
	print_wrapped(stdout, printf("Usage: "), line);
}

void help_command(const struct command *command)
{
	print_usage(command);
	putchar('\n');
	print_wrapped(stdout, 0, command->details);
	printf("\nOptions:\n");
	for (const struct command_option *option = command_options(command); option->name; option++) {
		char letter[8] = "", term[64];
		if (option->letter)
			snprintf(letter, sizeof letter, "-%c, ", option->letter);
		snprintf(term, sizeof term, "%s--%s%s%s", letter, option->name, option->value ? " " : "",
			 option->value ? option->value : "");
		print_entry(stdout, term, option->help);
	}
	print_common_options(stdout);
}
