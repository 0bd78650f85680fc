/* gpuctl jungfrau split: gives each device a range of columns of every frame. */
#include "client/gpuctl/await.h"
#include "client/gpuctl/command.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/table.h"
#include "client/gpuctl/transfer.h"
#include "proto/clock.h"
#include "proto/error.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "proto/minmax.h"

enum { OPTION_DIVISIONS, OPTION_OUTPUT, OPTION_SHAPE, OPTION_FORCE };
enum { HEADER_VALUES = 8, MAX_DIVISIONS = 4096 };

struct split {
	const char *path, *folder;
	int folders_made;
	struct output_options output_options;
	uint64_t divisions;
	uint64_t frames;
	uint64_t length, width; /* in values: of a frame with its header, and of a range */

	struct input input;
	struct session session;
	gpujob_memory *file;
	uint64_t device_count; /* that get a range */
	struct target {
		gpujob_queue *queue;
		gpujob_memory *buffer; /* the device's ranges, one after another */
	} * targets;
};

static uint64_t first_column(const struct split *split, uint64_t part)
{
	return MIN(part * split->width, split->length);
}

/* Where a range lies on its device. Only empty ranges follow a short one. */
static gpujob_view part_view(const struct split *split, uint64_t part)
{
	gpujob_view view = gpujob_view_of(split->targets[part % split->device_count].buffer);
	view.offset = part / split->device_count * view.pitch[0];
	view.rank = 2;
	view.shape[0] = split->frames;
	view.shape[1] = first_column(split, part + 1) - first_column(split, part);
	view.pitch[0] = view.shape[1] * sizeof(uint16_t);
	view.pitch[1] = sizeof(uint16_t);
	return view;
}

static int open_input(struct split *split, gpujob_error *err)
{
	int rc = input_open(split->path, &split->input, err);
	if (rc < 0)
		return rc;
	uint64_t record = split->length * sizeof(uint16_t), size = split->input.size;
	split->frames = size / record;
	if (size % record)
		rc = fail(err, -ENODATA,
			  "%s: truncated, or its frames have another shape (see --shape): %" PRIu64
			  " whole frames of %" PRIu64 " bytes leave %" PRIu64 " bytes over",
			  split->input.name.text, split->frames, record, size % record);
	return input_explain(&split->input, rc, err);
}

static int open_part(const struct split *split, uint64_t part, struct output **output, gpujob_error *err)
{
	char path[PATH_MAX];
	if (snprintf(path, sizeof path, "%s/part%" PRIu64 ".npy", split->folder, part) >= (int)sizeof path)
		return fail(err, -ENAMETOOLONG, "%s: the name is too long", path_label(split->folder).text);
	return output_new(path, &split->output_options, output, err);
}

/* They are opened again one at a time, since there may be more than a process has descriptors. */
static int check_outputs(struct split *split, gpujob_error *err)
{
	int rc = split->folders_made = output_make_folder(split->folder, err);
	for (uint64_t part = 0; part < split->divisions && rc >= 0; part++) {
		struct output *output = NULL;
		rc = open_part(split, part, &output, err);
		output_free(output);
	}
	return rc;
}

static int open_targets(struct split *split, gpujob_error *err)
{
	gpujob *client = split->session.client;
	split->device_count = MIN((uint64_t)gpujob_device_count(client), split->divisions);
	split->targets = must(calloc(split->device_count, sizeof *split->targets));
	int rc = 0;
	for (uint64_t device = 0; device < split->device_count && rc == 0; device++) {
		struct target *target = &split->targets[device];
		uint64_t parts = howmany(split->divisions - device, split->device_count);
		const struct layout layout = { ELEMENT_U16, 3, { parts, split->frames, split->width } };
		const gpujob_queue_options options = { .depth = (uint32_t)parts };
		rc = buffer_for_layout(client, (int)device, GPUJOB_SCRATCH, &layout, &target->buffer, err);
		if (rc == 0)
			rc = gpujob_queue_new(client, (int)device, &options, &target->queue, err);
	}
	return rc;
}

static int load_file(struct split *split, gpujob_error *err)
{
	const gpujob_memory_options options = { GPUJOB_REGION, "u16", .rank = 2,
						.shape = { split->frames, split->length } };
	int rc = gpujob_memory_new(split->session.client, GPUJOB_HOST, &options, &split->file, err);
	return rc < 0 ? rc : input_read(&split->input, 0, gpujob_data(split->file), split->input.size, err);
}

