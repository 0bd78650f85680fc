/* The inside of a processor, for the files of this library. */
#pragma once

#include "client/jungfrau/plan.h"
#include "client/jungfrau/spread.h"

enum { STATISTICS_BYTES = 6 * sizeof(int64_t) }; /* of a frame, as the kernels write them */
enum { NEXUS_GAP = 1, NEXUS_DEAD = 2, NEXUS_NOISY = 16, NEXUS_USER = 256 };

struct jungfrau_processor {
	struct plan plan;
	struct spread spread;
	bool has_gain;
	unsigned stages_lacking; /* a bit for each that has no pedestal */
	bool counts;    /* the kernels give statistics, for the caller or to say what those stages cost */
	uint16_t *mask; /* of the frames, in NeXus' bits */

	uint64_t images;    /* that a batch has room for */
	uint64_t assembled; /* where the images of ROUTE_ASSEMBLE lie in a batch */
	gpujob_memory *origins;
	gpujob_event *converted;

	/* What each batch needs in this process. It is kept from run to run, since new pages are slow. */
	struct scratch {
		struct item {
			const void *data;
			uint64_t rows, lit;
			bool vetoed;
			struct chunk {
				const void *data;
				uint64_t size;
			} chunk; /* the image, compressed */
		} * items;
		char *joined, *chunks;
		uint64_t joined_size;
	} scratch[JUNGFRAU_MAX_THREADS];
};

/* The mask in the shape of an image. The caller frees it. */
int processor_image_mask(struct jungfrau_processor *processor, uint32_t **out, gpujob_error *err);

/* For options.share. Opening gives the part its table and rms, if another processor has offered them. */
bool sharing_open(const struct jungfrau_processor *processor, struct part *part);
int sharing_offer(const struct jungfrau_processor *processor, const struct part *part, gpujob_error *err);
void sharing_withdraw(const struct jungfrau_processor *processor);

/* The most rows that a frame can add to a part's list. */
uint64_t jobs_list_rows(const struct plan *plan, const struct part *part);

/* The images that a batch completes. */
uint64_t jobs_images(const struct plan *plan, const struct batch *batch);

int jobs_submit(const struct jungfrau_processor *processor, struct batch *batch, gpujob_error *err);

/* Expands, places and turns `in`, of the type `type`, or else `values`, on the first part's queue. */
int jobs_assemble(const struct jungfrau_processor *processor, enum element type, gpujob_arg in,
		  gpujob_arg values, gpujob_arg out, enum jungfrau_gaps gaps, bool plain, gpujob_error *err);
