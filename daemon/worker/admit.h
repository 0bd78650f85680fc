/* The rules by which a new worker can run unfinished jobs again and get the same results. They decide when
 * a valid job may start, and when it must fail because what it needs is lost. */
#pragma once

#include "daemon/worker/queue.h"

enum { ADMIT_WAIT, ADMIT_GO };

/* Whether job `number`, planned as `plan`, may start. Starts nothing, and may return a failure. */
int admit(struct queue *queue, uint64_t number, const struct plan *plan, struct error *err);

/* It will start: what it writes is no longer poisoned, and must be saved and published. */
void admit_accept(struct queue *queue, uint64_t number, const struct plan *plan);

/* The queue's plan is starting: the region bytes that it reads must survive until it is committed. */
void admit_protect_inputs(struct queue *queue);

/* It has failed: poisons what it was to write. */
void admit_reject(struct queue *queue, uint64_t number);

/* It was running when the last worker faulted, or closely follows such a job that was lost: it runs alone. */
static inline bool is_suspect(const struct queue *queue, uint64_t number)
{
	return number < queue->suspects;
}
