/* The JUNGFRAU kernels beyond bare conversion through the daemon, each beside the same kernel driven by this
 * process. Both start from the same state, and must end a round of the frames with the same bytes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/isa.h"
#include "kernels/jungfrau/geometry.h"
#include "kernels/table.h"
#include "tests/bench/dataset.h"
#include "tests/bench/feed.h"
#include "tests/bench/own_kernel.h"
#include "tests/bench/report.h"

struct inputs {
	const struct bench *bench;
	struct dataset dataset;
	float *table, *rms;
};

/* A kernel's array. The baseline has its own copy of all but the frames. */
struct operand {
	gpujob_memory *memory;
	char *own;
	uint64_t size;  /* in one job */
	uint64_t pitch; /* from one job to the next, or 0 for a buffer that all share */
};

/* One row of the report. */
struct stage {
	const struct inputs *inputs;
	const char *name;
	uint64_t frames, jobs; /* in a job, and in a round */
	const struct kernel *own_kernel;
	const gpujob_kernel *kernel;
	struct kernel_call call;
	gpujob_arg scalars[KERNEL_MAX_PARAMS];
	struct operand operands[KERNEL_MAX_PARAMS];
	struct feed feed;
	gpujob_error *err;
	int rc; /* after a failure, the other steps of setting up do nothing */
};

/* ---- setting up ---- */

/* Zeros on huge pages, as the daemon's memory is. */
static void *own_memory(uint64_t size)
{
	enum { HUGE_PAGE = 2 * MIB };
	void *memory;
	if (posix_memalign(&memory, HUGE_PAGE, size + 1) != 0)
		return NULL;
	madvise(memory, size, MADV_HUGEPAGE);
	return memset(memory, 0, size);
}

static void begin(struct stage *stage, const struct inputs *inputs, const char *name, const char *kernel,
		  uint64_t frames, gpujob_error *err)
{
	*stage = (struct stage){
		.inputs = inputs,
		.name = name,
		.frames = frames,
		.jobs = inputs->dataset.frames / frames,
		.own_kernel = kernel_named(kernel),
		.call.dims = { inputs->dataset.calibration.pixels, frames },
		.feed = { .window = frames == 1 ? 64 : 4, .context = stage },
		.err = err,
	};
	stage->rc = gpujob_kernel_find(inputs->bench->client, kernel, &stage->kernel, err);
	if (stage->rc >= 0)
		stage->rc = feed_open(&stage->feed, inputs->bench->client, GPUJOB_RING, err);
}

static void add_scalar(struct stage *stage, unsigned param, uint64_t value)
{
	stage->scalars[param] = gpujob_integer(stage->call.args[param].integer = (int64_t)value);
}

static void add_frames(struct stage *stage, unsigned param)
{
	const struct dataset *dataset = &stage->inputs->dataset;
	uint64_t size = stage->frames * dataset->calibration.pixels * sizeof(uint16_t);
	gpujob_memory_retain(dataset->raw);
	stage->operands[param] = (struct operand){ dataset->raw, gpujob_data(dataset->raw), size, size };
}

static struct operand *add_memory(struct stage *stage, unsigned param, enum gpujob_memory_kind kind,
				  uint64_t size)
{
	struct operand *operand = &stage->operands[param];
	gpujob_memory_options options = { .kind = kind, .rank = 1, .shape = { size } };
	operand->size = size;
	operand->own = own_memory(size);
	if (stage->rc >= 0 && !operand->own)
		stage->rc = fail(stage->err, -ENOMEM, "no memory for the baseline's arrays");
	if (stage->rc >= 0)
		stage->rc = gpujob_memory_new(stage->inputs->bench->client, BENCH_DEVICE, &options,
					      &operand->memory, stage->err);
	return operand;
}

static void add_output(struct stage *stage, unsigned param, uint64_t size)
{
	struct operand *operand = add_memory(stage, param, GPUJOB_REGION, size * stage->jobs);
	operand->size = operand->pitch = size;
}

static void add_constant(struct stage *stage, unsigned param, const void *data, uint64_t size)
{
	struct operand *operand = add_memory(stage, param, GPUJOB_CONSTANT, size);
	gpujob_memory *staging = NULL;
	if (stage->rc >= 0)
		stage->rc = gpujob_region_new(stage->inputs->bench->client, size, &staging, stage->err);
	if (stage->rc >= 0) {
		memcpy(operand->own, data, size);
		memcpy(gpujob_data(staging), data, size);
		stage->rc = gpujob_copy(stage->feed.queue, 0, gpujob_all(operand->memory),
					gpujob_all(staging), stage->err);
	}
	if (stage->rc >= 0)
		stage->rc = gpujob_queue_wait(stage->feed.queue, PATIENCE_MS, stage->err);
	gpujob_memory_free(staging);
}

