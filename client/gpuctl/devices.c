/* gpuctl devices */
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"

#include <stdarg.h>
#include <stdlib.h>

enum { OPTION_JSON };
static const struct command_option options[] = { [OPTION_JSON] = JSON_OPTION, { 0 } };

__attribute__((format(printf, 2, 3))) static void print_field(const char *label, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vprint_wrapped(stdout, printf("  %-10s", label), format, args);
	va_end(args);
}

static void print_device(const json_t *device)
{
	const json_t *properties = json_object_get(device, "properties");
	const char *reason = text_at(device, "reason"), *detail = text_at(device, "detail");
	set_style(STYLE_BOLD);
	int used = printf("Device %.0f: ", number_at(device, "index"));
	print_plain(stdout, text_at(device, "name"), SCREEN_WIDTH - used);
	set_style(STYLE_PLAIN);
	putchar('\n');

	print_field("back end", "%s%s%s", text_at(device, "backend"), *detail ? ": " : "", detail);
	print_field("state", "%s%s%s", text_at(device, "state"), *reason ? ": " : "", reason);
	print_field("worker", "pid %.0f, restarts %.0f", number_at(device, "worker_pid"),
		    number_at(device, "restarts"));
	print_field("memory", "%s free of %s; %s in buffers",
		    bytes_text(number_at(device, "memory_free")).text,
		    bytes_text(number_at(device, "memory_total")).text,
		    bytes_text(number_at(device, "buffer_bytes")).text);
	print_field("work", "queues %.0f, jobs %.0f, errors %.0f", number_at(device, "queues"),
		    number_at(device, "jobs"), number_at(device, "errors"));
	if (!number_at(properties, "multiprocessors"))
		return;
	print_field("compute", "multiprocessors %.0f, warp size %.0f, vectors of %.0f bytes",
		    number_at(properties, "multiprocessors"), number_at(properties, "warp_size"),
		    number_at(properties, "vector_bytes"));
	print_field("a block", "up to %.0f threads and %s of shared memory",
		    number_at(properties, "max_threads"),
		    bytes_text(number_at(properties, "shared_memory_per_block")).text);
}

static int run(const struct call *call)
{
	gpujob_error err;
	json_t *reply;
	if (query(call->socket, "devices", &reply, &err) < 0)
		return failure(&err);

	if (call_text(call, OPTION_JSON)) {
		print_json(reply);
	} else {
		size_t i;
		const json_t *device;
		json_array_foreach(json_object_get(reply, "devices"), i, device) {
			if (i)
				putchar('\n');
			print_device(device);
		}
	}
	json_decref(reply);
	return EXIT_SUCCESS;
}

const struct command devices_command = {
	.name = "devices",
	.summary = "describe the daemon's devices",
	.details =
		"Describes each device: its back end, state, memory and limits. The JSON has every property.",
	.options = options,
	.run = run,
};
