#include "client/gpuctl/pipeline.h"

#include "client/gpuctl/interrupt.h"
#include "proto/error.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

/* A batch for each of the three stages and one to spare, and small enough for all to stay in the cache. */
enum { BATCHES = 4, BATCH_RAW_BYTES = 1 << 20, ALIGNMENT = 4096, INTERRUPT_POLL_MS = 100 };

struct ring {
	const struct pipeline *pipeline;
	gpujob_queue *queue;
	gpujob_memory *region;
	int batch_frames;
	uint64_t raw_bytes;                  /* for each frame */
	uint64_t results_offset, batch_size; /* a batch is its raw frames and then their results */

	/* The semaphores hand each batch, and its entry in `frames`, from one thread to the other. */
	sem_t vacant, submitted;
	int frames[BATCHES]; /* 0 ends the stream */
	atomic_bool stopped; /* by a failure on either thread */
	gpujob_error write_error;
};

int await_completion(gpujob_queue *queue, gpujob_completion *done, gpujob_error *err)
{
	int rc = 0;
	while (rc == 0) {
		rc = interrupt_check(err);
		if (rc == 0)
			rc = gpujob_reap(queue, done, 1, INTERRUPT_POLL_MS, err);
	}
	if (rc < 0)
		return rc;
	return done->error.code ? fail(err, done->error.code, "a job failed: %s", done->error.message) : 0;
}

int await_job(gpujob_queue *queue, gpujob_error *err)
{
	return await_completion(queue, &(gpujob_completion){ 0 }, err);
}

static void take(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0 && errno == EINTR)
		;
}

static void *write_batches(void *argument)
{
	struct ring *ring = argument;
	const struct pipeline *pipeline = ring->pipeline;
	const char *results = (char *)gpujob_data(ring->region) + ring->results_offset;
	for (unsigned batch = 0;; batch = (batch + 1) % BATCHES) {
		take(&ring->submitted);
		if (atomic_load(&ring->stopped) || ring->frames[batch] == 0)
			return NULL;
		if (await_job(ring->queue, &ring->write_error) < 0 ||
		    pipeline->write(pipeline->context, results + batch * ring->batch_size,
				    ring->frames[batch] * pipeline->result_bytes, &ring->write_error) < 0)
			atomic_store(&ring->stopped, true);
		sem_post(&ring->vacant);
	}
}

/* Returns the number of frames. */
static int submit_batch(struct ring *ring, unsigned batch, gpujob_error *err)
{
	const struct pipeline *pipeline = ring->pipeline;
	uint64_t offset = batch * ring->batch_size;
	void *raw = (char *)gpujob_data(ring->region) + offset;
	int frames = frames_read(pipeline->source, raw, ring->batch_frames, err);
	if (frames <= 0)
		return frames;
	int rc = pipeline->submit(
		pipeline->context, ring->queue, gpujob_slice(ring->region, offset, frames * ring->raw_bytes),
		gpujob_slice(ring->region, offset + ring->results_offset, frames * pipeline->result_bytes),
		err);
	return rc < 0 ? rc : frames;
}

static int read_batches(struct ring *ring, gpujob_error *err)
{
	for (unsigned batch = 0;; batch = (batch + 1) % BATCHES) {
		take(&ring->vacant);
		int frames = atomic_load(&ring->stopped) ? 0 : submit_batch(ring, batch, err);
		if (frames < 0)
			atomic_store(&ring->stopped, true);
		ring->frames[batch] = frames;
		sem_post(&ring->submitted);
		if (frames <= 0)
			return frames;
	}
}

static int run_threads(struct ring *ring, gpujob_error *err)
{
	pthread_t writer;
	int rc = -pthread_create(&writer, NULL, write_batches, ring);
	if (rc < 0)
		return fail(err, rc, "cannot start the writing thread: %s", strerror(-rc));
	rc = read_batches(ring, err);
	pthread_join(writer, NULL);
	return ring->write_error.code ? fail(err, ring->write_error.code, "%s", ring->write_error.message)
				      : rc;
}

int pipeline_run(const struct pipeline *pipeline, gpujob *client, gpujob_queue *queue, gpujob_error *err)
{
	const struct frames_info *info = frames_info(pipeline->source);
	struct ring ring = { .pipeline = pipeline, .queue = queue };
	ring.raw_bytes = info->shape.rows * info->shape.columns * sizeof(uint16_t);
	ring.batch_frames = (int)MAX(1, MIN(BATCH_RAW_BYTES / ring.raw_bytes, info->count));
	ring.results_offset = roundup(ring.batch_frames * ring.raw_bytes, ALIGNMENT);
	ring.batch_size =
		ring.results_offset + roundup(ring.batch_frames * pipeline->result_bytes, ALIGNMENT);

	uint64_t batches = MIN(BATCHES, howmany(info->count, ring.batch_frames));
	int rc = gpujob_region_new(client, batches * ring.batch_size, &ring.region, err);
	if (rc < 0)
		return rc;
	sem_init(&ring.vacant, 0, BATCHES);
	sem_init(&ring.submitted, 0, 0);
	rc = run_threads(&ring, err);
	sem_destroy(&ring.vacant);
	sem_destroy(&ring.submitted);
	gpujob_memory_free(ring.region);
	return rc;
}
