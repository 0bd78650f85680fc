/* The round trip of a small kernel on data that stays on the GPU. */
#include <inttypes.h>

#include "kernels/memory/memory.h"
#include "kernels/table.h"
#include "tests/bench/bare_gpu.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"

enum { WORDS = 256, SIZE = WORDS * sizeof(uint32_t) };

/* Each launch adds 1 to every total, so the totals prove that every timed launch ran. */
static const char kernel_name[] = "memory.accumulate";

struct launches {
	const struct bare_gpu *gpu;
	gpujob_memory *region;
	struct feed feed;

	const gpujob_kernel *kernel;
	gpujob_memory *ones, *totals;
	uint32_t count;

	const struct kernel *bare_kernel;
	char *bare_ones, *bare_totals;
	uint32_t bare_count;
};

static int submit_kernel(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	struct launches *launches = context;
	gpujob_arg args[] = { gpujob_all(launches->ones), gpujob_all(launches->totals) };
	launches->count++;
	return gpujob_run(queue, number, launches->kernel, args, LENGTH(args), err);
}

static int by_driver(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct launches *launches = context;
	struct kernel_call call = { .args[ACCUMULATE_IN].data = launches->bare_ones,
				    .args[ACCUMULATE_TOTAL].data = launches->bare_totals,
				    .dims[MEMORY_WORDS] = WORDS };
	int rc = 0;
	for (uint64_t number = first; number < first + count && rc >= 0; number++) {
		launches->gpu->launch(0, launches->bare_kernel, &call);
		launches->bare_count++;
		rc = launches->gpu->wait(0, err);
	}
	return rc;
}

static int open_launches(struct launches *launches, gpujob *client, gpujob_error *err)
{
	const struct bare_gpu *gpu = launches->gpu;
	int rc = feed_open(&launches->feed, client, GPUJOB_RING, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(client, kernel_name, &launches->kernel, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, SIZE, &launches->region, err);
	if (rc >= 0)
		rc = gpujob_buffer_new(client, BENCH_DEVICE, SIZE, &launches->ones, err);
	if (rc >= 0)
		rc = gpujob_buffer_new(client, BENCH_DEVICE, SIZE, &launches->totals, err);
	if (rc >= 0)
		rc = gpu->pin(launches->region, err);
	if (rc >= 0)
		rc = gpu->allocate(SIZE, &launches->bare_ones, err);
	if (rc >= 0)
		rc = gpu->allocate(SIZE, &launches->bare_totals, err);
	if (rc < 0)
		return rc;

	uint32_t *words = gpujob_data(launches->region);
	gpu->upload(0, launches->bare_totals, words, SIZE);
	rc = gpu->wait(0, err);
	for (size_t i = 0; i < WORDS; i++)
		words[i] = 1;
	gpu->upload(0, launches->bare_ones, words, SIZE);
	return rc < 0 ? rc : feed_copy(&launches->feed, launches->ones, launches->region, err);
}

static int check_totals(const uint32_t *totals, uint32_t count, const char *who, gpujob_error *err)
{
	for (size_t i = 0; i < WORDS; i++)
		if (totals[i] != count)
			return fail(err, -EBADMSG, "%" PRIu32 " launches by %s added up to %" PRIu32, count,
				    who, totals[i]);
	return 0;
}

static int check(const struct launches *launches, gpujob_error *err)
{
	uint32_t *totals = gpujob_data(launches->region);
	int rc = feed_copy(&launches->feed, launches->region, launches->totals, err);
	if (rc >= 0)
		rc = check_totals(totals, launches->count, "the daemon", err);
	if (rc < 0)
		return rc;
	launches->gpu->download(0, totals, launches->bare_totals, SIZE);
	rc = launches->gpu->wait(0, err);
	return rc < 0 ? rc : check_totals(totals, launches->bare_count, "the baseline", err);
}

int bench_launch(const struct bench *bench, gpujob_error *err)
{
	struct launches launches = { .gpu = bench->gpu,
				     .feed = { .window = 1, .submit = submit_kernel, .context = &launches },
				     .bare_kernel = kernel_named(kernel_name) };
	struct runner runners[] = { { .run = feed_run, .context = &launches.feed },
				    { .run = by_driver, .context = &launches } };
	int rc = open_launches(&launches, bench->client, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), 1, bench->seconds, err);
	if (rc >= 0)
		rc = check(&launches, err);
	if (rc < 0)
		return rc;
	double ours = 1e6 / runners[0].rate, bare = 1e6 / runners[1].rate;
	report(bench, &(struct row){ .name = "launch",
				     .unit = "us",
				     .is_time = true,
				     .value = ours,
				     .baseline = "cuLaunchKernel and cuStreamSynchronize",
				     .baseline_value = bare,
				     .extras = { { "added_us", ours - bare } } });
	return 0;
}
