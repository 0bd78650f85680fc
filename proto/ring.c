#include "proto/ring.h"

#include <string.h>
#include <sys/socket.h>

void bell_ring(int bell)
{
	/* A full socket is ringing already, and a dead peer is noticed by whoever waits for it. */
	send(bell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool bell_drain(int bell)
{
	char rings[256];
	ssize_t got = recv(bell, rings, sizeof rings, MSG_DONTWAIT);
	return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

void ring_close(struct ring *ring, const struct error *why)
{
	if (atomic_load_explicit(&ring->closed, memory_order_relaxed))
		return;
	memcpy(ring->reason, why->message, sizeof ring->reason);
	atomic_store_explicit(&ring->closed, why->code, memory_order_release);
}

int ring_closed(struct ring *ring, struct error *why)
{
	int code = atomic_load_explicit(&ring->closed, memory_order_acquire);
	if (code == 0)
		return 0;
	return fail(why, code < 0 ? code : -EPROTO, "%.*s", (int)sizeof ring->reason - 1, ring->reason);
}
