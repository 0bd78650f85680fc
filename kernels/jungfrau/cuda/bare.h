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

KERNEL_INLINE void convert_words(const struct conversion *job, struct pixels *own, union group words,
				 char *out, enum output type)
{
	union group result = {};
#pragma unroll
	for (int i = 0; i < WIDE; i++) {
		own[i].word = words.u16[i];
		simd_i32 output = pixel_output(&own[i], pixel_value(&own[i]), job, type);
		if (type == OUTPUT_I16)
			result.i16[i] = simd_narrow(output);
		else
			result.i32[i] = output;
	}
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

	/* Most pixels never leave G0, so the other stages' constants wait for a word that needs them. */
	struct pixels own[WIDE] = {};
	bool have_all_stages = false;
	load_stage(own, job->table + first, job->pixels, 0);

	for (uint64_t at = frame * job->pixels + first; at < end;) {
		union group words[DEPTH] = {};
		uint32_t codes = 0;
#pragma unroll
		for (int d = 0; d < DEPTH; d++) {
			if (at + d * stride < end)
				words[d].bytes_8 = __ldg((const uint2 *)(job->raw + at + d * stride));
			codes |= (words[d].bytes_8.x | words[d].bytes_8.y) & WORD_CODE * 0x10001U;
		}
		if (codes && !have_all_stages) {
			load_stage(own, job->table + first, job->pixels, 1);
			load_stage(own, job->table + first, job->pixels, 2);
			have_all_stages = true;
		}
#pragma unroll
		for (int d = 0; d < DEPTH && at < end; d++, at += stride)
			convert_words(job, own, words[d], out + at * output_size(type), type);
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
