/* A thread owns a few neighbouring pixels and takes them through many frames, with their constants in
 * registers. Where there are more threads than such groups of pixels, the frames are dealt out too. */
#include "kernels/jungfrau/pixel.h"

enum {
	WIDE = JUNGFRAU_THREAD_PIXELS,
	DEPTH = 4, /* frames that a thread loads before it converts any, to hide the latency of memory */
};

extern "C" __global__ void jungfrau_prepare(const struct kernel_call call)
{
	for (uint64_t i = kernel_thread(); i < call.dims[JUNGFRAU_PIXELS]; i += kernel_threads())
		prepare_pixel(&call, i);
}

/* One thread's elements of an array, which move in one instruction. */
union group {
	uint4 bytes_16;
	uint2 bytes_8;
	float f32[WIDE];
	int32_t i32[WIDE];
	int16_t i16[WIDE];
	uint16_t u16[WIDE];
};

KERNEL_INLINE union group load(const void *from, size_t bytes)
{
	union group group = {};
	if (bytes == 16)
		group.bytes_16 = __ldg((const uint4 *)from);
	else if (bytes == 8)
		group.bytes_8 = __ldg((const uint2 *)from);
	else if (bytes == 4)
		group.f32[0] = __ldg((const float *)from);
	else
		group.u16[0] = __ldg((const uint16_t *)from);
	return group;
}

KERNEL_INLINE void store(void *to, union group group, size_t bytes)
{
	if (bytes == 16)
		*(uint4 *)to = group.bytes_16;
	else if (bytes == 8)
		*(uint2 *)to = group.bytes_8;
	else if (bytes == 4)
		*(int32_t *)to = group.i32[0];
	else
		*(uint16_t *)to = group.u16[0];
}

KERNEL_INLINE void load_stage(struct pixels *own, int width, const float *table, uint64_t pixels, int stage)
{
#pragma unroll
	for (int r = stage; r < TABLE_ROWS; r += STAGES) {
		union group row = load(table + r * pixels, width * sizeof(float));
#pragma unroll
		for (int i = 0; i < width; i++)
			own[i].row[r] = row.f32[i];
	}
}

KERNEL_INLINE union group convert_words(struct pixels *own, int width, union group words, bool all_g0,
					enum output type, bool plain)
{
	union group result = {};
#pragma unroll
	for (int i = 0; i < width; i++) {
		own[i].word = words.u16[i];
		own[i].all_g0 = all_g0;
		simd_i32 out = convert_pixels(&own[i], type, plain);
		if (type == OUTPUT_I16)
			result.i16[i] = simd_narrow(out);
		else
			result.i32[i] = out;
	}
	return result;
}

/* Converts `width` pixels from `first` on, in every `step`th frame from `frame` on. */
KERNEL_INLINE void convert_group(const struct kernel_call *call, enum output type, int width, uint64_t first,
				 uint64_t frame, uint64_t step)
{
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS];
	const float *table = (const float *)call->args[CONVERT_TABLE].data + first;
	const uint16_t *raw = (const uint16_t *)call->args[CONVERT_RAW].data;
	char *out = (char *)call->args[CONVERT_OUT].data;
	bool plain = call->args[CONVERT_PLAIN].integer != 0;
	uint64_t stride = step * pixels;
	uint64_t end = call->dims[JUNGFRAU_FRAMES] * pixels;

	/* Most pixels never leave G0, so the other stages' constants wait for a word that needs them. */
	struct pixels own[WIDE] = {};
	bool have_all_stages = false;
	load_stage(own, width, table, pixels, 0);

	for (uint64_t at = frame * pixels + first; at < end;) {
		union group words[DEPTH] = {};
#pragma unroll
		for (int d = 0; d < DEPTH; d++)
			if (at + d * stride < end)
				words[d] = load(raw + at + d * stride, width * sizeof *raw);
#pragma unroll
		for (int d = 0; d < DEPTH && at < end; d++, at += stride) {
			bool all_g0 = !((words[d].bytes_8.x | words[d].bytes_8.y) & WORD_CODE * 0x10001U);
			if (!all_g0 && !have_all_stages) {
				load_stage(own, width, table, pixels, 1);
				load_stage(own, width, table, pixels, 2);
				have_all_stages = true;
			}
			union group result = all_g0 ? convert_words(own, width, words[d], true, type, plain)
						    : convert_words(own, width, words[d], false, type, plain);
			store(out + at * output_size(type), result, width * output_size(type));
		}
	}
}

KERNEL_INLINE void convert_groups(const struct kernel_call *call, enum output type, int width)
{
	uint64_t groups = call->dims[JUNGFRAU_PIXELS] / width;
	if (groups == 0)
		return;
	uint64_t threads_per_group = kernel_threads() > groups ? kernel_threads() / groups : 1;
	for (uint64_t i = kernel_thread(); i < groups * threads_per_group; i += kernel_threads())
		convert_group(call, type, width, i % groups * width, i / groups, threads_per_group);
}

KERNEL_INLINE bool holds_groups(union kernel_arg array, size_t element_size)
{
	return (uintptr_t)array.data % (WIDE * element_size) == 0;
}

KERNEL_INLINE void convert(const struct kernel_call *call, enum output type)
{
	if (call->dims[JUNGFRAU_PIXELS] % WIDE == 0 &&
	    holds_groups(call->args[CONVERT_TABLE], sizeof(float)) &&
	    holds_groups(call->args[CONVERT_RAW], sizeof(uint16_t)) &&
	    holds_groups(call->args[CONVERT_OUT], output_size(type)))
		convert_groups(call, type, WIDE);
	else
		convert_groups(call, type, 1);
}

/* Limits the registers so that a block of any size can run, and so that an H100 holds a module at once. */
#define ANY_BLOCK __launch_bounds__(1024)

extern "C" __global__ void ANY_BLOCK jungfrau_convert_f32(const struct kernel_call call)
{
	convert(&call, OUTPUT_F32);
}

extern "C" __global__ void ANY_BLOCK jungfrau_convert_i16(const struct kernel_call call)
{
	convert(&call, OUTPUT_I16);
}

extern "C" __global__ void ANY_BLOCK jungfrau_convert_i32(const struct kernel_call call)
{
	convert(&call, OUTPUT_I32);
}
