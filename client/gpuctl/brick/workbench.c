#include "client/gpuctl/brick/workbench.h"

#include "client/gpuctl/await.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/text.h"
#include "proto/error.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { DEFAULT_BRICK = 8, MAX_BRICK = 1024, MAX_ARGS = 24 };

static const char axis_names[] = "zyx";

/* One number stands for all three. A fold is the exception: it may leave out its slowest axes. */
int call_triple(const struct call *call, int option, uint64_t least, uint64_t most, uint64_t triple[AXES])
{
	const char *text = call_text(call, option);
	if (!text)
		return 0;
	uint64_t values[AXES] = { 0 };
	int count = 0;
	bool valid = true;
	for (const char *at = text; at && valid;) {
		char *end;
		uint64_t value = strtoull(at, &end, 10);
		valid = count < AXES && isdigit((unsigned char)*at) && value >= least && value <= most &&
			strchr(",xX", *end);
		if (valid)
			values[count++] = value;
		at = *end ? end + 1 : NULL;
	}
	if (!valid || (count == 2 && option != OPTION_FOLD))
		return usage_error(call->command,
				   "--%s must be Z,Y,X, in whole numbers from %" PRIu64 " to %" PRIu64
				   ", not '%s'",
				   call->command->options[option].name, least, most, text);
	for (int a = 0, missing = AXES - count; a < AXES; a++)
		triple[a] = a >= missing ? values[a - missing] : option == OPTION_FOLD ? 1 : values[0];
	return 0;
}

int workbench_init(struct workbench *work, const struct call *call, uint64_t ghost)
{
	*work = (struct workbench){ .call = call, .volume = 1 };
	for (int a = 0; a < AXES; a++) {
		work->brick[a] = DEFAULT_BRICK;
		work->fold[a] = 1;
		work->ghost[a] = ghost;
	}
	const char *output = call_text(call, OPTION_OUTPUT);
	if (!path_ends_with(output, ".npy"))
		return usage_error(call->command, "%s: the output's name must end in .npy", output);
	if (call_triple(call, OPTION_BRICK, 1, MAX_BRICK, work->brick) ||
	    call_triple(call, OPTION_FOLD, 1, MAX_BRICK, work->fold) ||
	    call_triple(call, OPTION_GHOST, 0, INT32_MAX, work->ghost))
		return EXIT_USAGE;
	for (int a = 0; a < AXES; a++) {
		if (work->brick[a] % work->fold[a])
			return usage_error(call->command,
					   "--fold must divide --brick, but along %c they are %" PRIu64
					   " and %" PRIu64,
					   axis_names[a], work->fold[a], work->brick[a]);
		if (work->ghost[a] % work->brick[a])
			return usage_error(
				call->command,
				"--ghost must be a multiple of --brick, but along %c they are %" PRIu64
				" and %" PRIu64,
				axis_names[a], work->ghost[a], work->brick[a]);
		work->volume *= work->brick[a];
	}
	return 0;
}

int workbench_open_file(struct workbench *work, const char *path, gpujob_error *err)
{
	struct array_file *file = &work->files[work->file_count];
	int rc = input_open(path, &file->input, err);
	if (rc < 0)
		return rc;
	work->paths[work->path_count++] = path;
	work->file_count++;
	rc = npy_reader_open(&file->input, &file->reader, err);
	const struct layout *layout = &file->reader.header.layout;
	if (rc == 0 && layout->type != ELEMENT_F32 && layout->type != ELEMENT_F64)
		return fail(err, -EINVAL, "%s: holds %s, and bricks hold f32 or f64; save it as one of them",
			    file->input.name.text, layout_text(layout).text);
	return rc;
}

int workbench_load(struct workbench *work, const char *path, struct array *out, gpujob_error *err)
{
	work->paths[work->path_count++] = path;
	return npy_load(path, out, err);
}

