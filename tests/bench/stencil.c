/* Stencils and conversions on a field of bricks that stays on the device, beside a copy of its interior. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "kernels/brick/brick.h"
#include "tests/bench/bare_gpu.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"

enum { GHOST = BRICK_DEFAULT_EXTENT, WINDOW = 4 };
enum verb { APPLY, PACK, UNPACK };

/* The field is the squared distance from its middle. To that, a symmetric stencil whose weights add up to
 * 1 adds a constant: the weighted sum of its own points' squared distances. */
static const struct trial {
	const char *name, *kernel;
	enum element type;
	double adds;
	unsigned coefficients; /* all equal */
	enum verb verb;
	uint16_t fold[AXES];
} trials[] = {
	{ "stencil/star7", "star7", ELEMENT_F64, 6. / 7, .coefficients = 7 },
	{ "stencil/cond7", "cond7", ELEMENT_F64, 6. / 7, .coefficients = 7 },
	{ "stencil/cube27", "cube27", ELEMENT_F64, 2, .coefficients = 27 },
	{ "stencil/sym7", "sym7", ELEMENT_F64, .adds = 0.6 },
	{ "stencil/star13", "star13", ELEMENT_F64, .adds = 1.14 },
	{ "stencil/star25", "star25", ELEMENT_F64, .adds = 4.5 },
	{ "stencil/cube125", "cube125", ELEMENT_F64, .adds = 3.456 },
	{ "stencil/star7/f32", "star7", ELEMENT_F32, 6. / 7, .coefficients = 7 },
	{ "stencil/star7/folded", "star7", ELEMENT_F64, 6. / 7, 7, .fold = { 1, 2, 2 } },
	{ "stencil/pack", "pack", ELEMENT_F64, .verb = PACK },
	{ "stencil/unpack", "unpack", ELEMENT_F64, .verb = UNPACK },
};

struct fields {
	const struct bench *bench;
	uint64_t size, whole; /* on each axis: the interior, and with the ghosts */
	struct feed feed;
	gpujob_memory *source, *result; /* regions */
	gpujob_memory *array, *in, *out, *coefficients;
	char *bare_from, *bare_to;

	const struct trial *trial;
	const gpujob_kernel *kernel, *pack, *unpack;
};

static uint64_t cube_bytes(const struct fields *fields, uint64_t extent)
{
	return extent * extent * extent * elements[fields->trial->type].size;
}

static gpujob_arg whole_field(const struct fields *fields, const gpujob_memory *memory)
{
	return gpujob_slice(memory, 0, cube_bytes(fields, fields->whole));
}

/* Runs `kernel` on all but a shell of `ghost`. */
static int submit(const struct fields *fields, const gpujob_kernel *kernel, uint64_t tag,
		  gpujob_memory *storage, gpujob_memory *other, uint64_t ghost, gpujob_error *err)
{
	const struct trial *trial = fields->trial;
	gpujob_arg args[BRICK_COEFF + 1] = { whole_field(fields, storage), whole_field(fields, other) };
	for (int a = 0; a < AXES; a++) {
		args[BRICK_SIZE + a] = gpujob_integer((int64_t)(fields->whole - 2 * ghost));
		args[BRICK_GHOST + a] = gpujob_integer((int64_t)ghost);
		args[BRICK_FOLD + a] = gpujob_integer(trial->fold[a]);
	}
	args[BRICK_COEFF] = gpujob_slice(fields->coefficients, 0,
					 (uint64_t)trial->coefficients * elements[trial->type].size);
	size_t count = kernel == fields->kernel && trial->coefficients ? LENGTH(args) : BRICK_COMMON_PARAMS;
	return gpujob_run(fields->feed.queue, tag, kernel, args, count, err);
}

static int submit_timed(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct fields *fields = context;
	if (fields->trial->verb == APPLY)
		return submit(fields, fields->kernel, number, fields->out, fields->in, GHOST, err);
	return submit(fields, fields->kernel, number, fields->trial->verb == PACK ? fields->out : fields->in,
		      fields->array, GHOST, err);
}

static int by_copy(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct fields *fields = context;
	const struct bare_gpu *gpu = fields->bench->gpu;
	uint64_t bytes = cube_bytes(fields, fields->size);
	for (uint64_t i = 0; i < count; i++)
		if (gpu)
			gpu->copy(0, fields->bare_to, fields->bare_from, bytes);
		else
			memcpy(gpujob_data(fields->result), gpujob_data(fields->source), bytes);
	return gpu ? gpu->wait(0, err) : 0;
}

static double squared_distance(const struct fields *fields, uint64_t z, uint64_t y, uint64_t x)
{
	double middle = (double)fields->whole / 2, dz = (double)z - middle, dy = (double)y - middle,
	       dx = (double)x - middle;
	return dz * dz + dy * dy + dx * dx;
}

static void put(const struct fields *fields, gpujob_memory *region, uint64_t index, double value)
{
	if (fields->trial->type == ELEMENT_F32)
		((float *)gpujob_data(region))[index] = (float)value;
	else
		((double *)gpujob_data(region))[index] = value;
}

static int find(const struct fields *fields, const char *verb, const gpujob_kernel **kernel,
		gpujob_error *err)
{
	char name[64];
	snprintf(name, sizeof name, "brick.%s_%s", verb, elements[fields->trial->type].name);
	return gpujob_kernel_find(fields->bench->client, name, kernel, err);
}

