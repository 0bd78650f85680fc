/* Child processes that do the same work at the same time, on the parent's order. */
#pragma once

#include "tests/bench/measure.h"

enum { CREW_MAX = 64 };

struct crew {
	/* These run in each child, on its own copy of *context. What `open` makes ends with the process. */
	int (*open)(void *context, unsigned member, gpujob_error *err);
	work *run;
	void *context;

	void *shared;
	size_t shared_size;
	unsigned size;
	struct member {
		pid_t pid;
		int socket;
	} members[CREW_MAX];
};

/* Makes crew->shared: zeroed memory that the parent and its later children all see, until crew_stop(). */
int crew_share(struct crew *crew, size_t size, gpujob_error *err);

/* Returns once every member has opened. Call crew_stop() whether or not it succeeds. */
int crew_start(struct crew *crew, unsigned size, gpujob_error *err);
void crew_stop(struct crew *crew);

/* Has every member run all `count` pieces, and waits for them. The context is a struct crew. */
work crew_run;

/* The two halves of crew_run(), for a parent with something to do meanwhile. */
int crew_order(const struct crew *crew, uint64_t first, uint64_t count, gpujob_error *err);
int crew_wait(const struct crew *crew, gpujob_error *err);
