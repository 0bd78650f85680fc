/* A frame cut into parts, each with a queue on a device, and the shared memory that carries its batches. */
#pragma once

#include "client/jungfrau/jungfrau.h"

struct cut {
	bool bands;       /* of rows, as large as the modules would be; otherwise whole modules, stacked */
	uint64_t modules; /* the most in a part; 0 for one part on each device */
	struct jungfrau_device device;
};

struct part {
	gpujob_queue *queue;
	const struct window *tiles; /* in the detector; the part's pixels are theirs, one after another */
	uint64_t tile_count, first_tile, pixels;

	gpujob_memory *table, *track, *rms, *sums[2];
	uint64_t image_bytes; /* of its piece of an image, as the first kernel leaves it */
	/* Where these lie in a batch's memory, each for all its frames. A stage map needs no values. */
	uint64_t raw, out, statistics, counts, unwanted;
};

struct batch {
	gpujob_memory *region;
	char *data;
	struct frame_tag *tags;

	uint64_t index;       /* in the run */
	uint64_t first_frame; /* likewise */
	uint64_t frames;
	bool last;                 /* no frame follows. It is only sure to be set if a sum is left open. */
	unsigned jobs, extra_jobs; /* in each part's queue, and in the first part's besides */
};

struct spread {
	gpujob *client; /* NULL if the frames only pass through this process */
	struct window window;
	struct window *tiles;
	struct part *parts;
	uint64_t tile_count, part_count;

	gpujob_arg frames_at, images_at; /* of the present run, if kernels use them in place */

	uint64_t capacity;    /* frames in a batch */
	uint64_t batch_bytes; /* grows with spread_reserve() */
	struct batch batches[JUNGFRAU_MAX_THREADS];
};

/* Call spread_free() whatever the result. */
int spread_init(struct spread *spread, gpujob *client, const struct frames_info *frames, struct cut cut,
		gpujob_error *err);
void spread_free(struct spread *spread);

/* Sets the capacity, and gives the parts room for that many frames. */
void spread_set_capacity(struct spread *spread, uint64_t frames);

/* Returns where these bytes will lie in each batch. */
uint64_t spread_reserve(struct spread *spread, uint64_t bytes);

/* Gives a batch its memory, unless it has it. */
int spread_equip(const struct spread *spread, struct batch *batch, gpujob_error *err);

/* Copy a part's pixels, of `size` bytes, out of a map of the frames' shape and into one. */
void part_gather(const struct spread *spread, const struct part *part, void *to, const void *map,
		 size_t size);
void part_scatter(const struct spread *spread, const struct part *part, void *map, const void *from,
		  size_t size);

gpujob_arg slice_within(gpujob_arg slice, uint64_t offset, uint64_t size);
gpujob_arg part_raw(const struct spread *spread, const struct part *part, const struct batch *batch,
		    uint64_t first, uint64_t frames);

int part_buffer(const struct spread *spread, const struct part *part, enum gpujob_memory_kind kind,
		uint64_t bytes, gpujob_memory **out, gpujob_error *err);

/* Submits "jungfrau.NAME". */
int part_run(const struct spread *spread, const struct part *part, const char *name, const gpujob_arg *args,
	     size_t count, gpujob_error *err);

/* Waits for every queue. Returns the first failure. */
int spread_wait(const struct spread *spread, gpujob_error *err);