/* Fills what the timed jobs read, and clears what they write. */
static int load(struct fields *fields, gpujob_error *err)
{
	const struct trial *trial = fields->trial;
	const uint64_t whole = fields->whole;
	for (uint64_t z = 0, i = 0; z < whole; z++)
		for (uint64_t y = 0; y < whole; y++)
			for (uint64_t x = 0; x < whole; x++)
				put(fields, fields->source, i++, squared_distance(fields, z, y, x));
	for (unsigned i = 0; i < trial->coefficients; i++)
		put(fields, fields->result, i, 1. / trial->coefficients);

	gpujob_queue *queue = fields->feed.queue;
	const gpujob_view written = gpujob_view_of(trial->verb == UNPACK ? fields->array : fields->out);
	int rc = gpujob_copy(queue, 0, gpujob_all(fields->coefficients),
			     gpujob_slice(fields->result, 0, gpujob_size(fields->coefficients)), err);
	if (rc >= 0)
		rc = gpujob_copy(queue, 0, gpujob_all(fields->array), gpujob_all(fields->source), err);
	if (rc >= 0)
		rc = submit(fields, fields->pack, 0, fields->in, fields->array, 0, err);
	if (rc >= 0)
		rc = gpujob_memset(queue, 0, &written, 0, err);
	return rc < 0 ? rc : gpujob_queue_wait(queue, PATIENCE_MS, err);
}

static int check(const struct fields *fields, gpujob_error *err)
{
	const struct trial *trial = fields->trial;
	const uint64_t whole = fields->whole;
	int rc = trial->verb == UNPACK
			 ? 0
			 : submit(fields, fields->unpack, 0, fields->out, fields->array, GHOST, err);
	if (rc >= 0)
		rc = gpujob_copy(fields->feed.queue, 0, gpujob_all(fields->result), gpujob_all(fields->array),
				 err);
	if (rc >= 0)
		rc = gpujob_queue_wait(fields->feed.queue, PATIENCE_MS, err);
	const void *result = gpujob_data(fields->result);
	const double tolerance = trial->type == ELEMENT_F32 ? 0.05 : 1e-9;
	for (uint64_t z = GHOST; z < whole - GHOST && rc >= 0; z++)
		for (uint64_t y = GHOST; y < whole - GHOST; y++)
			for (uint64_t x = GHOST; x < whole - GHOST; x++) {
				double value =
					element_value(trial->type, result, (z * whole + y) * whole + x);
				if (!(fabs(value - squared_distance(fields, z, y, x) - trial->adds) <
				      tolerance))
					return fail(err, -EBADMSG,
						    "%s is wrong at %" PRIu64 ",%" PRIu64 ",%" PRIu64,
						    trial->name, z, y, x);
			}
	return rc;
}

/* There are many rows, so each gets half of the usual time. */
static int compare(struct fields *fields, gpujob_error *err)
{
	struct runner runners[] = { { .run = feed_run, .context = &fields->feed },
				    { .run = by_copy, .context = fields } };
	int rc = find(fields, fields->trial->kernel, &fields->kernel, err);
	if (rc >= 0)
		rc = find(fields, "pack", &fields->pack, err);
	if (rc >= 0)
		rc = find(fields, "unpack", &fields->unpack, err);
	if (rc >= 0)
		rc = load(fields, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), 1, fields->bench->seconds / 2, err);
	if (rc >= 0)
		rc = check(fields, err);
	if (rc < 0)
		return rc;
	double billions = pow((double)fields->size, 3) / 1e9;
	report(fields->bench,
	       &(struct row){ .name = fields->trial->name,
			      .unit = "Gpoints/s",
			      .value = runners[0].rate * billions,
			      .baseline = fields->bench->gpu ? "cuMemcpyDtoDAsync of the interior"
							     : "memcpy of the interior",
			      .baseline_value = runners[1].rate * billions });
	return 0;
}

static int open_fields(struct fields *fields, gpujob_error *err)
{
	gpujob *client = fields->bench->client;
	const struct bare_gpu *gpu = fields->bench->gpu;
	const uint64_t bytes = fields->whole * fields->whole * fields->whole * sizeof(double);
	gpujob_memory **regions[] = { &fields->source, &fields->result };
	gpujob_memory **buffers[] = { &fields->array, &fields->in, &fields->out };
	char **bare_buffers[] = { &fields->bare_from, &fields->bare_to };
	int rc = feed_open(&fields->feed, client, GPUJOB_RING, err);
	for (size_t i = 0; i < LENGTH(regions) && rc >= 0; i++)
		rc = gpujob_region_new(client, bytes, regions[i], err);
	for (size_t i = 0; i < LENGTH(buffers) && rc >= 0; i++)
		rc = gpujob_buffer_new(client, BENCH_DEVICE, bytes, buffers[i], err);
	for (size_t i = 0; i < LENGTH(bare_buffers) && gpu && rc >= 0; i++)
		rc = gpu->allocate(bytes, bare_buffers[i], err);
	return rc < 0 ? rc
		      : gpujob_buffer_new(client, BENCH_DEVICE, BRICK_NEIGHBOURS * sizeof(double),
					  &fields->coefficients, err);
}

int bench_stencil(const struct bench *bench, gpujob_error *err)
{
	struct fields fields = { .bench = bench,
				 .size = bench->quick ? 16 : 256,
				 .feed = { .window = WINDOW, .submit = submit_timed, .context = &fields } };
	fields.whole = fields.size + 2 * GHOST;
	int rc = open_fields(&fields, err);
	for (fields.trial = trials; fields.trial < trials + LENGTH(trials) && rc >= 0; fields.trial++)
		rc = compare(&fields, err);
	return rc;
}
