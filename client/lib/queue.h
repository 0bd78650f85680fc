/* The client's side of a ring. A ZeroMQ queue has a private ring too, which its pump serves. */
#pragma once

#include "client/lib/client.h"
#include "client/lib/waiter.h"

struct gpujob_queue { /* NOLINT(clang-analyzer-optin.performance.Padding): a cache line for each side */
	LIST_ENTRY(gpujob_queue) link;
	gpujob *client;
	uint64_t handle;
	int device;
	uint32_t depth;
	enum gpujob_when_full when_full;
	enum gpujob_transport transport;
	bool blocking;
	bool hidden;                /* the library's own */
	_Atomic uint64_t published; /* the handle of the region that its subscribers read, or 0 */
	struct ring *ring;
	struct pump *pump;
	struct waiter waiter;

	/* Events keep the ring mapped after the queue is freed. */
	_Atomic unsigned references;
	/* Held for reading while a wait that names this queue is submitted, so that it is not freed first. */
	pthread_rwlock_t naming;

	/* Made when they are first needed. */
	_Atomic(struct tasks *) tasks;
	_Atomic(gpujob_queue *) deferred;
	struct ferry *ferry;

	alignas(64) pthread_mutex_t submit_lock;
	_Atomic uint64_t submitted;

	alignas(64) pthread_mutex_t reap_lock;
	pthread_cond_t reaped_more;
	_Atomic uint64_t reaped;
	gpujob_error first_failure; /* among the jobs that the caller did not see */
};

/* Locks the queue and takes its next slot, for the caller to fill in. */
int queue_reserve(gpujob_queue *queue, uint64_t tag, enum job_op op, struct job **job, gpujob_error *err);
void queue_publish(gpujob_queue *queue);
/* On a blocking queue, first waits for the job and returns its verdict. */
int queue_unlock(gpujob_queue *queue, gpujob_error *err);

static inline int queue_submit(gpujob_queue *queue, gpujob_error *err)
{
	queue_publish(queue);
	return queue_unlock(queue, err);
}

/* The jobs that the worker can see, and so wait for. Another thread may be a step ahead in `submitted`. */
static inline uint64_t queue_count(const gpujob_queue *queue)
{
	return atomic_load_explicit(&queue->ring->submitted, memory_order_acquire);
}

static inline bool queue_reached(const gpujob_queue *queue, uint64_t count)
{
	return atomic_load_explicit(&queue->ring->completed, memory_order_acquire) >= count;
}

/* Waits until `count` jobs are complete. */
int queue_await(gpujob_queue *queue, uint64_t count, uint64_t deadline, gpujob_error *err);

/* The same, as a job of `queue`. `target` may be NULL. */
int queue_submit_wait(gpujob_queue *queue, uint64_t tag, gpujob_queue *target, uint64_t count,
		      gpujob_error *err);

void slot_read(const struct slot *slot, gpujob_completion *done);

/* A queue for the library's own jobs, which reaps them itself. */
int queue_new_hidden(gpujob *client, int device, uint32_t depth, gpujob_queue **out, gpujob_error *err);

/* Both accept NULL. */
gpujob_queue *queue_ref(gpujob_queue *queue);
void queue_unref(gpujob_queue *queue);

/* Returns once the daemon has every job submitted so far to any queue of the client. */
void queues_flush(gpujob *client);
