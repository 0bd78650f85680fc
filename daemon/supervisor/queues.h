/* Queues, as the supervisor makes them: a ring, a doorbell and an entry in the ledger. */
#pragma once

#include "daemon/supervisor/objects.h"

static inline struct ledger_queue *queue_ledger(const struct object *queue)
{
	return &supervisor.ledger->queues[queue->spec.ledger_entry];
}

/* Adds what the queue has done so far. */
void queue_add_totals(const struct object *queue, struct job_totals *totals);

/* The ring and doorbell of a queue or a subscription, for spec.depth jobs. */
int ring_create(struct object *object, struct error *err);
void ring_hand_over(struct object *object); /* the client has its end of the doorbell now */
void ring_lose(struct object *object, const struct error *why);
void ring_destroy(struct object *object);
