/* The CPU's one loop over raw words, which conversion, sums, images and sparse output share. */
#pragma once

#include "kernels/jungfrau/pixel.h"

enum {
	BLOCK = SIMD_CACHE_LINE / sizeof(uint16_t), /* pixels */
	NEAR = 1024,                                /* words to fetch ahead in one frame */
	TILE = 8192, /* pixels; enough to pay for starting, and all their constants fit in a second-level
			cache */
};

/* What becomes of the values. */
enum sink {
	SINK_F32 = OUTPUT_F32,
	SINK_I16 = OUTPUT_I16,
	SINK_I32 = OUTPUT_I32,
	SINK_ADDED, /* to f32 */
	SINK_LIT,   /* a word for each block, with a bit for each count that reaches the threshold */
	SINK_STAGES,
};

struct threshold {
	int32_t count;
	float value; /* the least that is rounded to that count */
};

/* Up to a tile of one frame's pixels. */
struct span {
	uint64_t frame, first, count;
	enum sink sink;
	void *out;       /* for the first pixel */
	bool stream;     /* `out` starts a cache line and will not be read soon */
	ptrdiff_t ahead; /* from these words to those that will be scanned next */
	struct threshold threshold;
};

/* Statistics that have not yet been added to a frame's row. */
struct totals {
	int64_t sums[STATISTIC_LARGEST];
	float largest;
};

#define NO_TOTALS ((struct totals){ .largest = -INFINITY })

#define scan KERNEL_CPU(jungfrau_scan)
#define scan_together KERNEL_CPU(jungfrau_scan_together)
#define totals_add KERNEL_CPU(jungfrau_totals_add)

/* Tracks, counts and maps the stages as well, if the job says so. */
void scan(const struct conversion *job, const struct span *span, struct totals *totals);

/* For a bare job that is not plain: streamed spans of about the same pixels in a few frames.
 * `in_range` promises that no ordinary word's count needs clamping. */
void scan_together(const struct conversion *job, const struct span *spans, unsigned count, bool in_range);

/* Safe on several threads. */
void totals_add(const struct conversion *job, uint64_t frame, const struct totals *totals);

KERNEL_INLINE struct conversion from_pixel(struct conversion job, uint64_t pixel)
{
	job.table += pixel;
	job.raw += pixel;
	if (job.track) {
		job.track += pixel;
		job.rms += pixel;
	}
	return job;
}

KERNEL_INLINE void clear_share_of_statistics(const struct conversion *job, struct kernel_share share,
					     uint64_t frames)
{
	struct kernel_range part = kernel_part(share, job->statistics ? frames : 0, 1);
	for (uint64_t frame = part.begin; frame < part.end; frame++)
		clear_statistics(job->statistics, frame);
}
