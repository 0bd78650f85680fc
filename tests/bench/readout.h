/* A client that reads out one simulated JUNGFRAU module, and converts it with its own constants. */
#pragma once

#include "kernels/kernel.h"
#include "tests/bench/calibration.h"
#include "tests/bench/feed.h"

/* Slot i holds scene i % SCENES. That divides no ring, so a frame in the wrong slot shows. */
enum { SCENES = 5 };

#define READOUT_KERNEL "jungfrau.convert_i16"

struct readout {
	uint64_t rows;
	uint32_t slots, frames_per_job;
	struct feed feed; /* the caller sets the window, and may then replace `submit` */

	uint64_t pixels, frame_size; /* raw and converted frames have the same size */
	gpujob *client;
	gpujob_memory *raw, *out, *table;
	const gpujob_kernel *kernel;
	char *scenes, *photons; /* [SCENES] frames each: raw, and what they must become */
};

/* Connects, and fills the slots. Call readout_close() whether or not it succeeds. */
int readout_open(struct readout *readout, const char *socket, uint64_t seed, gpujob_error *err);
void readout_close(struct readout *readout);

/* Where the first frame of job `number` lies in `raw` and in `out`. */
uint64_t readout_offset(const struct readout *readout, uint64_t number);

/* Feeds the daemon. The context is a struct readout. */
work readout_run;

/* Has `run` convert every slot, and compares the output with the true photon counts. */
int readout_check(const struct readout *readout, work *run, void *context, const char *who,
		  gpujob_error *err);

/* For baselines: a copy of the table in a new region, and a call of READOUT_KERNEL. */
int readout_fetch_table(const struct readout *readout, gpujob_memory **region, gpujob_error *err);
struct kernel_call readout_call(const struct readout *readout, void *table, void *raw, void *out,
				uint64_t frames);
