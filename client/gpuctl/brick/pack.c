/* gpuctl brick pack and unpack */
#include "client/gpuctl/brick/workbench.h"
#include "proto/error.h"

#include <inttypes.h>

enum { OPTION_SHAPE = COMMON_OPTIONS, OPTION_FIELD };

static int open_fields(struct workbench *work, gpujob_error *err)
{
	const struct words *paths = &work->call->arguments;
	const struct layout *first = &work->files[0].reader.header.layout;
	for (size_t i = 0; i < paths->count; i++) {
		int rc = workbench_open_file(work, paths->word[i], err);
		if (rc < 0)
			return rc;
		const struct layout *layout = &work->files[i].reader.header.layout;
		if (layout->type != first->type || layout->rank != first->rank ||
		    memcmp(layout->shape, first->shape, first->rank * sizeof *first->shape) != 0)
			return fail(err, -EINVAL, "%s: holds %s, but the first field is %s; they must agree",
				    work->files[i].input.name.text, layout_text(layout).text,
				    layout_text(first).text);
	}
	return workbench_set_array(work, work->files[0].input.name.text, first, err);
}

static int pack(struct workbench *work, struct layout *saved, gpujob_error *err)
{
	int rc = open_fields(work, err);
	if (rc == 0)
		rc = workbench_connect(work, err);
	if (rc < 0)
		return rc;
	struct field field = { .count = work->file_count };
	if (field.count == 1)
		*saved = (struct layout){ work->whole.type, 2, { work->bricks, work->volume } };
	else
		*saved = (struct layout){ work->whole.type, 3, { work->bricks, field.count, work->volume } };
	gpujob_memory *array = NULL;
	rc = workbench_buffer(work, saved, &field.storage, err);
	if (rc == 0)
		rc = workbench_buffer(work, &work->whole, &array, err);
	for (; field.index < field.count && rc == 0; field.index++) {
		rc = upload_npy(work->session.client, &work->files[field.index].reader, array, err);
		if (rc == 0)
			rc = workbench_pack(work, array, field, err);
	}
	return rc < 0 ? rc : workbench_save(work, field.storage, saved, err);
}

static int run_pack(const struct call *call)
{
	struct workbench work;
	struct layout saved;
	gpujob_error err;
	if (workbench_init(&work, call, 0))
		return EXIT_USAGE;
	return workbench_finish(&work, pack(&work, &saved, &err), &saved, "", &err);
}

static int count_fields(const struct workbench *work, struct field *field, gpujob_error *err)
{
	const struct layout *stored = &work->files[0].reader.header.layout;
	const char *name = work->files[0].input.name.text;
	field->count = layout_count(stored) / (work->bricks * work->volume);
	if (field->count * work->bricks * work->volume != layout_count(stored) ||
	    (stored->rank > 1 && stored->shape[0] != work->bricks))
		return fail(err, -EINVAL,
			    "%s: holds %s, but --shape and --brick make %" PRIu64 " bricks of %" PRIu64
			    " elements",
			    name, layout_text(stored).text, work->bricks, work->volume);
	if (field->index >= field->count)
		return fail(err, -EINVAL, "%s: has no field %" PRIu64 "; it has %" PRIu64 ", counted from 0",
			    name, field->index, field->count);
	return 0;
}

static int unpack(struct workbench *work, struct layout whole, struct field field, struct layout *saved,
		  gpujob_error *err)
{
	struct npy_reader *reader = &work->files[0].reader;
	int rc = workbench_open_file(work, work->call->arguments.word[0], err);
	whole.type = reader->header.layout.type;
	if (rc == 0)
		rc = workbench_set_array(work, "--shape", &whole, err);
	if (rc == 0)
		rc = count_fields(work, &field, err);
	if (rc == 0)
		rc = workbench_connect(work, err);
	if (rc == 0)
		rc = workbench_buffer(work, &reader->header.layout, &field.storage, err);
	if (rc == 0)
		rc = upload_npy(work->session.client, reader, field.storage, err);
	return rc < 0 ? rc : workbench_save_interior(work, field, saved, err);
}

static int run_unpack(const struct call *call)
{
	struct workbench work;
	struct layout whole = { .rank = AXES }, saved;
	struct field field = { 0 };
	gpujob_error err;
	if (workbench_init(&work, call, 0) || call_triple(call, OPTION_SHAPE, 1, UINT32_MAX, whole.shape) ||
	    call_integer(call, OPTION_FIELD, 0, UINT32_MAX, &field.index))
		return EXIT_USAGE;
	return workbench_finish(&work, unpack(&work, whole, field, &saved, &err), &saved, "", &err);
}

static const struct command_option pack_options[] = {
	LAYOUT_OPTIONS("the bricks, as a .npy file", "only checked: ghosts are packed like the rest"),
	{ 0 },
};

static const struct command_option unpack_options[] = {
	LAYOUT_OPTIONS("the plain array, as a .npy file", "the width of a shell to leave out (default: 0)"),
	[OPTION_SHAPE] = { "shape", "Z,Y,X", "of the whole array, ghosts included", .required = true },
	[OPTION_FIELD] = { .name = "field", "N", "which of several interleaved fields (default: 0)" },
	{ 0 },
};

const struct command brick_pack_command = {
	.name = "brick pack",
	.arguments = "INPUT.npy...",
	.least = 1,
	.most = MAX_INPUTS,
	.summary = "cut a 3-D array into bricks",
	.details =
		"Cuts a whole 3-D array of f32 or f64 into bricks, and writes them as [bricks, elements]. "
		"Several inputs become interleaved fields, [bricks, fields, elements]. If no daemon is named "
		"or installed, a private one is started.",
	.options = pack_options,
	.run = run_pack,
};

const struct command brick_unpack_command = {
	.name = "brick unpack",
	.arguments = "STORAGE.npy",
	.least = 1,
	.most = 1,
	.summary = "put bricks together into a 3-D array",
	.details = "Undoes gpuctl brick pack. The file does not record its layout, so give the same --brick, "
		   "--fold and --grid. If no daemon is named or installed, a private one is started.",
	.options = unpack_options,
	.run = run_unpack,
};
