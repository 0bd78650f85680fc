/* JUNGFRAU conversion through the daemon, beside the same kernel and frames in this process. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/backend/backend.h"
#include "kernels/isa.h"
#include "kernels/jungfrau/jungfrau.h"
#include "kernels/table.h"
#include "tests/bench/bare_gpu.h"
#include "tests/bench/dataset.h"
#include "tests/bench/feed.h"
#include "tests/bench/own_kernel.h"
#include "tests/bench/report.h"

/* One row of the report. */
struct load {
	const char *name;
	enum gpujob_transport transport;
	uint32_t frames_per_job, window;
};

struct conversion {
	const struct bench *bench;
	struct dataset dataset;
	uint64_t raw_size, out_size; /* of a frame */
	gpujob_memory *out;          /* a place for each raw frame's result */
	char *expected;

	const gpujob_kernel *kernel;
	gpujob_memory *table;

	const struct kernel *own_kernel;
	struct memory own_table;
	char *gpu_table, *gpu_raw[BARE_STREAMS], *gpu_out[BARE_STREAMS];

	const struct load *load;
};

/* Where a job's frames and results lie in their regions. */
struct span {
	uint64_t raw_offset, raw_size, out_offset, out_size;
	char *raw, *out;
};

static struct span span_of(const struct conversion *conversion, uint64_t number)
{
	uint64_t frames = conversion->load->frames_per_job,
		 first = number * frames % conversion->dataset.frames;
	struct span span = { .raw_offset = first * conversion->raw_size,
			     .raw_size = frames * conversion->raw_size,
			     .out_offset = first * conversion->out_size,
			     .out_size = frames * conversion->out_size };
	span.raw = (char *)gpujob_data(conversion->dataset.raw) + span.raw_offset;
	span.out = (char *)gpujob_data(conversion->out) + span.out_offset;
	return span;
}

static struct kernel_call call_for(const struct conversion *conversion, void *table, void *raw, void *out,
				   uint64_t frames)
{
	return (struct kernel_call){
		.args = { [CONVERT_TABLE].data = table, [CONVERT_RAW].data = raw, [CONVERT_OUT].data = out },
		.dims = { [JUNGFRAU_PIXELS] = conversion->dataset.calibration.pixels,
			  [JUNGFRAU_FRAMES] = frames },
	};
}

static int submit_frames(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct conversion *conversion = context;
	struct span span = span_of(conversion, number);
	gpujob_arg args[] = {
		[CONVERT_TABLE] = gpujob_all(conversion->table),
		[CONVERT_RAW] = gpujob_slice(conversion->dataset.raw, span.raw_offset, span.raw_size),
		[CONVERT_OUT] = gpujob_slice(conversion->out, span.out_offset, span.out_size),
	};
	return gpujob_run(queue, number, conversion->kernel, args, LENGTH(args), err);
}

static int in_process(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	(void)err;
	const struct conversion *conversion = context;
	enum kernel_isa isa = kernel_isa_best();
	for (uint64_t number = first; number < first + count; number++) {
		struct span span = span_of(conversion, number);
		struct kernel_call call = call_for(conversion, conversion->own_table.device, span.raw,
						   span.out, conversion->load->frames_per_job);
		call_on_this_thread(conversion->own_kernel, isa, call);
	}
	return 0;
}

/* Each stream has device memory of its own, so jobs overlap with no event between them. */
static int by_driver(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct conversion *conversion = context;
	const struct bare_gpu *gpu = conversion->bench->gpu;
	bool pipelined = conversion->load->window > 1;
	int rc = 0;
	for (uint64_t number = first; number < first + count && rc >= 0; number++) {
		unsigned stream = pipelined ? number % BARE_STREAMS : 0;
		char *raw = conversion->gpu_raw[stream], *out = conversion->gpu_out[stream];
		struct span span = span_of(conversion, number);
		struct kernel_call call = call_for(conversion, conversion->gpu_table, raw, out,
						   conversion->load->frames_per_job);
		gpu->upload(stream, raw, span.raw, span.raw_size);
		gpu->launch(stream, conversion->own_kernel, &call);
		gpu->download(stream, span.out, out, span.out_size);
		if (!pipelined)
			rc = gpu->wait(stream, err);
	}
	for (unsigned stream = 0; stream < BARE_STREAMS && rc >= 0; stream++)
		rc = gpu->wait(stream, err);
	return rc;
}

static int by_memcpy(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	(void)err;
	for (uint64_t number = first; number < first + count; number++) {
		struct span span = span_of(context, number);
		memcpy(span.out, span.raw, span.raw_size);
	}
	return 0;
}

static int check(const struct conversion *conversion, const struct runner *runner, const char *who,
		 gpujob_error *err)
{
	char *out = gpujob_data(conversion->out);
	uint64_t frames = conversion->dataset.frames, size = conversion->out_size;
	memset(out, 0x5a, frames * size);
	int rc = runner->run(runner->context, 0, frames / conversion->load->frames_per_job, err);
	for (uint64_t frame = 0; frame < frames && rc >= 0; frame++)
		if (memcmp(out + frame * size, conversion->expected + frame * size, size) != 0)
			rc = fail(err, -EBADMSG, "%s converted frame %" PRIu64 " wrongly", who, frame);
	return rc;
}

static const char *baseline_name(const struct conversion *conversion)
{
	if (!conversion->bench->gpu)
		return "the same kernel in-process, one thread";
	return conversion->load->window > 1 ? "the same kernel on pipelined streams"
					    : "the same kernel on one stream, synchronised";
}

