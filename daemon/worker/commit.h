/* Verdicts are written in order, and then committed by a counter in the ledger, which outlives the worker
 * and which clients cannot write. Only then does the client see them. */
#pragma once

#include "daemon/worker/queue.h"

/* The verdict of job `number`. `error` is NULL for success. */
void commit_judge(struct queue *queue, uint64_t number, uint64_t now, const struct error *error);
void commit_count_bytes(struct queue *queue, uint64_t bytes, uint64_t now);

/* Completes the jobs below `count`, but none that wrote a buffer which is yet to be saved. Ends a closed
 * queue that has no more. */
void commit(struct queue *queue, uint64_t count, uint64_t now);

/* The queue's buffers are saved: completes all that it has taken. */
void commit_batch(struct queue *queue, uint64_t now);