int workbench_load_table(struct workbench *work, const char *path, uint64_t count, struct array *out,
			 gpujob_error *err)
{
	__attribute__((cleanup(array_free))) struct array file = { 0 };
	int rc = workbench_load(work, path, &file, err);
	if (rc < 0)
		return rc;
	if (!strchr("ui", elements[file.layout.type].kind) || layout_count(&file.layout) != count)
		return fail(err, -EINVAL,
			    "%s: holds %s, but %" PRIu64 " bricks need a table of %" PRIu64 " integers",
			    path_label(path).text, layout_text(&file.layout).text, work->bricks, count);
	uint32_t *numbers = must(malloc(count * sizeof *numbers));
	*out = (struct array){ { ELEMENT_U32, 1, { count } }, numbers };
	for (uint64_t i = 0; i < count; i++) {
		double number = element_value(file.layout.type, file.data, i);
		if (number < 0 || number >= (double)work->bricks)
			return fail(err, -EINVAL,
				    "%s: entry %" PRIu64
				    " is %.0f, but bricks are numbered from 0 to %" PRIu64,
				    path_label(path).text, i, number, work->bricks - 1);
		numbers[i] = (uint32_t)number;
	}
	return 0;
}

/* A brick at two positions would lose the data of one. */
static int load_grid(struct workbench *work, const char *path, gpujob_error *err)
{
	int rc = workbench_load_table(work, path, work->bricks, &work->grid_table, err);
	if (rc < 0)
		return rc;
	const uint32_t *numbers = work->grid_table.data;
	bool *seen = must(calloc(work->bricks, sizeof *seen));
	for (uint64_t i = 0; i < work->bricks && rc == 0; i++) {
		if (seen[numbers[i]])
			rc = fail(err, -EINVAL,
				  "%s: has brick %" PRIu32 " twice; a grid names each brick once",
				  path_label(path).text, numbers[i]);
		seen[numbers[i]] = true;
	}
	free(seen);
	return rc;
}

int workbench_set_array(struct workbench *work, const char *name, const struct layout *whole,
			gpujob_error *err)
{
	if (whole->rank != AXES)
		return fail(err, -EINVAL, "%s: holds %s, not an array of three axes", name,
			    layout_text(whole).text);
	work->whole = *whole;
	work->bricks = 1;
	for (int a = 0; a < AXES; a++) {
		uint64_t extent = whole->shape[a];
		if (extent % work->brick[a])
			return fail(err, -EINVAL,
				    "%s: its %" PRIu64
				    " elements along %c are no whole number of bricks of %" PRIu64
				    "; pad the array, or change --brick",
				    name, extent, axis_names[a], work->brick[a]);
		if (extent <= 2 * work->ghost[a])
			return fail(err, -EINVAL,
				    "%s: its %" PRIu64
				    " elements along %c leave nothing between ghosts of %" PRIu64
				    " (see --ghost)",
				    name, extent, axis_names[a], work->ghost[a]);
		if (extent > UINT32_MAX || (work->bricks *= extent / work->brick[a]) > UINT32_MAX)
			return fail(err, -EFBIG, "%s: makes 2^32 bricks or more; choose a larger --brick",
				    name);
	}
	const char *grid = call_text(work->call, OPTION_GRID);
	return grid ? load_grid(work, grid, err) : 0;
}

int workbench_connect(struct workbench *work, gpujob_error *err)
{
	const struct call *call = work->call;
	const struct output_options options = { call_text(call, OPTION_FORCE), work->paths,
						work->path_count };
	interrupt_catch();
	int rc = output_new(call_text(call, OPTION_OUTPUT), &options, &work->output, err);
	if (rc == 0)
		rc = session_open(&work->session, call->socket, "gpuctl brick", err);
	if (rc == 0)
		rc = gpujob_queue_new(work->session.client, GPUJOB_ANY_DEVICE, NULL, &work->queue, err);
	return rc < 0 ? rc : workbench_send(work, &work->grid_table, &work->grid, err);
}

int workbench_buffer(const struct workbench *work, const struct layout *layout, gpujob_memory **out,
		     gpujob_error *err)
{
	return buffer_for_layout(work->session.client, gpujob_queue_device(work->queue), GPUJOB_SCRATCH,
				 layout, out, err);
}

