#include "client/lib/waiter.h"

#include <poll.h>
#include <sched.h>

#include "proto/minmax.h"

void waiter_init(struct waiter *waiter, struct ring *ring, int bell)
{
	*waiter = (struct waiter){ .ring = ring, .bell = bell };
	pthread_mutex_init(&waiter->lock, NULL);
	pthread_cond_init(&waiter->changed, NULL);
}

static uint64_t completed(const struct waiter *waiter)
{
	return atomic_load_explicit(&waiter->ring->completed, memory_order_acquire);
}

static bool reached_soon(const struct waiter *waiter, uint64_t count, uint64_t deadline)
{
	for (uint64_t since = 0; completed(waiter) < count;) {
		uint64_t now = clock_now();
		since = since ? since : now;
		if (now >= since + RING_PATIENCE || now >= deadline)
			return false;
		if (now >= since + RING_SPIN)
			sched_yield();
	}
	return true;
}

/* Releases the lock and sleeps until this thread's count is reached, or another's. */
static void listen_for_bell(struct waiter *waiter, uint64_t seen, uint64_t count, uint64_t deadline,
			    bool leave_armed)
{
	waiter->listening = true;
	waiter->ring->wake_at = waiter->polled ? 0 : count;
	pthread_mutex_unlock(&waiter->lock);

	bool alive = bell_drain(waiter->bell);
	uint64_t now = clock_now();
	if (leave_armed || now < deadline)
		ring_arm(&waiter->ring->client_asleep);
	if (alive && now < deadline && completed(waiter) < MAX(waiter->ring->wake_at, seen + 1)) {
		struct timespec left = clock_timespec(deadline - now);
		ppoll(&(struct pollfd){ .fd = waiter->bell, .events = POLLIN }, 1,
		      deadline == NEVER ? NULL : &left, NULL);
	}

	pthread_mutex_lock(&waiter->lock);
	waiter->listening = false;
	waiter->hung_up = !alive;
	pthread_cond_broadcast(&waiter->changed);
}

static void follow_listener(struct waiter *waiter, uint64_t count, uint64_t deadline)
{
	struct timespec until = clock_timespec(deadline);
	waiter->ring->wake_at = MIN(waiter->ring->wake_at, count);
	ring_fence();
	if (completed(waiter) < count)
		pthread_cond_clockwait(&waiter->changed, &waiter->lock, CLOCK_MONOTONIC, &until);
}

int waiter_await(struct waiter *waiter, uint64_t count, uint64_t deadline, bool reaping)
{
	if (reached_soon(waiter, count, deadline))
		return 0;

	pthread_mutex_lock(&waiter->lock);
	uint64_t seen;
	for (bool last_look = false; (seen = completed(waiter)) < count && !waiter->hung_up && !last_look;) {
		last_look = clock_now() >= deadline;
		if (waiter->listening)
			follow_listener(waiter, count, deadline);
		else
			listen_for_bell(waiter, seen, count, deadline, reaping && waiter->polled);
	}
	int failure = waiter->hung_up ? -ECONNRESET : -ETIMEDOUT;
	pthread_mutex_unlock(&waiter->lock);
	return seen >= count ? 0 : failure;
}

bool waiter_hung_up(const struct waiter *waiter)
{
	return poll(&(struct pollfd){ .fd = waiter->bell }, 1, 0) > 0;
}
