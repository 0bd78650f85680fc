/* Submitting and reaping. One thread can do each without holding up the other. */
#include "client/lib/queue.h"

#include "client/lib/tasks.h"
#include "proto/minmax.h"

/* How often a submitter that waits for another thread to reap looks whether the daemon is still there. */
#define LIVENESS_INTERVAL (200 * MILLISECOND)

static int closed_error(gpujob_queue *queue, gpujob_error *err)
{
	struct error why = { -ECONNRESET, DAEMON_GONE };
	ring_closed(queue->ring, &why);
	return pass_on(err, why);
}

static int await_failure(gpujob_queue *queue, int rc, gpujob_error *err)
{
	if (rc == -ETIMEDOUT)
		return fail(err, rc, "the jobs did not finish within the timeout");
	/* So that submitting fails too, even if the daemon had no chance to say why. */
	ring_close(queue->ring, &(struct error){ -ECONNRESET, DAEMON_GONE });
	return closed_error(queue, err);
}

int queue_await(gpujob_queue *queue, uint64_t count, uint64_t deadline, gpujob_error *err)
{
	int rc = client_check(queue->client, err);
	if (rc < 0)
		return rc;
	rc = waiter_await(&queue->waiter, count, deadline, false);
	return rc < 0 ? await_failure(queue, rc, err) : 0;
}

/* ---- reaping ---- */

static uint64_t load(const _Atomic uint64_t *counter)
{
	return atomic_load_explicit(counter, memory_order_acquire);
}

/* Releases the slots to the submitter, and unlocks. */
static void finish_reaping(gpujob_queue *queue, uint64_t reaped)
{
	atomic_store_explicit(&queue->reaped, reaped, memory_order_release);
	if (queue->when_full == GPUJOB_FULL_BLOCKS)
		pthread_cond_broadcast(&queue->reaped_more);
	pthread_mutex_unlock(&queue->reap_lock);
}

static void read_error(const struct slot *slot, gpujob_error *error)
{
	error->code = slot->verdict.code;
	error->message[0] = '\0';
	if (error->code)
		snprintf(error->message, sizeof error->message, "%.*s", (int)sizeof slot->message - 1,
			 slot->message);
}

void slot_read(const struct slot *slot, gpujob_completion *done)
{
	done->tag = slot->job.tag;
	done->submitted_ns = slot->job.submitted_ns;
	done->started_ns = slot->verdict.started_ns;
	done->finished_ns = slot->verdict.finished_ns;
	done->device_ns = slot->verdict.device_ns;
	done->writer_left = slot->verdict.notices & NOTICE_WRITER_LEFT;
	for (unsigned i = 0; i < GPUJOB_MAX_RESULTS; i++)
		done->results[i] = i < slot->verdict.result_count ? slot->results[i] : 0;
	read_error(slot, &done->error);
}

static void read_completion(gpujob_queue *queue, uint64_t number, gpujob_completion *done)
{
	const struct slot *slot = ring_slot(queue->ring, queue->depth, number);
	slot_read(slot, done);
	if (slot->job.op == JOB_GATE && !done->error.code)
		tasks_verdict(queue->tasks, number, &done->error);
}

int gpujob_reap(gpujob_queue *queue, gpujob_completion *done, int max, int timeout_ms, gpujob_error *err)
{
	int rc = client_check(queue->client, err);
	if (rc < 0)
		return rc;
	if (max < 1)
		return fail(err, -EINVAL, "max: must be at least 1");

	uint64_t deadline = deadline_after(timeout_ms);
	uint64_t count = 0;
	while (count == 0) { /* another thread may have been quicker */
		rc = waiter_await(&queue->waiter, load(&queue->reaped) + 1, deadline, true);
		if (rc < 0)
			return rc == -ETIMEDOUT ? 0 : await_failure(queue, rc, err);

		pthread_mutex_lock(&queue->reap_lock);
		uint64_t first = load(&queue->reaped);
		count = MIN(load(&queue->ring->completed) - first, (uint64_t)max);
		/* The submitter's writes are ordered before our reads by way of the worker, but C's memory
		 * model, and so ThreadSanitizer, ends at the process. This load pairs with queue_submit(). */
		(void)load(&queue->submitted);
		for (uint64_t i = 0; i < count; i++)
			slot_claim(ring_slot(queue->ring, queue->depth, first + i));
		for (uint64_t i = 0; i < count; i++)
			read_completion(queue, first + i, &done[i]);
		finish_reaping(queue, first + count);
	}
	return (int)count;
}

