/* Producers that are given frames at a steady rate, and a writer that reads every converted frame. */
#pragma once

#include <stdatomic.h>

#include "tests/bench/readout.h"

enum { PRODUCERS = 8, PRODUCER_SLOTS = 32 };

/* One attempt at a rate. All who take part see it. */
struct trial {
	double start, seconds, rate_hz;
	atomic_bool refused;
	atomic_uint producers_left;
	_Atomic uint64_t produced, written;
};

/* How a producer hands over its frames, whose numbers go on from one trial to the next. */
struct producer {
	struct readout readout;
	uint64_t submitted, converted;
	uint64_t *sums;                                              /* [SCENES], for the writer */
	int (*submit)(struct producer *producer, gpujob_error *err); /* frame number `submitted` */
	int (*collect)(struct producer *producer,
		       gpujob_error *err); /* updates `converted`, without waiting */
};

/* Opens the readout of producer number `index`, and fills in its sums. */
int producer_open(struct producer *producer, const struct bench *bench, unsigned index, gpujob_error *err);

/* Copies each frame to its slot when it is due, as a receiver would, until the trial is over. */
int producer_run(struct producer *producer, struct trial *trial, gpujob_error *err);

/* The writer's part: reads a converted frame once, and fails if it is not the right one. */
int trial_write(struct trial *trial, const uint64_t *sums, uint64_t number, const void *frame, uint64_t size,
		gpujob_error *err);

static inline bool trial_is_over(const struct trial *trial)
{
	return trial->producers_left == 0 && trial->written == trial->produced;
}

/* Finds the highest rate for each producer at which `attempt` has no frame refused for bench->seconds. */
typedef int trial_attempt(void *context, struct trial *trial, gpujob_error *err);
int highest_rate(const struct bench *bench, trial_attempt *attempt, void *context, struct trial *trial,
		 gpujob_error *err);

/* The baseline, in producers_threads.c. Leaves the trial that succeeded in *trial. */
int highest_rate_in_threads(const struct bench *bench, struct trial *trial, gpujob_error *err);
