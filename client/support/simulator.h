/* A simulated JUNGFRAU detector whose true photon counts are known.
 *
 * Its pedestals, gains and noise are like a real module's, but the noise is bounded, so converting a frame
 * with these constants gives back the truth exactly. A frame depends only on the options and its index. */
#pragma once

#include "gpujob.h"

enum { SIMULATOR_MIN_KEV = 1, SIMULATOR_MAX_KEV = 80 };

struct simulator_options {
	uint64_t rows, columns, seed;
	double photon_energy; /* keV */
	double switched;      /* the share of each frame's pixels that are in G1 or G2, from 0 to 1 */
	bool scattered;       /* those lie one by one, not in spots: the worst case for vector code */
	uint64_t flux;        /* if not 0, a frame has only this many photons, which share their charge */
};

#define SIMULATOR_DEFAULTS           \
	((struct simulator_options){ \
		.rows = 512, .columns = 1024, .seed = 1, .photon_energy = 12.4, .switched = 0.001 })

struct simulator {
	struct simulator_options options;
	uint64_t pixels;
	float *pedestal;   /* [3][pixels], ADU */
	double *gain;      /* [3][pixels], ADU/keV */
	uint8_t *mask;     /* [pixels]; 1 is masked */
	float *photon_adu; /* [pixels]: one photon in G0 */
};

int simulator_init(struct simulator *simulator, struct simulator_options options, gpujob_error *err);

/* Writes frame `index` to `raw`, and its true counts to `photons` unless that is NULL. There, as in a
 * conversion with marks, a masked pixel is INT16_MIN and a saturated one INT16_MAX. Safe from any thread. */
void simulator_frame(const struct simulator *simulator, uint64_t index, uint16_t *raw, int16_t *photons);

/* A dark frame in gain stage 0, 1 or 2, in which the masked pixels are dead. */
void simulator_dark(const struct simulator *simulator, uint64_t index, unsigned stage, uint16_t *raw);

void simulator_free(struct simulator *simulator); /* all zeros is fine */