static void add_conversion(struct stage *stage, bool track)
{
	uint64_t row = stage->inputs->dataset.calibration.pixels * sizeof(float);
	add_constant(stage, CONVERT_TABLE, stage->inputs->table, TABLE_ROWS * row);
	add_frames(stage, CONVERT_RAW);
	if (track) {
		add_memory(stage, CONVERT_TRACK, GPUJOB_DURABLE, row);
		add_constant(stage, CONVERT_RMS, stage->inputs->rms, row);
	}
}

/* ---- running ---- */

static int submit(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct stage *stage = context;
	gpujob_arg args[KERNEL_MAX_PARAMS];
	unsigned count = 0;
	for (const struct operand *operand = stage->operands; stage->own_kernel->params[count].name;
	     operand++, count++)
		args[count] = operand->memory
				      ? gpujob_slice(operand->memory, number % stage->jobs * operand->pitch,
						     operand->size)
				      : stage->scalars[count];
	return gpujob_run(queue, number, stage->kernel, args, count, err);
}

static int in_process(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct stage *stage = context;
	for (uint64_t number = first; number < first + count; number++) {
		for (unsigned i = 0; i < KERNEL_MAX_PARAMS; i++)
			if (stage->operands[i].memory)
				stage->call.args[i].data = stage->operands[i].own +
							   number % stage->jobs * stage->operands[i].pitch;
		call_on_this_thread(stage->own_kernel, kernel_isa_best(), stage->call);
	}
	return 0;
}

static int compare_operand(const struct stage *stage, unsigned param, gpujob_error *err)
{
	const struct operand *operand = &stage->operands[param];
	uint64_t size = gpujob_size(operand->memory);
	gpujob_memory *copy = NULL;
	int rc = operand->pitch ? 0 : gpujob_region_new(stage->inputs->bench->client, size, &copy, err);
	if (copy)
		rc = gpujob_copy(stage->feed.queue, 0, gpujob_all(copy), gpujob_all(operand->memory), err);
	if (rc >= 0)
		rc = gpujob_queue_wait(stage->feed.queue, PATIENCE_MS, err);
	if (rc >= 0 && memcmp(gpujob_data(copy ? copy : operand->memory), operand->own, size) != 0)
		rc = fail(err, -EBADMSG, "%s: the daemon and the baseline differ in %s", stage->name,
			  stage->own_kernel->params[param].name);
	gpujob_memory_free(copy);
	return rc;
}

static int measure(struct stage *stage, gpujob_error *err)
{
	const struct bench *bench = stage->inputs->bench;
	struct runner runners[] = { { .run = feed_run, .context = &stage->feed },
				    { .run = in_process, .context = stage } };
	stage->feed.submit = submit;
	in_process(stage, 0, stage->jobs, err);
	int rc = feed_run(&stage->feed, 0, stage->jobs, err);
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS && rc >= 0; i++)
		if (stage->operands[i].memory && stage->own_kernel->params[i].access & KERNEL_WRITE)
			rc = compare_operand(stage, i, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), stage->feed.window, bench->seconds, err);
	if (rc >= 0)
		report(bench, &(struct row){ .name = stage->name,
					     .unit = "frames/s",
					     .value = runners[0].rate * (double)stage->frames,
					     .baseline = "the same kernel in-process, one thread",
					     .baseline_value = runners[1].rate * (double)stage->frames });
	return rc;
}

/* Measures the stage that has been set up, and frees it. */
static int finish(struct stage *stage)
{
	uint64_t workspace = kernel_workspace(stage->own_kernel, &stage->call);
	stage->call.workspace = own_memory(workspace);
	if (stage->rc >= 0)
		stage->rc = stage->call.workspace
				    ? measure(stage, stage->err)
				    : fail(stage->err, -ENOMEM, "no memory for the baseline's workspace");
	free(stage->call.workspace);
	gpujob_queue_free(stage->feed.queue);
	for (struct operand *operand = stage->operands; operand < stage->operands + KERNEL_MAX_PARAMS;
	     operand++) {
		if (operand->memory != stage->inputs->dataset.raw)
			free(operand->own);
		gpujob_memory_free(operand->memory);
	}
	return stage->rc;
}

/* ---- the cases ---- */

