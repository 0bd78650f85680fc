/* What a set of options means for frames of a given shape. */
#pragma once

#include "client/jungfrau/jungfrau.h"

enum { EXPANDED_ROWS = 514, EXPANDED_COLUMNS = 1030 };

struct plan {
	struct jungfrau_options options; /* with the defaults filled in */
	bool lists;                      /* the results are lists, not images */
	enum element type;
	struct frame_shape shape; /* of an image; for lists, of a frame */
	uint64_t row_bytes;       /* of a list */

	enum route {
		ROUTE_PLAIN,    /* the kernel's output is the image */
		ROUTE_EXPAND,   /* it expands the modules, and this process places them */
		ROUTE_ASSEMBLE, /* it gives values, which a second kernel expands, places and turns */
	} route;
};

int plan_make(const struct jungfrau_options *options, const struct frames_info *frames, struct plan *out,
	      gpujob_error *err);

static inline uint64_t plan_image_bytes(const struct plan *plan)
{
	return plan->shape.rows * plan->shape.columns * elements[plan->type].size;
}

struct layout plan_layout(const struct plan *plan, const struct frames_info *frames);
