/* JUNGFRAU conversion of frames that stay on the GPU, beside a copy of the same bytes within it. */
#include "kernels/jungfrau/jungfrau.h"
#include "kernels/table.h"
#include "tests/bench/bare_gpu.h"
#include "tests/bench/readout.h"
#include "tests/bench/report.h"

/* Each job takes half of the frames, and that is more than any GPU's cache holds. */
enum { FRAMES = 256, JOBS = 2 };

struct resident {
	struct readout readout;
	const struct bare_gpu *gpu;
	uint64_t job_size;
	gpujob_memory *raw, *out;
	const struct kernel *kernel;
	char *bare_table, *bare_raw, *bare_out;
};

static int submit_resident(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct resident *resident = context;
	uint64_t offset = readout_offset(&resident->readout, number);
	gpujob_arg args[] = { [CONVERT_TABLE] = gpujob_all(resident->readout.table),
			      [CONVERT_RAW] = gpujob_slice(resident->raw, offset, resident->job_size),
			      [CONVERT_OUT] = gpujob_slice(resident->out, offset, resident->job_size) };
	return gpujob_run(queue, number, resident->readout.kernel, args, LENGTH(args), err);
}

static int by_copy(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct resident *resident = context;
	for (uint64_t number = first; number < first + count; number++) {
		uint64_t offset = readout_offset(&resident->readout, number);
		resident->gpu->copy(0, resident->bare_out + offset, resident->bare_raw + offset,
				    resident->job_size);
	}
	return resident->gpu->wait(0, err);
}

static int by_launch(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct resident *resident = context;
	const struct readout *readout = &resident->readout;
	for (uint64_t number = first; number < first + count; number++) {
		uint64_t offset = readout_offset(readout, number);
		struct kernel_call call =
			readout_call(readout, resident->bare_table, resident->bare_raw + offset,
				     resident->bare_out + offset, readout->frames_per_job);
		resident->gpu->launch(0, resident->kernel, &call);
	}
	return resident->gpu->wait(0, err);
}

static int feed_and_fetch(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct resident *resident = context;
	int rc = readout_run(&resident->readout, first, count, err);
	return rc < 0 ? rc : feed_copy(&resident->readout.feed, resident->readout.out, resident->out, err);
}

static int launch_and_fetch(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct resident *resident = context;
	const gpujob_memory *out = resident->readout.out;
	int rc = by_launch(context, first, count, err);
	resident->gpu->download(0, gpujob_data(out), resident->bare_out, gpujob_size(out));
	return rc < 0 ? rc : resident->gpu->wait(0, err);
}

static int open_daemon_side(struct resident *resident, const char *socket, gpujob_error *err)
{
	struct readout *readout = &resident->readout;
	int rc = readout_open(readout, socket, 1, err);
	readout->feed.submit = submit_resident;
	readout->feed.context = resident;
	resident->job_size = readout->frames_per_job * readout->frame_size;
	if (rc >= 0)
		rc = gpujob_buffer_new(readout->client, BENCH_DEVICE, JOBS * resident->job_size,
				       &resident->raw, err);
	if (rc >= 0)
		rc = gpujob_buffer_new(readout->client, BENCH_DEVICE, JOBS * resident->job_size,
				       &resident->out, err);
	if (rc >= 0)
		rc = feed_copy(&readout->feed, resident->raw, readout->raw, err);
	return rc < 0 ? rc : readout_check(readout, feed_and_fetch, resident, "the daemon", err);
}

static int open_bare_side(struct resident *resident, gpujob_error *err)
{
	const struct readout *readout = &resident->readout;
	const struct bare_gpu *gpu = resident->gpu;
	uint64_t size = JOBS * resident->job_size;
	gpujob_memory *table = NULL;
	int rc = readout_fetch_table(readout, &table, err);
	if (rc >= 0)
		rc = gpu->allocate(gpujob_size(table), &resident->bare_table, err);
	if (rc >= 0)
		rc = gpu->allocate(size, &resident->bare_raw, err);
	if (rc >= 0)
		rc = gpu->allocate(size, &resident->bare_out, err);
	if (rc < 0)
		return rc;
	gpu->upload(0, resident->bare_table, gpujob_data(table), gpujob_size(table));
	gpu->upload(0, resident->bare_raw, gpujob_data(readout->raw), size);
	return readout_check(readout, launch_and_fetch, resident, "the baseline", err);
}

int bench_resident(const struct bench *bench, gpujob_error *err)
{
	uint32_t frames = bench->quick ? 2 * JOBS : FRAMES, batch = frames / JOBS;
	struct resident resident = {
		.readout = { bench->quick ? 1 : MODULE_ROWS, frames, batch, .feed.window = 2 * JOBS },
		.gpu = bench->gpu,
		.kernel = kernel_named(READOUT_KERNEL),
	};
	struct runner runners[] = { { .run = readout_run, .context = &resident.readout },
				    { .run = by_copy, .context = &resident },
				    { .run = by_launch, .context = &resident } };
	int rc = open_daemon_side(&resident, bench->socket, err);
	if (rc >= 0)
		rc = open_bare_side(&resident, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), JOBS, bench->seconds, err);
	readout_close(&resident.readout);
	if (rc < 0)
		return rc;
	report(bench,
	       &(struct row){ .name = "jungfrau-resident",
			      .unit = "frames/s",
			      .value = runners[0].rate * batch,
			      .baseline = "cuMemcpyDtoDAsync of the same bytes",
			      .baseline_value = runners[1].rate * batch,
			      .extras = { { "bare_kernel_frames_per_second", runners[2].rate * batch } } });
	return 0;
}
