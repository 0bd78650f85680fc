/* The worker's side of a ring: its private counters, committing verdicts, and sleeping and waking.
 *
 * committed <= taken <= submitted. Jobs below `taken` are wholly started or have their verdict already.
 * Only queues that are awake are looked at, so idle clients cost the others nothing. */
#pragma once

#include "daemon/ledger.h"
#include "daemon/worker/objects.h"
#include "daemon/worker/plan.h"
#include "proto/ring.h"

struct lane;

enum queue_state {
	QUEUE_AWAKE,
	QUEUE_DROWSY,  /* has asked to be woken, and gets one more look */
	QUEUE_ASLEEP,  /* until its doorbell rings or one of its tasks finishes */
	QUEUE_WAITING, /* the same, or until the workers are nudged */
	QUEUE_ENDED,
};

struct queue {
	struct object *object;
	struct ring *ring;
	struct ledger_queue *ledger;
	uint32_t depth;
	int bell;

	uint64_t committed, taken, submitted;
	bool closed; /* `submitted` is final */

	enum queue_state state;
	uint64_t idle_since; /* 0 if the last look found work */
	TAILQ_ENTRY(queue) open_link, state_link;
	STAILQ_HEAD(, hold) holds;
	STAILQ_HEAD(, lane) flights; /* its tasks, oldest first */
	struct ledger_window *window;

	bool planned; /* `plan` holds the jobs from `taken` on */
	struct plan plan;
	uint64_t results[JOB_MAX_RESULTS], device_ns; /* of the finished pieces of the oldest job */
};

TAILQ_HEAD(queue_list, queue);
extern struct queue_list open_queues, awake_queues;

static inline struct slot *queue_slot(const struct queue *queue, uint64_t number)
{
	return ring_slot(queue->ring, queue->depth, number);
}

struct queue *queue_open(struct object *object);

/* Reads the client's counter. One that is impossible closes the queue. */
void queue_refresh(struct queue *queue);

/* Closes the queue, and drops the jobs that have not started. */
void queue_drop_jobs(struct queue *queue);

/* Keeps hold->object alive for the jobs submitted so far. Returns false if there are none. */
bool queue_hold(struct queue *queue, struct hold *hold);

/* The verdict of job `number`, which the client sees once it is committed. `error` is NULL for success. */
void queue_judge(struct queue *queue, uint64_t number, uint64_t now, const struct error *error);
void queue_count_bytes(struct queue *queue, uint64_t bytes, uint64_t now);

/* Completes the jobs below `count`, and ends a closed queue that has no more. */
void queue_commit(struct queue *queue, uint64_t count, uint64_t now);

/* The ledger entry of the queue that the plan waits for. */
struct ledger_queue *queue_awaited(const struct queue *queue);

void queue_wake(struct queue *queue);

/* Notes a look that found nothing to do, and in time puts the queue to sleep. */
void queue_idle(struct queue *queue, uint64_t now);

/* Events from the loop. */
void queue_rung(uint64_t handle);
void queues_nudged(void);
void queues_stop(void); /* every queue finishes what is submitted, and takes no more */

static inline bool queues_any_awake(void)
{
	return !TAILQ_EMPTY(&awake_queues);
}

static inline bool queues_all_ended(void)
{
	return TAILQ_EMPTY(&open_queues);
}
