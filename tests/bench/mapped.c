/* Small frames that a kernel reaches across the bus, beside the same through the copy engines. */
#include "kernels/memory/memory.h"
#include "tests/bench/feed.h"
#include "tests/bench/pattern.h"
#include "tests/bench/report.h"

enum { DEEP_WINDOW = 32, SCALE = 3, ADD = 7 };

/* The region has a slot for each frame in flight, and then as many for the results. */
struct path {
	struct feed feed;
	uint64_t frame_size, half;
	gpujob_memory *region;
	const gpujob_kernel *kernel;
};

static int submit_frame(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct path *path = context;
	uint64_t size = path->frame_size, offset = number % path->feed.window * size;
	gpujob_arg args[] = { [AFFINE_IN] = gpujob_slice(path->region, offset, size),
			      [AFFINE_OUT] = gpujob_slice(path->region, path->half + offset, size),
			      [AFFINE_SCALE] = gpujob_integer(SCALE),
			      [AFFINE_ADD] = gpujob_integer(ADD) };
	return gpujob_run(queue, number, path->kernel, args, LENGTH(args), err);
}

static int open_path(struct path *path, gpujob *client, enum gpujob_memory_kind kind, gpujob_error *err)
{
	path->feed.submit = submit_frame;
	path->feed.context = path;
	path->half = path->feed.window * path->frame_size;
	gpujob_memory_options options = { kind, .rank = 1, .shape = { 2 * path->half } };
	int rc = gpujob_memory_new(client, BENCH_DEVICE, &options, &path->region, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(client, "memory.affine", &path->kernel, err);
	if (rc >= 0)
		rc = feed_open(&path->feed, client, GPUJOB_RING, err);
	if (rc < 0)
		return rc;

	uint32_t *words = gpujob_data(path->region);
	pattern_write(words, path->half, kind);
	rc = feed_run(&path->feed, 0, path->feed.window, err);
	for (uint64_t i = 0, count = path->half / sizeof *words; i < count && rc >= 0; i++)
		if (words[count + i] != affine_word(words[i], SCALE, ADD))
			rc = fail(err, -EBADMSG, "a frame came back wrong");
	return rc;
}

static int compare(const struct bench *bench, unsigned kibibytes, uint32_t window, gpujob_error *err)
{
	struct path mapped = { .feed.window = window,
			       .frame_size = (uint64_t)kibibytes * (bench->quick ? sizeof(uint32_t) : KIB) },
		    copied = mapped;
	struct runner runners[] = { { .run = feed_run, .context = &mapped.feed },
				    { .run = feed_run, .context = &copied.feed } };
	int rc = open_path(&mapped, bench->client, GPUJOB_MAPPED, err);
	if (rc >= 0)
		rc = open_path(&copied, bench->client, GPUJOB_REGION, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), window, bench->seconds / 2, err);
	if (rc < 0)
		return rc;
	char name[32];
	snprintf(name, sizeof name, "mapped/%uKiB%s", kibibytes, window == 1 ? "/single" : "");
	report(bench, &(struct row){ .name = name,
				     .unit = "frames/s",
				     .value = runners[0].rate,
				     .baseline = "the same jobs on a region that is copied",
				     .baseline_value = runners[1].rate });
	return 0;
}

int bench_mapped(const struct bench *bench, gpujob_error *err)
{
	int rc = 0;
	for (unsigned kibibytes = 4; kibibytes <= (bench->quick ? 4 : KIB) && rc >= 0; kibibytes *= 16) {
		rc = compare(bench, kibibytes, 1, err);
		if (rc >= 0)
			rc = compare(bench, kibibytes, DEEP_WINDOW, err);
	}
	return rc;
}
