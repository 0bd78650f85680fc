/* A worker serves one device. It reads the rings itself, so the supervisor is not on the fast path. */
#pragma once

#include "daemon/control.h"
#include "daemon/ledger.h"

/* Set at start-up and constant from then on. */
extern struct worker {
	const struct backend *backend;
	struct device_info info;
	uint32_t device, instance;
	struct ledger *ledger;
	int epoll;
	int nudge; /* an eventfd that all workers watch for edges: some queue that is waited for has moved */
} worker;

/* Adds a descriptor to the loop. `key` is a queue's handle, or one of the loop's own small numbers. */
void worker_watch(int fd, uint32_t events, uint64_t key);
void worker_unwatch(int fd);

void worker_answer(const struct control *answer);

/* The device is lost to this process: tells the supervisor why, and exits. */
_Noreturn void worker_fail(const struct error *why);

int worker_main(void);
