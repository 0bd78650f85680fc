/* A JUNGFRAU calibration, and its way to the daemon. */
#pragma once

#include "client/support/simulator.h"
#include "tests/bench/bench.h"

enum { GAIN_STAGES = 3, TABLE_BYTES_PER_PIXEL = 24 };

struct calibration {
	uint64_t pixels;
	float *pedestal; /* [3][pixels] */
	double *gain;    /* [3][pixels] */
	uint8_t *mask;   /* [pixels] */
	double photon_energy;
};

/* Borrows the simulator's arrays. */
struct calibration calibration_of(const struct simulator *simulator);

/* Makes the buffer that conversion jobs read. It needs only 1 MiB of shared memory for that. */
int calibration_prepare(const struct calibration *calibration, gpujob *client, gpujob_memory **table,
			gpujob_error *err);
