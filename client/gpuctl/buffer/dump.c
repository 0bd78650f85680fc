/* gpuctl buffer dump */
#include "client/gpuctl/command.h"
#include "client/gpuctl/transfer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { OPTION_EDGE };
enum { DEFAULT_EDGE = 3, HALF_DECIMAL_DIG = 5 };

struct dump {
	enum element type;
	const char *separator; /* before the next value */
};

/* With enough digits to read back as the same number, and few more. `plus` forces a sign. */
static void print_real(enum element type, const void *data, uint64_t index, bool plus)
{
	double value = element_value(type, data, index);
	int digits = type == ELEMENT_F16 ? HALF_DECIMAL_DIG : type == ELEMENT_F32 ? FLT_DIG : DBL_DIG;
	char text[32];
	do
		snprintf(text, sizeof text, plus ? "%+.*g" : "%.*g", digits++, isnan(value) ? NAN : value);
	while (type != ELEMENT_F16 && !isnan(value) &&
	       (type == ELEMENT_F32 ? (double)strtof(text, NULL) : strtod(text, NULL)) != value);
	fputs(text, stdout);
}

static void print_element(enum element type, const void *data, uint64_t index)
{
	if (type == ELEMENT_BOOL) {
		fputs(element_value(type, data, index) ? "true" : "false", stdout);
	} else if (type == ELEMENT_U64) {
		printf("%" PRIu64, ((const uint64_t *)data)[index]);
	} else if (type == ELEMENT_I64) {
		printf("%" PRId64, ((const int64_t *)data)[index]);
	} else if (elements[type].kind == 'c') {
		enum element part = type == ELEMENT_C64 ? ELEMENT_F32 : ELEMENT_F64;
		print_real(part, data, 2 * index, false);
		print_real(part, data, 2 * index + 1, true);
		putchar('j');
	} else if (elements[type].kind == 'f') {
		print_real(type, data, index, false);
	} else {
		printf("%.0f", element_value(type, data, index));
	}
}

static int print_elements(void *context, const void *data, uint64_t size, gpujob_error *err)
{
	(void)err;
	struct dump *dump = context;
	for (uint64_t i = 0; i < size / elements[dump->type].size; i++) {
		fputs(dump->separator, stdout);
		print_element(dump->type, data, i);
		dump->separator = " ";
	}
	return 0;
}

static int print_edges(gpujob *client, const gpujob_memory *buffer, uint64_t edge, gpujob_error *err)
{
	gpujob_view view = gpujob_view_of(buffer);
	struct layout layout = layout_of_buffer(buffer);
	struct dump dump = { layout.type, "" };
	bool whole = layout_count(&layout) <= 2 * edge;
	uint64_t total = layout_bytes(&layout), size = whole ? total : edge * elements[layout.type].size;
	int rc = download(client, &view, 0, size, print_elements, &dump, err);
	if (rc == 0 && !whole) {
		printf("%s...", dump.separator);
		rc = download(client, &view, total - size, size, print_elements, &dump, err);
	}
	if (rc == 0)
		putchar('\n');
	return rc;
}

static int run(const struct call *call)
{
	uint64_t edge = DEFAULT_EDGE;
	if (call_integer(call, OPTION_EDGE, 0, INT64_MAX, &edge))
		return EXIT_USAGE;
	gpujob_error err;
	gpujob *client = NULL;
	gpujob_memory *buffer = NULL;
	int rc = gpujob_connect(call->socket, "gpuctl dump", &client, &err);
	if (rc == 0)
		rc = gpujob_buffer_open(client, call->arguments.word[0], &buffer, &err);
	if (rc == 0)
		rc = print_edges(client, buffer, edge, &err);
	gpujob_close(client);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

static const struct command_option options[] = {
	[OPTION_EDGE] = { .name = "edge", "N", "how many values to print from each end (default: 3)" },
	{ 0 },
};

const struct command buffer_dump_command = {
	.name = "buffer dump",
	.arguments = "NAME",
	.least = 1,
	.most = 1,
	.summary = "print the first and last values of a named buffer",
	.details =
		"Prints the first and last values of a named buffer in C order, or all of them if there are "
		"no more than that. Only those are fetched from the device.",
	.options = options,
	.run = run,
};
