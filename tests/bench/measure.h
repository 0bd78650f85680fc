/* Clocks, percentiles, and the interleaved timing that keeps a comparison fair on a noisy machine. */
#pragma once

#include "tests/bench/bench.h"

enum { ROUNDS = 7 };

/* Does the pieces of work numbered from `first`, and returns when all `count` are finished. */
typedef int work(void *context, uint64_t first, uint64_t count, gpujob_error *err);

struct runner {
	work *run;
	void *context;
	double rate; /* set by race(): pieces per second, in the median round */

	uint64_t count; /* of the next turn */
	double rates[ROUNDS];
};

/* Lets the runners take turns for `seconds` in all. The numbers go on from one turn to the next, so runners
 * that cycle through the same data do not find it in the cache. A turn has `least` pieces or more. */
int race(struct runner *runners, size_t count, uint64_t least, double seconds, gpujob_error *err);

double now_seconds(void);
void sleep_until(double seconds);

/* The processor time that all threads of a process have used; NAN if it cannot be seen from here. */
double cpu_seconds(pid_t process);

/* Sorts the values and returns the one that `fraction` of them lie below. */
double percentile(double *values, size_t count, double fraction);