static int compare(struct conversion *conversion, const struct load *load, gpujob_error *err)
{
	const struct bench *bench = conversion->bench;
	struct feed feed = { .window = load->window, .submit = submit_frames, .context = conversion };
	struct runner runners[] = { { .run = feed_run, .context = &feed },
				    { .run = bench->gpu ? by_driver : in_process, .context = conversion },
				    { .run = by_memcpy, .context = conversion, .rate = NAN } };
	conversion->load = load;
	int rc = feed_open(&feed, bench->client, load->transport, err);
	if (rc >= 0)
		rc = check(conversion, &runners[0], "the daemon", err);
	if (rc >= 0)
		rc = check(conversion, &runners[1], "the baseline", err);
	if (rc >= 0)
		rc = race(runners, bench->gpu ? 2 : 3, load->window, bench->seconds, err);
	if (rc < 0)
		return rc;
	gpujob_queue_free(feed.queue);
	double frames = load->frames_per_job;
	report(bench,
	       &(struct row){ .name = load->name,
			      .unit = "frames/s",
			      .value = runners[0].rate * frames,
			      .baseline = baseline_name(conversion),
			      .baseline_value = runners[1].rate * frames,
			      .extras = { { "memcpy_frames_per_second", runners[2].rate * frames } } });
	return 0;
}

static int open_daemon_side(struct conversion *conversion, gpujob_error *err)
{
	gpujob *client = conversion->bench->client;
	uint64_t size = conversion->dataset.frames * conversion->out_size;
	int rc = gpujob_region_new(client, size, &conversion->out, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(client, conversion->own_kernel->name, &conversion->kernel, err);
	if (rc >= 0)
		rc = calibration_prepare(&conversion->dataset.calibration, client, &conversion->table, err);
	return rc;
}

/* The table is the kind of memory that the CPU back end gives a buffer. The expected results come from the
 * entries without wide vectors, which are not the ones timed. */
static int open_own_side(struct conversion *conversion, gpujob_error *err)
{
	const struct dataset *dataset = &conversion->dataset;
	const struct calibration *calibration = &dataset->calibration;
	struct error cause;
	conversion->own_table.size = calibration->pixels * TABLE_BYTES_PER_PIXEL;
	if (cpu_backend.allocate(&conversion->own_table, NULL, &cause) < 0)
		return fail(err, cause.code, "%s", cause.message);
	conversion->expected = calloc(dataset->frames, conversion->out_size);
	if (!conversion->expected)
		return fail(err, -ENOMEM, "no memory for the expected results");

	void *table = conversion->own_table.device;
	own_table(calibration, table);
	struct kernel_call call =
		call_for(conversion, table, gpujob_data(dataset->raw), conversion->expected, dataset->frames);
	call_on_this_thread(conversion->own_kernel, KERNEL_BASELINE, call);
	return 0;
}

static int open_gpu_side(struct conversion *conversion, const struct bare_gpu *gpu, gpujob_error *err)
{
	int rc = gpu->pin(conversion->dataset.raw, err);
	if (rc >= 0)
		rc = gpu->pin(conversion->out, err);
	for (unsigned stream = 0; stream < BARE_STREAMS && rc >= 0; stream++) {
		rc = gpu->allocate(LARGEST_JOB * conversion->raw_size, &conversion->gpu_raw[stream], err);
		if (rc >= 0)
			rc = gpu->allocate(LARGEST_JOB * conversion->out_size, &conversion->gpu_out[stream],
					   err);
	}
	if (rc >= 0)
		rc = gpu->allocate(conversion->own_table.size, &conversion->gpu_table, err);
	if (rc < 0)
		return rc;
	gpu->upload(0, conversion->gpu_table, conversion->own_table.device, conversion->own_table.size);
	return gpu->wait(0, err);
}

static int run_loads(const struct bench *bench, const struct load *loads, size_t count, gpujob_error *err)
{
	char name[32];
	snprintf(name, sizeof name, "jungfrau.convert_%s", elements[bench->dtype].name);
	struct conversion conversion = { .bench = bench, .own_kernel = kernel_named(name) };
	int rc = dataset_make(&conversion.dataset, bench, err);
	conversion.raw_size = conversion.dataset.calibration.pixels * sizeof(uint16_t);
	conversion.out_size = conversion.dataset.calibration.pixels * elements[bench->dtype].size;
	if (rc >= 0)
		rc = open_daemon_side(&conversion, err);
	if (rc >= 0)
		rc = open_own_side(&conversion, err);
	if (rc >= 0 && bench->gpu)
		rc = open_gpu_side(&conversion, bench->gpu, err);
	for (size_t i = 0; i < count && rc >= 0; i++)
		rc = compare(&conversion, &loads[i], err);

	if (conversion.own_table.device)
		cpu_backend.free(&conversion.own_table);
	free(conversion.expected);
	dataset_free(&conversion.dataset);
	return rc;
}

int bench_jungfrau(const struct bench *bench, gpujob_error *err)
{
	static const struct load loads[] = {
		{ "jungfrau/1", GPUJOB_RING, 1, 64 },
		{ "jungfrau/32", GPUJOB_RING, LARGEST_JOB, 4 },
		{ "jungfrau/single", GPUJOB_RING, 1, 1 }, /* nothing to merge or to overlap */
	};
	return run_loads(bench, loads, LENGTH(loads), err);
}

int bench_jungfrau_zeromq(const struct bench *bench, gpujob_error *err)
{
	static const struct load loads[] = {
		{ "jungfrau-zeromq/1", GPUJOB_ZEROMQ, 1, 64 },
		{ "jungfrau-zeromq/32", GPUJOB_ZEROMQ, LARGEST_JOB, 4 },
	};
	return run_loads(bench, loads, LENGTH(loads), err);
}
