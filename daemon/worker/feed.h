/* The worker's side of publishing: keeps each subscriber's ring in step with the queue, and holds a job
 * back while it would overwrite what a writer has not released.
 *
 * A subscriber can scribble on its ring. That misleads only itself, or holds the producer back, which a
 * writer may do anyway. */
#pragma once

#include "daemon/worker/queue.h"

void feed_attach(struct object *subscription);
void feed_detach(struct object *subscription);
bool feed_has_writer(const struct queue *queue);

/* Whether job `number` can go ahead. `task` is NULL if it writes nothing. */
bool feed_admits(struct queue *queue, uint64_t number, const struct task *task);
void feed_accept(struct queue *queue, uint64_t number, const struct task *task);

/* Before and after the jobs below `count` are committed. */
void feed_copy_verdicts(struct queue *queue, uint64_t count);
void feed_announce(struct queue *queue, uint64_t count);

/* Asks the writers to ring when they release something. */
void feed_arm(struct queue *queue);
void feed_rung(struct subscriber *subscriber);

/* The queue has ended. */
void feed_end(struct queue *queue);