/* With no darks, all pixels get the rms that the lower half of the first frame's noise shows. */
static float typical_rms(const struct dataset *dataset)
{
	const uint16_t *raw = gpujob_data(dataset->raw);
	double depth = 0, below = 0;
	for (uint64_t i = 0; i < dataset->calibration.pixels; i++) {
		double distance = dataset->calibration.pedestal[i] - (float)raw[i];
		depth += distance > 0 && distance < 200 ? distance : 0;
		below += distance > 0 && distance < 200;
	}
	return below > 0 ? (float)(depth / below * sqrt(M_PI / 2)) : 1;
}

static int inputs_make(struct inputs *inputs, gpujob_error *err)
{
	int rc = dataset_make(&inputs->dataset, inputs->bench, err);
	if (rc < 0)
		return rc;
	const struct calibration *calibration = &inputs->dataset.calibration;
	inputs->table = calloc(calibration->pixels, TABLE_BYTES_PER_PIXEL);
	inputs->rms = calloc(calibration->pixels, sizeof(float));
	if (!inputs->table || !inputs->rms)
		return fail(err, -ENOMEM, "no memory for the calibration");
	own_table(calibration, inputs->table);
	float rms = typical_rms(&inputs->dataset);
	for (uint64_t i = 0; i < calibration->pixels; i++)
		inputs->rms[i] = rms;
	return 0;
}

static int time_darks(const struct inputs *inputs, gpujob_error *err)
{
	struct stage stage;
	begin(&stage, inputs, "jungfrau-darks/32", "jungfrau.darks", LARGEST_JOB, err);
	add_frames(&stage, DARKS_RAW);
	add_memory(&stage, DARKS_SUMS, GPUJOB_SCRATCH,
		   2 * STAGES * inputs->dataset.calibration.pixels * sizeof(uint64_t));
	return finish(&stage);
}

static int time_clusters(const struct inputs *inputs, gpujob_error *err)
{
	static const struct {
		const char *name;
		uint64_t size;
		bool gains;
	} rows[] = { { "jungfrau-clusters/3x3", 3, false },
		     { "jungfrau-clusters/3x3-keV", 3, true },
		     { "jungfrau-clusters/5x5", 5, false },
		     { "jungfrau-clusters/9x9", 9, false } };
	int rc = 0;
	for (size_t i = 0; i < LENGTH(rows) && rc >= 0; i++) {
		uint64_t pixels = inputs->dataset.calibration.pixels, columns = inputs->dataset.columns;
		uint64_t record = 1 + rows[i].size * rows[i].size,
			 capacity = LARGEST_JOB * (pixels / 256 + 1);
		struct stage stage;
		begin(&stage, inputs, rows[i].name, "jungfrau.clusters", LARGEST_JOB, err);
		add_conversion(&stage, true);
		add_output(&stage, CONVERT_OUT, capacity * record * sizeof(int32_t));
		add_output(&stage, CLUSTERS_COUNTS, LARGEST_JOB * sizeof(uint32_t));
		add_scalar(&stage, CLUSTERS_GAINS, rows[i].gains);
		add_scalar(&stage, CLUSTERS_COLUMNS, stage.call.dims[CLUSTERS_DIM_COLUMNS] = columns);
		add_scalar(&stage, CLUSTERS_RECORD, stage.call.dims[CLUSTERS_DIM_RECORD] = record);
		stage.call.dims[JUNGFRAU_ROWS] = pixels / columns;
		stage.call.dims[LIST_DIM_CAPACITY] = capacity;
		rc = finish(&stage);
	}
	return rc;
}

/* One row of jungfrau-fused. */
struct fusion {
	const char *name, *kernel;
	uint64_t frames, count; /* in a job, and in a group if they are summed */
	bool track, statistics, image;
};

static int time_fusion(const struct inputs *inputs, const struct fusion *row, gpujob_error *err)
{
	const struct element_info *type = &elements[inputs->bench->dtype];
	uint64_t pixels = inputs->dataset.calibration.pixels,
		 groups = row->frames / (row->count ? row->count : 1);
	char kernel[32];
	snprintf(kernel, sizeof kernel, "jungfrau.%s_%s", row->kernel, type->name);
	struct stage stage;
	begin(&stage, inputs, row->name, kernel, row->frames, err);
	add_conversion(&stage, row->track);
	add_output(&stage, CONVERT_OUT,
		   groups * (row->image ? pixels / MODULE_PIXELS * IMAGE_CELLS : pixels) * type->size);
	if (row->statistics)
		add_output(&stage, CONVERT_STATISTICS, row->frames * STATISTICS * sizeof(int64_t));
	if (row->count)
		add_scalar(&stage, SUM_COUNT, stage.call.dims[SUM_DIM_COUNT] = row->count);
	stage.call.dims[JUNGFRAU_FRAMES] = groups;
	stage.call.dims[JUNGFRAU_PIXELS] /= row->image ? MODULE_PIXELS : 1;
	return finish(&stage);
}

