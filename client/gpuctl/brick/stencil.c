/* gpuctl brick stencil */
#include "client/gpuctl/await.h"
#include "client/gpuctl/brick/workbench.h"
#include "client/gpuctl/text.h"
#include "proto/clock.h"
#include "proto/error.h"

#include <inttypes.h>
#include <stdlib.h>

enum { OPTION_COEFF = COMMON_OPTIONS, OPTION_STEPS, OPTION_ADJACENCY };
enum { DEFAULT_GHOST = 8, STEPS_AHEAD = 8 };

#define STENCIL_NAMES "star7, cond7, cube27, sym7, star13, star25 or cube125"

static const struct stencil {
	const char *name;
	uint64_t radius, coefficients;
} stencils[] = {
	{ "star7", 1, 7 },  { "cond7", 1, 7 },  { "cube27", 1, 27 }, { "sym7", 1, 0 },
	{ "star13", 2, 0 }, { "star25", 4, 0 }, { "cube125", 2, 0 }, { 0 },
};

struct sweep {
	struct workbench work;
	const struct stencil *stencil;
	uint64_t steps;
	struct array coefficients, adjacency;
	double seconds;
};

static int read_options(struct sweep *sweep, const struct call *call)
{
	const char *name = call->arguments.word[0];
	const struct stencil *stencil = stencils;
	while (stencil->name && strcmp(stencil->name, name) != 0)
		stencil++;
	sweep->stencil = stencil;
	if (workbench_init(&sweep->work, call, DEFAULT_GHOST) ||
	    call_integer(call, OPTION_STEPS, 1, UINT32_MAX, &sweep->steps))
		return EXIT_USAGE;
	if (!stencil->name)
		return usage_error(call->command, "there is no stencil '%s'; choose " STENCIL_NAMES, name);
	if (stencil->coefficients && !call_text(call, OPTION_COEFF))
		return usage_error(call->command, "%s needs --coeff FILE, with %" PRIu64 " numbers", name,
				   stencil->coefficients);
	if (!stencil->coefficients && call_text(call, OPTION_COEFF))
		say("%s has fixed weights, so --coeff is not used", name);
	for (int a = 0; a < AXES; a++) {
		if (sweep->work.brick[a] < stencil->radius)
			return usage_error(call->command,
					   "%s needs a --brick of at least %" PRIu64 " on each axis", name,
					   stencil->radius);
		if (sweep->work.ghost[a] == 0 && !call_text(call, OPTION_ADJACENCY))
			return usage_error(call->command,
					   "without ghosts, --adjacency must say what lies beyond the faces");
	}
	return 0;
}

/* Takes the first ones, in the type of the field. */
static int load_coefficients(struct sweep *sweep, const char *path, gpujob_error *err)
{
	__attribute__((cleanup(array_free))) struct array file = { 0 };
	const uint64_t count = sweep->stencil->coefficients;
	int rc = workbench_load(&sweep->work, path, &file, err);
	if (rc < 0)
		return rc;
	if (layout_count(&file.layout) < count || elements[file.layout.type].kind == 'c')
		return fail(err, -EINVAL, "%s: holds %s, but %s needs %" PRIu64 " real numbers",
			    path_label(path).text, layout_text(&file.layout).text, sweep->stencil->name,
			    count);
	struct array *to = &sweep->coefficients;
	to->layout = (struct layout){ sweep->work.whole.type, 1, { count } };
	to->data = must(malloc(layout_bytes(&to->layout)));
	for (uint64_t i = 0; i < count; i++) {
		double value = element_value(file.layout.type, file.data, i);
		if (to->layout.type == ELEMENT_F32)
			((float *)to->data)[i] = (float)value;
		else
			((double *)to->data)[i] = value;
	}
	return 0;
}

static int open_inputs(struct sweep *sweep, gpujob_error *err)
{
	struct workbench *work = &sweep->work;
	const char *adjacency = call_text(work->call, OPTION_ADJACENCY);
	int rc = workbench_open_file(work, work->call->arguments.word[1], err);
	if (rc == 0)
		rc = workbench_set_array(work, work->files[0].input.name.text,
					 &work->files[0].reader.header.layout, err);
	if (rc == 0 && sweep->stencil->coefficients)
		rc = load_coefficients(sweep, call_text(work->call, OPTION_COEFF), err);
	if (rc == 0 && adjacency)
		rc = workbench_load_table(work, adjacency, work->bricks * NEIGHBOURS, &sweep->adjacency, err);
	return rc;
}