/* Reaps the completed jobs below `count` on the caller's behalf. */
static void reap_unseen(gpujob_queue *queue, uint64_t count)
{
	pthread_mutex_lock(&queue->reap_lock);
	uint64_t number = load(&queue->reaped);
	for (; number < count; number++) {
		gpujob_completion done;
		read_completion(queue, number, &done);
		if (done.error.code && !queue->first_failure.code)
			queue->first_failure = done.error;
	}
	finish_reaping(queue, number);
}

int gpujob_queue_wait(gpujob_queue *queue, int timeout_ms, gpujob_error *err)
{
	uint64_t count = load(&queue->submitted);
	int rc = queue_await(queue, count, deadline_after(timeout_ms), err);
	if (rc < 0)
		return rc;
	reap_unseen(queue, count);
	pthread_mutex_lock(&queue->reap_lock);
	if (queue->first_failure.code)
		rc = pass_on(err, queue->first_failure);
	queue->first_failure.code = 0;
	pthread_mutex_unlock(&queue->reap_lock);
	return rc;
}

bool gpujob_queue_is_empty(const gpujob_queue *queue)
{
	return queue_reached(queue, load(&queue->submitted));
}

int gpujob_queue_fd(gpujob_queue *queue)
{
	queue->waiter.polled = true;
	return queue->waiter.bell;
}

/* ---- submitting ---- */

static int await_reaper(gpujob_queue *queue, uint64_t count, gpujob_error *err)
{
	struct timespec until = clock_timespec(clock_now() + LIVENESS_INTERVAL);
	pthread_mutex_lock(&queue->reap_lock);
	bool timed_out =
		load(&queue->reaped) < count &&
		pthread_cond_clockwait(&queue->reaped_more, &queue->reap_lock, CLOCK_MONOTONIC, &until) != 0;
	pthread_mutex_unlock(&queue->reap_lock);
	if (timed_out && waiter_hung_up(&queue->waiter))
		return await_failure(queue, -ECONNRESET, err);
	return 0;
}

/* Job `count - 1` holds the slot that is needed. */
static int make_room(gpujob_queue *queue, uint64_t count, gpujob_error *err)
{
	if (queue->when_full == GPUJOB_FULL_BLOCKS)
		return await_reaper(queue, count, err);
	if (queue->when_full == GPUJOB_FULL_FAILS) {
		atomic_fetch_add(&queue->ring->refused, 1);
		if (queue->pump && ring_disarm(&queue->ring->worker_asleep))
			bell_ring(queue->waiter.bell);
		return fail(err, -EAGAIN, "the queue is full: reap some of its %u jobs first", queue->depth);
	}
	int rc = queue_await(queue, count, NEVER, err);
	if (rc == 0)
		reap_unseen(queue, count);
	return rc;
}

int queue_reserve(gpujob_queue *queue, uint64_t tag, enum job_op op, struct job **job, gpujob_error *err)
{
	int rc = client_check(queue->client, err);
	while (rc == 0) {
		if (atomic_load_explicit(&queue->ring->closed, memory_order_relaxed))
			return closed_error(queue, err);
		pthread_mutex_lock(&queue->submit_lock);
		uint64_t number = load(&queue->submitted);
		if (number - load(&queue->reaped) < queue->depth) {
			*job = &ring_slot(queue->ring, queue->depth, number)->job;
			(*job)->tag = tag;
			(*job)->submitted_ns = clock_now();
			(*job)->op = (uint16_t)op;
			return 0;
		}
		pthread_mutex_unlock(&queue->submit_lock);
		rc = make_room(queue, number - queue->depth + 1, err);
	}
	return rc;
}

void queue_publish(gpujob_queue *queue)
{
	uint64_t count = load(&queue->submitted) + 1;
	atomic_store_explicit(&queue->submitted, count, memory_order_release);
	ring_advance(&queue->ring->submitted, count, &queue->ring->worker_asleep, queue->waiter.bell);
}

int queue_unlock(gpujob_queue *queue, gpujob_error *err)
{
	/* While we hold the lock, nobody can reuse the slot. */
	uint64_t count = load(&queue->submitted);
	int rc = queue->blocking ? queue_await(queue, count, NEVER, err) : 0;
	if (rc == 0 && queue->blocking) {
		gpujob_completion done;
		read_completion(queue, count - 1, &done);
		rc = done.error.code ? pass_on(err, done.error) : 0;
	}
	pthread_mutex_unlock(&queue->submit_lock);
	return rc;
}
