/* Jobs over ZeroMQ. The supervisor is the ring's client on the sender's behalf: it decodes JSON into
 * slots, and reaps a slot only when ZeroMQ has taken its completion. */
#pragma once

#include "daemon/supervisor/objects.h"

struct relay *relay_new(struct object *queue, const struct peer *peer);
void relay_free(struct relay *relay); /* NULL is fine */

/* Takes all of the jobs or none. *submitted is then the queue's count of jobs. */
int relay_submit(struct relay *relay, const struct peer *peer, json_t *jobs, uint64_t *submitted,
		 struct error *err);

/* Opens the gates among the first `count` jobs. */
void relay_open(struct relay *relay, uint64_t count);

/* At exit: sends the last completions, waiting a moment for peers that are slow to read. */
void relays_flush(void);
