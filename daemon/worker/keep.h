/* Constant and durable buffers, which a new worker restores from their mirrors (daemon/mirror.h).
 *
 * Jobs that write one are committed only once the mirror has what they wrote. A queue gathers such jobs
 * into a batch, waits for them, saves each buffer with one copy, and commits them all. Meanwhile no other
 * queue writes that buffer, so a mirror never holds the work of a job that will run again. */
#pragma once

#include "daemon/worker/queue.h"

/* For the chore thread. Opening allocates the buffer too, with the contents that were last committed. */
int keep_open(struct object *buffer, struct error *err);
void keep_close(struct object *buffer);

bool keep_is_taken(const struct object *buffer, const struct queue *queue); /* by another queue's batch */

/* Job `number` changes `range` of the buffer, or its poison. */
void keep_note_write(struct object *buffer, struct queue *queue, uint64_t number, struct range range);

/* Whether the queue must save before it takes another job. */
bool keep_batch_is_full(const struct queue *queue);

/* For a queue with nothing in flight. Plans the next copy to a mirror, or returns false if all are done. */
bool keep_plan_save(struct queue *queue);

/* Just before and just after the counter is raised to `count`. */
void keep_before_commit(struct queue *queue, uint64_t count);
void keep_after_commit(struct queue *queue);
