/* Queues, as the supervisor makes them: a ring, a doorbell and an entry in the ledger. */
#pragma once

#include "daemon/supervisor/objects.h"

struct queue_request {
	uint32_t device;
	uint64_t depth;
	bool relayed; /* its jobs come as JSON */
	bool timed;
};

/* On success this answers `requester` itself. */
int queue_create(struct client *client, const struct queue_request *request,
		 const struct return_address *requester, struct error *err);

static inline struct ledger_queue *queue_ledger(const struct object *queue)
{
	return &supervisor.ledger->queues[queue->spec.ledger_entry];
}

/* Adds what the queue has done so far. */
void queue_add_totals(const struct object *queue, struct job_totals *totals);
