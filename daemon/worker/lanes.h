/* Tasks in flight. Those of one queue overlap unless they use the same bytes, and retire in order. */
#pragma once

#include "daemon/worker/queue.h"

void lanes_init(void);
bool lanes_busy(void);

/* Whether a task could start now, and whether this queue's next one could. */
bool lanes_have_room(void);
bool lanes_would_take(const struct queue *queue, uint64_t now);

/* Starts the next piece, of at most `max_bytes`, of the queue's admitted plan. */
void lanes_launch(struct queue *queue, uint64_t max_bytes, uint64_t now);

/* Retires and commits what the device has finished. Returns whether there was any. */
bool lanes_collect(void);

/* The same, for tasks that the device holds back in the hope of more. */
bool lanes_proceed(void);

/* The count of the queue's jobs that are wholly done. */
uint64_t lanes_finished_count(const struct queue *queue);
