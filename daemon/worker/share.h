/* Fair shares of the device. Each client has a clock that runs while the device works for it, and the one
 * that is furthest behind goes next. Among a client's queues it is the same. Priority slows the clocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct queue;

void share_join(struct queue *queue);
void share_leave(struct queue *queue);

/* The queue has a new job. Time that it left unused is not saved up. */
void share_demand(struct queue *queue, uint64_t now);

bool share_goes_before(const struct queue *a, const struct queue *b);
void share_start(struct queue *queue);
void share_charge(struct queue *queue, uint64_t ns);

/* Whether another client has lately wanted less than its share. Its next job must not wait behind a long
 * task, so this queue's are kept brief. */
bool share_must_be_brief(const struct queue *queue, uint64_t now);

/* Whether two other clients have a task ready too. With so many behind, what helps them is speed. */
bool share_is_crowded(const struct queue *queue);

/* For a client that wants less than its share, even before any other is there to hold it up. */
void share_note_light(const struct queue *queue, uint64_t now);