int workbench_send(const struct workbench *work, const struct array *array, gpujob_memory **out,
		   gpujob_error *err)
{
	if (!array->data)
		return 0;
	gpujob_memory *region = NULL;
	int rc = workbench_buffer(work, &array->layout, out, err);
	if (rc == 0)
		rc = gpujob_region_new(work->session.client, layout_bytes(&array->layout), &region, err);
	if (rc < 0)
		return rc;
	memcpy(gpujob_data(region), array->data, layout_bytes(&array->layout));
	rc = gpujob_copy(work->queue, 0, gpujob_all(*out), gpujob_all(region), err);
	if (rc == 0)
		rc = await_job(work->queue, err);
	gpujob_memory_free(region);
	return rc;
}

int workbench_submit(const struct workbench *work, const char *name, struct field field, gpujob_arg other,
		     const uint64_t ghost[AXES], const gpujob_arg *rest, size_t count, gpujob_error *err)
{
	gpujob_arg args[MAX_ARGS] = { gpujob_all(field.storage), other, all_or_none(work->grid) };
	size_t used = 3;
	uint64_t size[AXES];
	for (int a = 0; a < AXES; a++)
		size[a] = work->whole.shape[a] - 2 * ghost[a];
	const uint64_t *const triples[] = { size, ghost, work->brick, work->fold };
	for (size_t t = 0; t < sizeof triples / sizeof *triples; t++)
		for (int a = 0; a < AXES; a++)
			args[used++] = gpujob_integer((int64_t)triples[t][a]);
	args[used++] = gpujob_integer((int64_t)(field.count * work->volume));
	args[used++] = gpujob_integer((int64_t)(field.index * work->volume));
	for (size_t i = 0; i < count; i++)
		args[used++] = rest[i];

	char full_name[64];
	snprintf(full_name, sizeof full_name, "brick.%s_%s", name, elements[work->whole.type].name);
	const gpujob_kernel *kernel;
	int rc = gpujob_kernel_find(work->session.client, full_name, &kernel, err);
	return rc < 0 ? rc : gpujob_run(work->queue, 0, kernel, args, used, err);
}

int workbench_pack(const struct workbench *work, gpujob_memory *array, struct field field, gpujob_error *err)
{
	int rc = workbench_submit(work, "pack", field, gpujob_all(array), (const uint64_t[AXES]){ 0 }, NULL,
				  0, err);
	return rc < 0 ? rc : await_job(work->queue, err);
}

int workbench_save_interior(const struct workbench *work, struct field field, struct layout *saved,
			    gpujob_error *err)
{
	gpujob_arg padding[AXES];
	*saved = work->whole;
	for (int a = 0; a < AXES; a++) {
		saved->shape[a] -= 2 * work->ghost[a];
		padding[a] = gpujob_integer(-(int64_t)work->ghost[a]);
	}
	gpujob_memory *array;
	int rc = workbench_buffer(work, saved, &array, err);
	if (rc == 0)
		rc = workbench_submit(work, "unpack", field, gpujob_all(array), work->ghost, padding, AXES,
				      err);
	if (rc == 0)
		rc = await_job(work->queue, err);
	return rc < 0 ? rc : workbench_save(work, array, saved, err);
}

int workbench_save(const struct workbench *work, gpujob_memory *buffer, const struct layout *layout,
		   gpujob_error *err)
{
	gpujob_view view = gpujob_view_of(buffer);
	return download_npy(work->session.client, &view, layout, work->output, err);
}

int workbench_finish(struct workbench *work, int rc, const struct layout *saved, const char *remark,
		     const gpujob_error *err)
{
	session_close(&work->session);
	output_free(work->output);
	array_free(&work->grid_table);
	for (size_t i = 0; i < work->file_count; i++) {
		npy_reader_close(&work->files[i].reader);
		input_close(&work->files[i].input);
	}
	if (rc < 0)
		return failure(err);
	print_saved(call_text(work->call, OPTION_OUTPUT), saved, remark);
	return EXIT_SUCCESS;
}
