/* Published queues and their subscriptions. A subscriber has its own ring and mapping of the region, so it
 * can read on after the producer has gone. For a writer that has yet to come, the daemon keeps a
 * subscription that is made at once. */
#pragma once

#include "daemon/supervisor/objects.h"

/* The queue is being freed; it need not be published. */
void publication_end(struct object *queue);

/* At shutdown, so that no queue waits for a writer that cannot come any more. */
void publications_drop_unclaimed(void);

json_t *publications_to_json(void);
