/* Jobs over ZeroMQ. The supervisor is the ring's client on the sender's behalf: it decodes JSON into
 * slots, and reaps a slot only when ZeroMQ has taken its completion. */
#pragma once

#include "daemon/supervisor/objects.h"

struct relay *relay_new(struct object *queue, const struct peer *peer);
void relay_free(struct relay *relay); /* NULL is fine */

/* At exit: sends the last completions, waiting a moment for peers that are slow to read. */
void relays_flush(void);
