/* Jobs over ZeroMQ. The supervisor is the ring's client on the sender's behalf: it decodes JSON into
 * slots, and reaps a slot only when ZeroMQ has taken its completion. */
#pragma once

#include "daemon/supervisor/objects.h"

struct relay *relay_new(struct object *queue, const struct peer *peer);
void relay_free(struct relay *relay); /* NULL is fine */

/* Sends the completions that there are, and that no more will come. -EAGAIN if the peer is not reading. */
int relay_hang_up(struct relay *relay);

/* At exit: sends the last completions, waiting a moment for peers that are slow to read. */
void relays_flush(void);
