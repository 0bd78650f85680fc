/* gpuctl buffer put and get */
#include "client/gpuctl/command.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/transfer.h"

#include <stdlib.h>

enum { OPTION_FORCE, OPTION_DEVICE, OPTION_SHARED, OPTION_DURABLE };

static int store(const struct call *call, gpujob *client, int device, struct npy_reader *reader,
		 gpujob_error *err)
{
	const char *name = call->arguments.word[0];
	bool force = call_text(call, OPTION_FORCE);
	unsigned flags = (force ? GPUJOB_REPLACE : 0) | (call_text(call, OPTION_SHARED) ? GPUJOB_SHARED : 0);
	enum gpujob_memory_kind kind = call_text(call, OPTION_DURABLE) ? GPUJOB_DURABLE : GPUJOB_CONSTANT;
	gpujob_memory *buffer = NULL;
	int rc = buffer_name_check(client, name, force, err);
	if (rc == 0)
		rc = buffer_for_layout(client, device, kind, &reader->header.layout, &buffer, err);
	if (rc == 0)
		rc = upload_npy(client, reader, buffer, err);
	if (rc == 0)
		rc = gpujob_buffer_name(buffer, name, flags, err);
	if (rc < 0)
		return rc;
	char remark[32];
	snprintf(remark, sizeof remark, " on device %d", gpujob_memory_device(buffer));
	print_saved(name, &reader->header.layout, remark);
	return 0;
}

static int put(const struct call *call)
{
	const char *name = call->arguments.word[0], *path = call->arguments.word[1];
	int device = GPUJOB_ANY_DEVICE;
	if (call_device(call, OPTION_DEVICE, &device))
		return EXIT_USAGE;
	if (path_ends_with(name, ".npy"))
		return usage_error(call->command, "%s: the buffer's name comes first, and cannot end in .npy",
				   name);

	gpujob_error err;
	struct input input = { .fd = -1 };
	struct npy_reader reader = { 0 };
	gpujob *client = NULL;
	interrupt_catch();
	int rc = input_open(path, &input, &err);
	if (rc == 0)
		rc = npy_reader_open(&input, &reader, &err);
	if (rc == 0)
		rc = gpujob_connect(call->socket, "gpuctl put", &client, &err);
	if (rc == 0)
		rc = store(call, client, device, &reader, &err);
	gpujob_close(client);
	npy_reader_close(&reader);
	input_close(&input);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

static int save(gpujob *client, const gpujob_memory *buffer, const char *path, struct output *output,
		gpujob_error *err)
{
	gpujob_view view = gpujob_view_of(buffer);
	struct layout layout = layout_of_buffer(buffer);
	int rc = download_npy(client, &view, &layout, output, err);
	if (rc == 0)
		print_saved(path, &layout, "");
	return rc;
}

static int get(const struct call *call)
{
	const char *name = call->arguments.word[0], *path = call->arguments.word[1];
	if (!path_ends_with(path, ".npy"))
		return usage_error(call->command, "%s: the output's name must end in .npy", path);

	gpujob_error err;
	struct output *output = NULL;
	gpujob *client = NULL;
	gpujob_memory *buffer = NULL;
	interrupt_catch();
	int rc = output_new(path, &(struct output_options){ .replace = call_text(call, OPTION_FORCE) },
			    &output, &err);
	if (rc == 0)
		rc = gpujob_connect(call->socket, "gpuctl get", &client, &err);
	if (rc == 0)
		rc = gpujob_buffer_open(client, name, &buffer, &err);
	if (rc == 0)
		rc = save(client, buffer, path, output, &err);
	gpujob_close(client);
	output_free(output);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

static const struct command_option put_options[] = {
	[OPTION_FORCE] = { .name = "force", .help = "take the name over if a buffer has it", 'f' },
	[OPTION_DEVICE] = { .name = "device", "N", "the device (default: the least loaded)" },
	[OPTION_SHARED] = { .name = "shared", .help = "let other users read it" },
	[OPTION_DURABLE] = { .name = "durable", .help = "let jobs update it in place" },
	{ 0 },
};

static const struct command_option get_options[] = {
	[OPTION_FORCE] = { .name = "force", .help = "replace the file if it exists", 'f' },
	{ 0 },
};

const struct command buffer_put_command = {
	.name = "buffer put",
	.arguments = "NAME FILE.npy",
	.least = 2,
	.most = 2,
	.summary = "store an array on a device, under a name",
	.details = "Makes a buffer with the file's type and shape, fills it, and then gives it its name. The "
		   "daemon keeps it until it is removed or the daemon stops.",
	.options = put_options,
	.run = put,
};

const struct command buffer_get_command = {
	.name = "buffer get",
	.arguments = "NAME FILE.npy",
	.least = 2,
	.most = 2,
	.summary = "save a named buffer to a file",
	.details = "Saves a named buffer with its type and shape, and without the padding of its rows.",
	.options = get_options,
	.run = get,
};
