/* Calls that may block are handed to a thread of their own, in order, so that the supervisor never waits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { ERRAND_MAX_SIZE = 512 };

struct errand {
	const char *name;
	void (*run)(const void *data);
	int pipe[2];
};

/* After signals are blocked, as the thread inherits the mask. */
void errand_start(struct errand *errand);

/* Returns false if the thread is too far behind. */
bool errand_send(struct errand *errand, const void *data, size_t size);
