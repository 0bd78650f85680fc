/* The client's side of a ring. A ZeroMQ queue has a private ring too, which its pump serves. */
#pragma once

#include "client/lib/client.h"
#include "client/lib/waiter.h"

struct gpujob_queue {
	LIST_ENTRY(gpujob_queue) link;
	gpujob *client;
	uint64_t handle;
	uint32_t depth;
	enum gpujob_when_full when_full;
	struct ring *ring;
	struct pump *pump;
	struct waiter waiter;
	_Atomic bool polled; /* the caller has the doorbell's descriptor */

	alignas(64) pthread_mutex_t submit_lock;
	_Atomic uint64_t submitted;

	alignas(64) pthread_mutex_t reap_lock;
	pthread_cond_t reaped_more;
	_Atomic uint64_t reaped;
	gpujob_error first_failure; /* among the jobs that the caller did not see */
};

/* Takes the next slot, to be filled in and then given to queue_submit(). The queue is locked between. */
int queue_reserve(gpujob_queue *queue, uint64_t tag, enum job_op op, struct job **job, gpujob_error *err);
int queue_submit(gpujob_queue *queue, gpujob_error *err);

/* Waits until `count` jobs are complete. */
int queue_await(gpujob_queue *queue, uint64_t count, uint64_t deadline, gpujob_error *err);

/* Returns once the daemon has every job submitted so far to any queue of the client. */
void queues_flush(gpujob *client);

/* Frees this process's side only. */
void queue_discard(gpujob_queue *queue);