static int time_sparse(const struct inputs *inputs, gpujob_error *err)
{
	struct stage stage;
	begin(&stage, inputs, "jungfrau-fused/sparse", "jungfrau.sparse", LARGEST_JOB, err);
	add_conversion(&stage, false);
	stage.call.dims[LIST_DIM_CAPACITY] = LARGEST_JOB * (inputs->dataset.calibration.pixels / 64 + 1);
	add_output(&stage, CONVERT_OUT, stage.call.dims[LIST_DIM_CAPACITY] * 2 * sizeof(int32_t));
	add_output(&stage, CONVERT_STATISTICS, LARGEST_JOB * STATISTICS * sizeof(int64_t));
	add_output(&stage, SPARSE_COUNTS, LARGEST_JOB * 2 * sizeof(uint32_t));
	add_scalar(&stage, SPARSE_THRESHOLD, 20);
	return finish(&stage);
}

/* Raw words stand in for converted ones. */
static int time_assembly(const struct inputs *inputs, const char *name, uint64_t turns, gpujob_error *err)
{
	struct stage stage;
	begin(&stage, inputs, name, "jungfrau.assemble_i16", LARGEST_JOB, err);
	add_frames(&stage, ASSEMBLE_IN);
	add_constant(&stage, ASSEMBLE_ORIGINS, (uint32_t[2]){ 0 }, sizeof(uint32_t[2]));
	add_output(&stage, ASSEMBLE_OUT, sizeof(int16_t[LARGEST_JOB][IMAGE_CELLS]));
	add_scalar(&stage, ASSEMBLE_HEIGHT,
		   stage.call.dims[ASSEMBLE_DIM_HEIGHT] = turns % 2 ? IMAGE_COLUMNS : IMAGE_ROWS);
	add_scalar(&stage, ASSEMBLE_WIDTH,
		   stage.call.dims[ASSEMBLE_DIM_WIDTH] = turns % 2 ? IMAGE_ROWS : IMAGE_COLUMNS);
	add_scalar(&stage, ASSEMBLE_TURNS, turns);
	stage.call.dims[JUNGFRAU_MODULES] = 1;
	return finish(&stage);
}

static int time_fused(const struct inputs *inputs, gpujob_error *err)
{
	static const struct fusion rows[] = {
		{ "jungfrau-fused/statistics", "convert", LARGEST_JOB, .statistics = true },
		{ "jungfrau-fused/track", "convert", LARGEST_JOB, .track = true },
		{ "jungfrau-fused/track-1", "convert", 1, .track = true, .statistics = true },
		{ "jungfrau-fused/sum-8", "sum", LARGEST_JOB, .count = 8 },
		{ "jungfrau-fused/image", "image", LARGEST_JOB, .count = 1, .image = true },
	};
	int rc = 0;
	bool is_module = inputs->dataset.calibration.pixels == MODULE_PIXELS &&
			 inputs->dataset.columns == MODULE_COLUMNS;
	for (size_t i = 0; i < LENGTH(rows) && rc >= 0; i++)
		if (is_module || !rows[i].image)
			rc = time_fusion(inputs, &rows[i], err);
	if (rc >= 0)
		rc = time_sparse(inputs, err);
	if (rc >= 0 && is_module)
		rc = time_assembly(inputs, "jungfrau-fused/assemble", 0, err);
	if (rc >= 0 && is_module)
		rc = time_assembly(inputs, "jungfrau-fused/turn", 1, err);
	return rc;
}

static int run_case(const struct bench *bench, enum scene scene,
		    int (*time_rows)(const struct inputs *, gpujob_error *), gpujob_error *err)
{
	struct inputs inputs = { bench, .dataset.scene = scene };
	int rc = inputs_make(&inputs, err);
	if (rc >= 0)
		rc = time_rows(&inputs, err);
	dataset_free(&inputs.dataset);
	free(inputs.table);
	free(inputs.rms);
	return rc;
}

int bench_darks(const struct bench *bench, gpujob_error *err)
{
	return run_case(bench, SCENE_DARK, time_darks, err);
}

int bench_clusters(const struct bench *bench, gpujob_error *err)
{
	return run_case(bench, SCENE_SINGLE_PHOTONS, time_clusters, err);
}

int bench_fused(const struct bench *bench, gpujob_error *err)
{
	return run_case(bench, SCENE_DIFFRACTION, time_fused, err);
}
