/* Eight client processes upload frames at once, beside one process that has the GPU to itself. */
#include <string.h>

#include "tests/bench/bare_gpu.h"
#include "tests/bench/crew.h"
#include "tests/bench/feed.h"
#include "tests/bench/pattern.h"
#include "tests/bench/report.h"

enum { CLIENTS = 8, SLOTS = 8 };

/* The region has SLOTS frames, and then room to read them back into. */
struct uploads {
	const struct bench *bench;
	uint64_t frame_size, size;
	gpujob_memory *region, *buffer;
	char *bare_buffer;
	struct feed feed;
};

static int make_frames(struct uploads *uploads, gpujob *client, uint64_t seed, gpujob_error *err)
{
	int rc = gpujob_region_new(client, 2 * uploads->size, &uploads->region, err);
	if (rc >= 0)
		pattern_write(gpujob_data(uploads->region), uploads->size, seed);
	return rc;
}

static int check_read_back(const struct uploads *uploads, const char *who, gpujob_error *err)
{
	const char *frames = gpujob_data(uploads->region);
	if (memcmp(frames, frames + uploads->size, uploads->size) != 0)
		return fail(err, -EBADMSG, "the frames that %s uploaded came back changed", who);
	return 0;
}

static int submit_upload(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct uploads *uploads = context;
	uint64_t size = uploads->frame_size, offset = number % SLOTS * size;
	return gpujob_copy(queue, number, gpujob_slice(uploads->buffer, offset, size),
			   gpujob_slice(uploads->region, offset, size), err);
}

static int client_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct uploads *uploads = context;
	return feed_run(&uploads->feed, first, count, err);
}

static int client_open(void *context, unsigned member, gpujob_error *err)
{
	struct uploads *uploads = context;
	uploads->feed = (struct feed){ .window = SLOTS, .submit = submit_upload, .context = uploads };
	gpujob *client;
	int rc = gpujob_connect(uploads->bench->socket, NULL, &client, err);
	if (rc >= 0)
		rc = make_frames(uploads, client, member, err);
	if (rc >= 0)
		rc = gpujob_buffer_new(client, BENCH_DEVICE, uploads->size, &uploads->buffer, err);
	if (rc >= 0)
		rc = feed_open(&uploads->feed, client, GPUJOB_RING, err);
	if (rc >= 0)
		rc = client_run(uploads, 0, SLOTS, err);
	if (rc >= 0)
		rc = gpujob_copy(uploads->feed.queue, 0,
				 gpujob_slice(uploads->region, uploads->size, uploads->size),
				 gpujob_all(uploads->buffer), err);
	if (rc >= 0)
		rc = gpujob_queue_wait(uploads->feed.queue, PATIENCE_MS, err);
	return rc < 0 ? rc : check_read_back(uploads, "a client", err);
}

static int by_driver(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct uploads *uploads = context;
	const struct bare_gpu *gpu = uploads->bench->gpu;
	const char *frames = gpujob_data(uploads->region);
	for (uint64_t number = first; number < first + count; number++) {
		uint64_t offset = number % SLOTS * uploads->frame_size;
		gpu->upload(0, uploads->bare_buffer + offset, frames + offset, uploads->frame_size);
	}
	return gpu->wait(0, err);
}

static int open_baseline(struct uploads *uploads, gpujob_error *err)
{
	const struct bare_gpu *gpu = uploads->bench->gpu;
	int rc = make_frames(uploads, uploads->bench->client, CLIENTS, err);
	if (rc >= 0)
		rc = gpu->pin(uploads->region, err);
	if (rc >= 0)
		rc = gpu->allocate(uploads->size, &uploads->bare_buffer, err);
	if (rc >= 0)
		rc = by_driver(uploads, 0, SLOTS, err);
	if (rc < 0)
		return rc;
	gpu->download(0, (char *)gpujob_data(uploads->region) + uploads->size, uploads->bare_buffer,
		      uploads->size);
	rc = gpu->wait(0, err);
	return rc < 0 ? rc : check_read_back(uploads, "the baseline", err);
}

int bench_upload(const struct bench *bench, gpujob_error *err)
{
	uint64_t frame_size = bench->quick ? KIB : MIB;
	struct uploads uploads = { .bench = bench, .frame_size = frame_size, .size = SLOTS * frame_size };
	__attribute__((cleanup(crew_stop))) struct crew clients = { .open = client_open,
								    .run = client_run,
								    .context = &uploads };
	struct runner runners[] = { { .run = crew_run, .context = &clients },
				    { .run = by_driver, .context = &uploads } };
	int rc = crew_start(&clients, CLIENTS, err);
	if (rc >= 0)
		rc = open_baseline(&uploads, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), SLOTS, bench->seconds, err);
	if (rc < 0)
		return rc;
	double gigabytes = (double)frame_size / 1e9;
	report(bench, &(struct row){ .name = "upload/8-clients",
				     .unit = "GB/s",
				     .value = runners[0].rate * CLIENTS * gigabytes,
				     .baseline = "pinned cuMemcpyHtoDAsync in one process",
				     .baseline_value = runners[1].rate * gigabytes });
	return 0;
}
