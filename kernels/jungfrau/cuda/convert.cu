/* Conversion, sums and images. A thread owns a few pixels and takes them through many frames, with their
 * constants in registers. Without tracking, spare threads take other groups of frames. */
#include "kernels/jungfrau/cuda/bare.h"
#include "kernels/jungfrau/geometry.h"

enum product { FRAMES, SUMS, IMAGES };

/* A pixel has one, two or four cells. */
static __device__ __noinline__ void store_cells(void *images, uint64_t i, float value, struct expansion how)
{
	int top = own_cell((int)(i % MODULE_PIXELS / MODULE_COLUMNS)),
	    left = own_cell((int)(i % MODULE_COLUMNS));
	int down = place_of_cell(top, MODULE_ROWS).seam, right = place_of_cell(left, MODULE_COLUMNS).seam;
#pragma unroll 1
	for (int cell = 0; cell < (down ? 4 : 2); cell += right ? 1 : 2) {
		int y = top + cell / 2 * down, x = left + cell % 2 * right;
		store_output(images, i / MODULE_PIXELS * IMAGE_CELLS + y * IMAGE_COLUMNS + x,
			     cell_output(how, &value, place_of_cell(y, MODULE_ROWS),
					 place_of_cell(x, MODULE_COLUMNS)),
			     how.to);
	}
}

KERNEL_INLINE void store_result(const struct kernel_call *call, const struct conversion *job, uint64_t i,
				int32_t result, enum product product, enum output type)
{
	void *out = call->args[CONVERT_OUT].data;
	float sum = simd_from_bits(result);
	if (product == IMAGES)
		store_cells(out, i, sum,
			    { OUTPUT_F32, type, (enum gaps)call->args[IMAGE_GAPS].integer, job->plain });
	else
		store_output(out, i, product == SUMS ? output_of_marked(sum, type, job->plain) : result,
			     type);
}

/* A thread's pixels are a warp apart, so that a warp's accesses are contiguous at any alignment. */
KERNEL_INLINE void scan_pixels(const struct kernel_call *call, const struct conversion *job, uint64_t first,
			       uint64_t group, uint64_t step, enum product product, enum output type)
{
	const float *start = (const float *)call->args[SUM_START].data;
	uint64_t count = product == FRAMES ? 1 : call->dims[SUM_DIM_COUNT];
	int owned = first < job->pixels ? (int)least((job->pixels - first + WARP - 1) / WARP, WIDE) : 0;
	struct own_pixel own[WIDE];
#pragma unroll
	for (int k = 0; k < WIDE; k++)
		if (k < owned)
			own[k] = own_pixel_at(job, first + k * WARP);

	for (; group < call->dims[JUNGFRAU_FRAMES]; group += step) {
		int32_t results[WIDE], words[WIDE];
		uint64_t at = group * job->pixels + first;
#pragma unroll
		for (int k = 0; k < WIDE; k++)
			results[k] = simd_bits(product != FRAMES && start && k < owned ? start[at + k * WARP]
										       : EMPTY_SUM);
		for (uint64_t frame = group * count; frame < (group + 1) * count; frame++) {
			struct tally tally = empty_tally();
#pragma unroll
			for (int k = 0; k < WIDE; k++)
				words[k] = k < owned ? job->raw[frame * job->pixels + first + k * WARP] : 0;
#pragma unroll
			for (int k = 0; k < WIDE && k < owned; k++) {
				int32_t output = scan_word(job, &own[k], frame, first + k * WARP, words[k],
							   &tally, product == FRAMES ? type : OUTPUT_F32);
				float sum = simd_from_bits(results[k]) + simd_from_bits(output);
				results[k] = product == FRAMES ? output : simd_bits(sum);
			}
			if (job->statistics)
				add_tally(job->statistics + frame * STATISTICS, tally);
		}
#pragma unroll
		for (int k = 0; k < WIDE && k < owned; k++)
			store_result(call, job, at + k * WARP, results[k], product, type);
	}
#pragma unroll
	for (int k = 0; k < WIDE && k < owned; k++)
		store_track(job, &own[k], first + k * WARP);
}

/* One copy serves nine entries, which the bus limits long before this does. */
static __device__ __noinline__ void scan_frames(const struct kernel_call *call, enum product product,
						enum output type)
{
	struct conversion job =
		conversion_of(call, call->dims[JUNGFRAU_PIXELS] * (product == IMAGES ? MODULE_PIXELS : 1));
	uint64_t owners = (job.pixels + WIDE * WARP - 1) / (WIDE * WARP) * WARP;
	uint64_t step = job.track ? 1 : threads_for_each(owners);
	for (uint64_t i = kernel_thread(); i < owners * step; i += kernel_threads())
		scan_pixels(call, &job, i % owners / WARP * WARP * WIDE + i % WARP, i / owners, step, product,
			    type);
}

ENTRY(jungfrau_clear_frames)
{
	clear_all_statistics(&call, call.dims[JUNGFRAU_FRAMES]);
}

ENTRY(jungfrau_clear_groups)
{
	clear_all_statistics(&call, call.dims[JUNGFRAU_FRAMES] * call.dims[SUM_DIM_COUNT]);
}

#define CONVERSION_ENTRIES(suffix, type)                  \
	ENTRY(jungfrau_convert_##suffix)                  \
	{                                                 \
		if (!convert_bare(&call, type))           \
			scan_frames(&call, FRAMES, type); \
	}                                                 \
	ENTRY(jungfrau_sum_##suffix)                      \
	{                                                 \
		scan_frames(&call, SUMS, type);           \
	}                                                 \
	ENTRY(jungfrau_image_##suffix)                    \
	{                                                 \
		scan_frames(&call, IMAGES, type);         \
	}

CONVERSION_ENTRIES(f32, OUTPUT_F32)
CONVERSION_ENTRIES(i16, OUTPUT_I16)
CONVERSION_ENTRIES(i32, OUTPUT_I32)
