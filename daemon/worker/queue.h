/* The worker's side of a ring: its private counters, and sleeping and waking.
 *
 * committed <= taken <= submitted. Jobs below `taken` are wholly started or have their verdict already.
 * Only queues that are awake are looked at, so idle clients cost the others nothing. */
#pragma once

#include "daemon/ledger.h"
#include "daemon/worker/objects.h"
#include "daemon/worker/plan.h"
#include "proto/ring.h"

enum queue_state {
	QUEUE_PAUSED, /* taken over from an earlier worker, until what its jobs name is back */
	QUEUE_AWAKE,
	QUEUE_DROWSY,  /* has asked to be woken, and gets one more look */
	QUEUE_ASLEEP,  /* until a doorbell rings or one of its tasks finishes */
	QUEUE_WAITING, /* the same, or until the workers are nudged */
	QUEUE_ENDED,
};

/* What `plan` holds: the jobs from `taken` on, or, with no jobs, a copy of the worker's own. */
enum plan_stage { STAGE_NONE, STAGE_PLANNED, STAGE_ADMITTED };

enum { QUEUE_MAX_INPUTS = 96 };

/* Region bytes that are read by jobs below `count`. */
struct input {
	struct operand operand;
	uint64_t count;
};

struct queue {
	struct object *object;
	struct ring *ring;
	struct ledger_queue *ledger;
	struct ledger_window *window;
	uint32_t depth;
	int bell;

	uint64_t committed, taken, submitted;
	uint64_t next_look; /* at the client's counter */
	bool closed;        /* `submitted` is final */
	bool abandoned;     /* its client is gone, so no gate will open */
	uint16_t notices;   /* for the next verdict */

	enum queue_state state;
	uint64_t idle_since; /* 0 if the last look found work */
	TAILQ_ENTRY(queue) open_link, state_link;
	STAILQ_HEAD(, hold) holds;
	LIST_HEAD(, subscriber) subscribers;

	struct share *share;
	uint64_t clock;

	/* Counts of the jobs that an earlier worker had started, and of those that it had when it faulted. */
	uint64_t interrupted, suspects;

	SLIST_HEAD(, kept) unsaved; /* the buffers that the jobs from `unsaved_from` on have written */
	uint64_t unsaved_from;
	bool save_now;

	STAILQ_HEAD(, lane) flights;                  /* its tasks, oldest first */
	uint64_t results[JOB_MAX_RESULTS], device_ns; /* of the finished pieces of the oldest job */
	enum plan_stage stage;
	unsigned input_count;
	struct plan plan;
	struct input inputs[QUEUE_MAX_INPUTS]; /* of uncommitted jobs, oldest first */
};

TAILQ_HEAD(queue_list, queue);
extern struct queue_list open_queues, awake_queues;

static inline struct slot *queue_slot(const struct queue *queue, uint64_t number)
{
	return ring_slot(queue->ring, queue->depth, number);
}

struct queue *queue_open(struct object *object);
void queue_resume(struct queue *queue);

/* Reads the client's counter. One that is impossible closes the queue. */
void queue_refresh(struct queue *queue);

/* Its client has freed it or gone. Jobs that have not started are dropped, unless a writer wants them. */
void queue_abandon(struct queue *queue);
void queue_drop_jobs(struct queue *queue);

/* For a closed queue with nothing left to commit. */
void queue_end(struct queue *queue);

/* Keeps hold->object alive for the jobs submitted so far. Returns false if there are none. */
bool queue_hold(struct queue *queue, struct hold *hold);
void queue_drop_holds(struct queue *queue, uint64_t count);

/* The ledger entry of the queue that the plan waits for. */
struct ledger_queue *queue_awaited(const struct queue *queue);

/* After a ring_fence(): wakes the queues, of any worker, that wait for this one. */
void queue_nudge_watchers(struct queue *queue);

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
