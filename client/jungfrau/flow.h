/* Runs a source's frames through the daemon.
 *
 * Each thread owns a batch and takes it through four steps: read and submit, await, pack, deliver. The
 * threads pack at the same time, and take turns at the other steps, so all four overlap in frame order. */
#pragma once

#include "client/jungfrau/spread.h"

typedef int flow_step(void *context, struct batch *batch, gpujob_error *err);

struct flow {
	struct spread *spread;
	struct frames *source;
	/* A batch has whole groups of this many frames or, if they are larger than it, a piece of one. */
	uint64_t group;
	unsigned threads; /* unless `control` says otherwise */

	void *context;
	flow_step *submit;         /* counts its jobs in the batch */
	flow_step *pack, *deliver; /* may be NULL */
	void (*completed)(void *context, uint64_t part, const gpujob_completion *done); /* may be NULL */
	bool only_loads; /* packing and delivering are no work, so the caller's thread does everything */
	bool any_cells;  /* no pedestal is involved, so the frames may come from several storage cells */
};

/* Sets the frame counts and the time in `report`. Leaves the queues idle. */
int flow_run(const struct flow *flow, const struct jungfrau_control *control, struct jungfrau_report *report,
	     gpujob_error *err);
