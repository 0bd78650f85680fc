/* gpuctl kernels */
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"
#include "proto/minmax.h"

#include <stdlib.h>

enum { OPTION_JSON };
static const struct command_option options[] = { [OPTION_JSON] = JSON_OPTION, { 0 } };

enum { LONGEST_NAME = 32 };

static void print_names(const json_t *list, const char *separator)
{
	size_t i;
	const json_t *item;
	json_array_foreach(list, i, item) {
		fputs(i ? separator : "", stdout);
		if (json_is_string(item))
			print_plain(stdout, json_string_value(item), LONGEST_NAME);
		else
			printf("%.0f", json_number_value(item));
	}
}

static void print_name(const json_t *object, int width)
{
	set_style(STYLE_BOLD);
	int used = print_plain(stdout, text_at(object, "name"), LONGEST_NAME);
	set_style(STYLE_PLAIN);
	printf("%*s", MAX(width - used, 0), "");
}

/* With the gap after it. */
static int name_column_width(const json_t *objects)
{
	int width = 0;
	for (size_t i = 0; i < json_array_size(objects); i++)
		width = MAX(width, plain_width(text_at(json_array_get(objects, i), "name")));
	return MIN(width, LONGEST_NAME) + 2;
}

static void print_list(const json_t *kernels)
{
	int width = name_column_width(kernels);
	size_t i;
	const json_t *kernel;
	json_array_foreach(kernels, i, kernel) {
		print_name(kernel, width);
		print_wrapped(stdout, width, text_at(kernel, "help"));
	}
}

static void print_parameter(const json_t *param, int width)
{
	const json_t *shape = json_object_get(param, "shape");
	int indent = printf("  ") + width;
	print_name(param, width);
	print_plain(stdout, text_at(param, "type"), LONGEST_NAME);
	if (json_array_size(shape)) {
		putchar('[');
		print_names(shape, ",");
		putchar(']');
	}
	printf(", ");
	print_plain(stdout, text_at(param, "access"), LONGEST_NAME);
	fputs(json_is_true(json_object_get(param, "variable")) ? ", in part" : "", stdout);
	puts(json_is_true(json_object_get(param, "optional")) ? ", optional" : "");
	if (*text_at(param, "global")) {
		char line[160];
		snprintf(line, sizeof line, "if left out, the device global %s, which starts %s",
			 text_at(param, "global"),
			 *text_at(param, "initial") ? "with a value of its own" : "as zeros");
		print_wrapped(stdout, printf("%*s", indent, ""), line);
	}
	if (*text_at(param, "help"))
		print_wrapped(stdout, printf("%*s", indent, ""), text_at(param, "help"));
}

static void print_kernel(const json_t *kernel)
{
	const json_t *params = json_object_get(kernel, "params"),
		     *results = json_object_get(kernel, "results");
	print_name(kernel, 0);
	putchar('\n');
	print_wrapped(stdout, 0, text_at(kernel, "help"));
	puts("\nParameters, in order:");
	for (size_t i = 0; i < json_array_size(params); i++)
		print_parameter(json_array_get(params, i), name_column_width(params));
	if (json_array_size(results)) {
		printf("\nResults: ");
		print_names(results, ", ");
		putchar('\n');
	}
	if (*text_at(kernel, "batch")) {
		printf("\nThe daemon may cut and merge jobs along: ");
		print_plain(stdout, text_at(kernel, "batch"), LONGEST_NAME);
		putchar('\n');
	}
}

static int run(const struct call *call)
{
	gpujob_error err;
	json_t *reply;
	if (query(call->socket, "kernels", &reply, &err) < 0)
		return failure(&err);

	const char *name = call->arguments.word[0];
	const json_t *kernel = NULL;
	int status = EXIT_SUCCESS;
	if (name && find_kernel(reply, name, &kernel, &err) < 0)
		status = failure(&err);
	else if (call_text(call, OPTION_JSON))
		print_json(kernel ? kernel : reply);
	else if (kernel)
		print_kernel(kernel);
	else
		print_list(json_object_get(reply, "kernels"));
	json_decref(reply);
	return status;
}

const struct command kernels_command = {
	.name = "kernels",
	.arguments = "[NAME]",
	.most = 1,
	.summary = "list the daemon's kernels, or describe one",
	.details = "Lists the kernels that the daemon can run. Given a NAME, shows that kernel's parameters.",
	.options = options,
	.run = run,
};