static int send_parts(const struct split *split, gpujob_error *err)
{
	int rc = 0;
	for (uint64_t part = 0; part < split->divisions && rc == 0; part++) {
		gpujob_view to = part_view(split, part), from = gpujob_view_of(split->file);
		rc = gpujob_subview(&from, (const uint64_t[]){ 0, first_column(split, part) }, to.shape,
				    &from, err);
		if (rc == 0)
			rc = gpujob_copy_view(split->targets[part % split->device_count].queue, part, &to,
					      &from, err);
	}
	for (uint64_t part = 0; part < split->divisions && rc == 0; part++)
		rc = await_job(split->targets[part % split->device_count].queue, err);
	return rc;
}

static int save_parts(const struct split *split, gpujob_error *err)
{
	int rc = 0;
	for (uint64_t part = 0; part < split->divisions && rc == 0; part++) {
		gpujob_view view = part_view(split, part);
		const struct layout layout = { ELEMENT_U16, 2, { view.shape[0], view.shape[1] } };
		struct output *output = NULL;
		rc = open_part(split, part, &output, err);
		if (rc == 0)
			rc = download_npy(split->session.client, &view, &layout, output, err);
		output_free(output);
	}
	return rc;
}

static void report(const struct split *split, double seconds)
{
	static const struct column columns[] = {
		{ "PART", ALIGN_LEFT },
		{ "DEVICE", ALIGN_RIGHT },
		{ "FIRST", ALIGN_RIGHT },
		{ "WIDTH", ALIGN_RIGHT },
		{ 0 },
	};
	struct table table = { .columns = columns };
	for (uint64_t part = 0; part < split->divisions; part++) {
		gpujob_view view = part_view(split, part);
		table_add(&table, STYLE_PLAIN, "%" PRIu64, part);
		table_add(&table, STYLE_PLAIN, "%u", view.home - 1);
		table_add(&table, STYLE_PLAIN, "%" PRIu64, first_column(split, part));
		table_add(&table, STYLE_PLAIN, "%" PRIu64, view.shape[1]);
	}
	table_flush(&table);
	printf("%" PRIu64 " frame%s, %s in %s: %.3g GB/s\n", split->frames, plural(split->frames),
	       bytes_text((double)split->input.size).text, duration_text(seconds).text,
	       (double)split->input.size / seconds / 1e9);
}

static int split_file(struct split *split, const char *socket, gpujob_error *err)
{
	int rc = open_input(split, err);
	if (rc == 0 && split->folder)
		rc = check_outputs(split, err);
	if (rc == 0)
		rc = session_open(&split->session, socket, "gpuctl split", err);
	if (rc == 0)
		rc = open_targets(split, err);
	if (rc == 0)
		rc = load_file(split, err);
	uint64_t start = clock_now();
	if (rc == 0)
		rc = send_parts(split, err);
	if (rc == 0)
		report(split, (double)(clock_now() - start) / SECOND);
	return rc == 0 && split->folder ? save_parts(split, err) : rc;
}

static int run(const struct call *call)
{
	struct frame_shape shape = { MODULE_ROWS, MODULE_COLUMNS };
	struct split split = {
		.path = call->arguments.word[0],
		.folder = call_text(call, OPTION_OUTPUT),
		.output_options = { call_text(call, OPTION_FORCE), call->arguments.word, 1 },
		.divisions = 2,
		.input.fd = -1,
	};
	if (call_integer(call, OPTION_DIVISIONS, 1, MAX_DIVISIONS, &split.divisions) ||
	    call_shape(call, OPTION_SHAPE, &shape))
		return EXIT_USAGE;
	split.length = HEADER_VALUES + shape.rows * shape.columns;
	split.width = howmany(split.length, split.divisions);

	gpujob_error err;
	interrupt_catch();
	int rc = split_file(&split, call->socket, &err);
	session_close(&split.session);
	input_close(&split.input);
	free(split.targets);
	if (split.folder)
		output_unmake_folder(split.folder, split.folders_made);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

static const struct command_option options[] = {
	[OPTION_DIVISIONS] = { .name = "divisions",
			       "N",
			       "how many ranges to cut each frame into (default: 2)" },
	[OPTION_OUTPUT] = { .name = "output", "DIR", "download each range to DIR/part<k>.npy", 'o' },
	[OPTION_SHAPE] = { .name = "shape", "ROWS,COLUMNS", "of a frame (default: 512,1024)" },
	[OPTION_FORCE] = { .name = "force", .help = "replace outputs that exist", 'f' },
	{ 0 },
};

const struct command jungfrau_split_command = {
	.name = "jungfrau split",
	.arguments = "FILE.dat",
	.least = 1,
	.most = 1,
	.summary = "send a slice of every frame to each device",
	.details = "Reads the file into pinned memory and sends the k-th of N ranges of every frame to "
		   "device k modulo the number of devices, in one strided copy each. A frame's 16-byte "
		   "header counts as 8 values. If no daemon is named or installed, a private one is started.",
	.options = options,
	.run = run,
};
