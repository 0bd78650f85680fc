/* Conversion that asks for nothing but `out`, of arrays that are aligned to groups of pixels. It can be bound
 * by the GPU's own memory, so a thread's pixels are neighbours and move in one instruction. */
#pragma once

#include "kernels/jungfrau/cuda/scan.h"

enum { DEPTH = 4 }; /* frames that a thread loads before it converts any, to hide the latency of memory */

/* One thread's elements of an array, which move in one instruction. */
union group {
	uint4 bytes_16;
	uint2 bytes_8;
	float f32[WIDE];
	int32_t i32[WIDE];
	int16_t i16[WIDE];
	uint16_t u16[WIDE];
};

KERNEL_INLINE void load_stage(struct pixels *own, const float *table, uint64_t pixels, int stage)
{
#pragma unroll
	for (int r = stage; r < TABLE_ROWS; r += STAGES) {
		union group row = { __ldg((const uint4 *)(table + r * pixels)) };
#pragma unroll
		for (int i = 0; i < WIDE; i++)
			own[i].row[r] = row.f32[i];
	}
}

/* Every `stride`th group of words from `at` on, and zeros from `end` on. */
KERNEL_INLINE void load_words(union group *words, const uint16_t *raw, uint64_t at, uint64_t stride,
			      uint64_t end)
{
#pragma unroll
	for (int d = 0; d < DEPTH; d++, at += stride)
		words[d].bytes_8 = at < end ? __ldg((const uint2 *)(raw + at)) : uint2{};
}

/* Also true if a neighbour has one, or the warp would take both of the paths that this chooses between. */
KERNEL_INLINE bool any_unusual(const struct conversion *job, union group words)
{
	const uint32_t both = 0x10001, carry = (WORD_ADC - last_ordinary_word(job)) * both;
	uint32_t x = words.bytes_8.x, y = words.bytes_8.y;
	return __any_sync(__activemask(), (x | y | (x + carry) | (y + carry)) & WORD_CODE * both);
}

/* `plain` and `seen` are constants, so that no pixel tests them. */
KERNEL_INLINE union group convert_as(struct conversion job, bool plain, enum words seen, struct pixels *own,
				     union group words, enum output type)
{
	union group result = {};
	job.plain = plain;
#pragma unroll
	for (int i = 0; i < WIDE; i++) {
		own[i].word = words.u16[i];
		own[i].words = seen;
		simd_i32 output = pixel_output(&own[i], pixel_value(&own[i]), &job, type);
		if (type == OUTPUT_I16)
			result.i16[i] = simd_narrow(output);
		else
			result.i32[i] = output;
	}
	return result;
}

/* The comparisons that any word may need take longer than moving it, so ordinary ones go without. */
KERNEL_INLINE void convert_words(const struct conversion *job, struct pixels *own, union group words,
				 char *out, enum output type)
{
	union group result;
	if (any_unusual(job, words))
		result = job->plain ? convert_as(*job, true, WORDS_ANY, own, words, type)
				    : convert_as(*job, false, WORDS_ANY, own, words, type);
	else
		result = job->plain ? convert_as(*job, true, WORDS_ORDINARY, own, words, type)
				    : convert_as(*job, false, WORDS_ORDINARY, own, words, type);
	if (type == OUTPUT_I16)
		*(uint2 *)out = result.bytes_8;
	else
		*(uint4 *)out = result.bytes_16;
}

/* Converts the pixels from `first` on, in every `step`th frame from `frame` on. */
KERNEL_INLINE void convert_group(const struct kernel_call *call, const struct conversion *job,
				 enum output type, uint64_t first, uint64_t frame, uint64_t step)
{
	char *out = (char *)call->args[CONVERT_OUT].data;
	uint64_t stride = step * job->pixels, end = call->dims[JUNGFRAU_FRAMES] * job->pixels;
	uint64_t at = frame * job->pixels + first;
	union group words[DEPTH];
	load_words(words, job->raw, at, stride, end);

	/* Few words leave G0, so a lone frame seldom needs the other stages' constants. */
	struct pixels own[WIDE] = {};
	load_stage(own, job->table + first, job->pixels, 0);
	if (at + stride < end || any_unusual(job, words[0])) {
		load_stage(own, job->table + first, job->pixels, 1);
		load_stage(own, job->table + first, job->pixels, 2);
	}

	for (; at < end; load_words(words, job->raw, at, stride, end))
	/* Unrolled, this would need more registers than there are. */
#pragma unroll 1
		for (int d = 0; d < DEPTH && at < end; d++, at += stride) {
			convert_words(job, own, words[0], out + at * output_size(type), type);
#pragma unroll
			for (int later = 1; later < DEPTH; later++)
				words[later - 1].bytes_8 = words[later].bytes_8;
		}
}

KERNEL_INLINE bool holds_groups(const void *array, size_t element_size)
{
	return (uintptr_t)array % (WIDE * element_size) == 0;
}

/* Returns false if the job is not of that kind. */
KERNEL_INLINE bool convert_bare(const struct kernel_call *call, enum output type)
{
	struct conversion job = conversion_of(call, call->dims[JUNGFRAU_PIXELS]);
	uint64_t groups = job.pixels / WIDE;
	if (!is_bare(&job) || groups == 0 || job.pixels % WIDE || !holds_groups(job.table, sizeof(float)) ||
	    !holds_groups(job.raw, sizeof(uint16_t)) ||
	    !holds_groups(call->args[CONVERT_OUT].data, output_size(type)))
		return false;
	uint64_t step = threads_for_each(groups);
	for (uint64_t i = kernel_thread(); i < groups * step; i += kernel_threads())
		convert_group(call, &job, type, i % groups * WIDE, i / groups, step);
	return true;
}