/* From the second step on, the second field is read too, so it needs the ghosts. */
static int load_fields(struct sweep *sweep, struct field fields[2], gpujob_error *err)
{
	struct workbench *work = &sweep->work;
	gpujob_memory *array = NULL;
	int rc = workbench_buffer(work, &work->whole, &array, err);
	if (rc == 0)
		rc = workbench_buffer(work, &work->whole, &fields[0].storage, err);
	if (rc == 0)
		rc = upload_npy(work->session.client, &work->files[0].reader, array, err);
	if (rc == 0)
		rc = workbench_pack(work, array, fields[0], err);
	fields[1].storage = array;
	if (rc < 0 || sweep->steps == 1)
		return rc;
	rc = gpujob_copy(work->queue, 0, gpujob_all(array), gpujob_all(fields[0].storage), err);
	return rc < 0 ? rc : await_job(work->queue, err);
}

static int run_steps(struct sweep *sweep, struct layout *saved, gpujob_error *err)
{
	struct workbench *work = &sweep->work;
	struct field fields[2] = { { .count = 1 }, { .count = 1 } };
	gpujob_memory *adjacency = NULL, *coefficients = NULL;
	int rc = workbench_send(work, &sweep->adjacency, &adjacency, err);
	if (rc == 0)
		rc = workbench_send(work, &sweep->coefficients, &coefficients, err);
	if (rc == 0)
		rc = load_fields(sweep, fields, err);

	/* in_step, in_offset, adjacency and coeff */
	const gpujob_arg rest[] = { gpujob_none(), gpujob_none(), all_or_none(adjacency),
				    all_or_none(coefficients) };
	const size_t count = sizeof rest / sizeof *rest - !coefficients;
	uint64_t start = clock_now();
	for (uint64_t next = 0, done = 0; done < sweep->steps && rc == 0;)
		if (next < sweep->steps && next - done < STEPS_AHEAD) {
			rc = workbench_submit(work, sweep->stencil->name, fields[(next + 1) % 2],
					      gpujob_all(fields[next % 2].storage), work->ghost, rest, count,
					      err);
			next++;
		} else {
			rc = await_job(work->queue, err);
			done++;
		}
	sweep->seconds = (double)(clock_now() - start) / SECOND;
	gpujob_memory_free(fields[(sweep->steps + 1) % 2].storage);
	return rc < 0 ? rc : workbench_save_interior(work, fields[sweep->steps % 2], saved, err);
}

static int run(const struct call *call)
{
	struct sweep sweep = { .steps = 1 };
	if (read_options(&sweep, call))
		return EXIT_USAGE;
	struct layout saved;
	gpujob_error err;
	char remark[96] = "";
	int rc = open_inputs(&sweep, &err);
	if (rc == 0)
		rc = workbench_connect(&sweep.work, &err);
	if (rc == 0)
		rc = run_steps(&sweep, &saved, &err);
	if (rc == 0)
		snprintf(remark, sizeof remark, ", %" PRIu64 " step%s in %s, %.3g GStencil/s", sweep.steps,
			 plural(sweep.steps), duration_text(sweep.seconds).text,
			 (double)layout_count(&saved) * (double)sweep.steps / sweep.seconds / 1e9);
	array_free(&sweep.coefficients);
	array_free(&sweep.adjacency);
	return workbench_finish(&sweep.work, rc, &saved, remark, &err);
}

static const struct command_option options[] = {
	LAYOUT_OPTIONS("the interior, as a .npy file", "the width of the input's outer shell (default: 8)"),
	[OPTION_COEFF] = { .name = "coeff",
			   "FILE",
			   "coefficients: star7 and cond7 take the first 7, cube27 27" },
	[OPTION_STEPS] = { .name = "steps",
			   "N",
			   "apply it N times, with the ghosts held fixed (default: 1)" },
	[OPTION_ADJACENCY] = { .name = "adjacency",
			       "FILE",
			       "each brick's 27 neighbours (default: the grid's)" },
	{ 0 },
};

const struct command brick_stencil_command = {
	.name = "brick stencil",
	.arguments = "NAME INPUT.npy",
	.least = 2,
	.most = 2,
	.summary = "apply a stencil to a 3-D array",
	.details = "Cuts a 3-D array of f32 or f64 into bricks, applies a stencil to all but its ghost "
		   "shell, and writes that interior. NAME is " STENCIL_NAMES
		   ". If no daemon is named or installed, a private one is started.",
	.options = options,
	.run = run,
};
