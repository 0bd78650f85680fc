/* Lets any number of threads wait for a ring's `completed` with its one doorbell: one of them sleeps on the
 * bell, and the others on it. */
#pragma once

#include <pthread.h>

#include "proto/ring.h"

struct waiter {
	struct ring *ring;
	int bell;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool listening, hung_up;
	_Atomic bool polled; /* the caller has the doorbell's descriptor */
};

void waiter_init(struct waiter *waiter, struct ring *ring, int bell);

/* 0 once `count` jobs are complete, -ETIMEDOUT at the deadline, or -ECONNRESET if they never will be.
 * With `reaping`, a timeout leaves a polled bell silent and set to ring at the next completion. */
int waiter_await(struct waiter *waiter, uint64_t count, uint64_t deadline, bool reaping);

/* Leaves the bell as it is. */
bool waiter_hung_up(const struct waiter *waiter);

static inline uint64_t deadline_after(int timeout_ms)
{
	if (timeout_ms <= 0)
		return timeout_ms == 0 ? 0 : NEVER;
	return clock_now() + (uint64_t)timeout_ms * MILLISECOND;
}

/* The reverse, so that a wait which signals interrupt still ends in time. */
static inline int timeout_until(uint64_t deadline)
{
	if (deadline == NEVER)
		return -1;
	uint64_t now = clock_now();
	return now < deadline ? (int)((deadline - now + MILLISECOND - 1) / MILLISECOND) : 0;
}
