/* The shared options of a JUNGFRAU command, read and checked. */
#pragma once

#include "client/gpuctl/jungfrau/options.h"
#include "client/jungfrau/jungfrau.h"

struct request {
	struct frame_shape shape;
	struct window roi; /* zeros for everything */
	uint64_t first, frames;
	uint32_t threads;
	struct jungfrau_files files;
	struct jungfrau_dark_options dark_options;
	char *pedestal_list; /* a copy of "g0,g1,g2", which `files` points into */
};

/* These return 0 or the exit status. Call request_free() whatever the result. */
int request_read_calibrating(const struct call *call, struct request *request);
int request_read_processing(const struct call *call, struct request *request,
			    struct jungfrau_options *options);
void request_free(struct request *request);

/* As call_integer(), from 1 to `most`. */
int call_count(const struct call *call, int option, uint32_t most, uint32_t *value);
