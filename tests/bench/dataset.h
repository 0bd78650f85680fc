/* The raw frames of the JUNGFRAU cases, simulated or from the user's files, with their calibration. */
#pragma once

#include "tests/bench/calibration.h"

enum { LARGEST_JOB = 32 }; /* frames */

/* What simulated frames show. */
enum scene { SCENE_DIFFRACTION, SCENE_DARK, SCENE_SINGLE_PHOTONS };

struct dataset {
	enum scene scene;   /* set by the caller */
	gpujob_memory *raw; /* 256 MiB or more, so that no cache holds it; it belongs to the connection */
	uint64_t frames;    /* a multiple of LARGEST_JOB, and at least two such jobs */
	uint64_t columns;
	struct calibration calibration;

	struct simulator simulator; /* either this or the arrays below own the calibration */
	struct array pedestal, gain, mask;
};

/* Call dataset_free() whether or not it succeeds. */
int dataset_make(struct dataset *dataset, const struct bench *bench, gpujob_error *err);
void dataset_free(struct dataset *dataset);
