/* A detector's constants: from the user's files to the table that the conversion kernels read. */
#pragma once

#include "client/formats/frames.h"

enum { GAIN_STAGES = 3 };

struct calibration_files {
	const char *pedestal[GAIN_STAGES]; /* one file for all stages and then NULL, or one for each */
	const char *gain;
	const char *mask; /* may be NULL */
	bool hg0;
};

struct calibration {
	uint64_t pixels;
	float *pedestal; /* [GAIN_STAGES][pixels] */
	double *gain;    /* [GAIN_STAGES][pixels] */
	struct array mask;
};

/* Call calibration_free() whatever the result. */
int calibration_load(struct calibration *calibration, const struct calibration_files *files,
		     struct frame_shape shape, gpujob_error *err);

/* Makes the table on the connection's device, through the idle `queue`. An energy of 0 gives keV. */
int calibration_prepare(const struct calibration *calibration, double photon_energy, gpujob *client,
			gpujob_queue *queue, gpujob_memory **table, gpujob_error *err);

void calibration_free(struct calibration *calibration); /* all zeros is fine */
