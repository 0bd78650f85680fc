/* What a CUDA thread does with a raw word, in any of the kernels. */
#pragma once

#include "kernels/block.h"
#include "kernels/jungfrau/pixel.h"

enum { WARP = 32, WIDE = JUNGFRAU_THREAD_PIXELS };

/* With so few registers, an H100 also holds a module at once. */
#define ENTRY(name) extern "C" __global__ void ANY_BLOCK name(const __grid_constant__ struct kernel_call call)

/* How many threads can share each of `items`. */
KERNEL_INLINE uint64_t threads_for_each(uint64_t items)
{
	return items && kernel_threads() > items ? kernel_threads() / items : 1;
}

KERNEL_INLINE void add_atomically(void *to, uint64_t amount)
{
	if (amount)
		atomicAdd((unsigned long long *)to, (unsigned long long)amount);
}

/* Whether a whole warp is here with the same key. Otherwise its threads must not count on each other. */
KERNEL_INLINE bool warp_agrees(uint64_t key)
{
	return __activemask() == ~0U && __all_sync(~0U, __shfl_sync(~0U, key, 0) == key);
}

KERNEL_INLINE uint64_t warp_sum(uint64_t value)
{
	for (int distance = 1; distance < WARP; distance *= 2)
		value += __shfl_xor_sync(~0U, value, distance);
	return value;
}

/* Adds four counts that have 16 bits each. */
KERNEL_INLINE void add_counts(void *row, uint64_t counts)
{
	for (int i = 0; i < 4; i++)
		add_atomically((uint64_t *)row + i, counts >> 16 * i & 0xffff);
}

/* The tally is of at most 1,024 words. */
static __device__ __noinline__ void add_tally(int64_t *row, struct tally tally)
{
	uint64_t counts = 0, total = tally.low + (int64_t)tally.high * 0x10000;
	for (int i = 0; i < STATISTIC_TOTAL; i++)
		counts |= (uint64_t)tally.counts[i] << 16 * i;
	float largest = without_negative_zero(tally.largest);
	if (warp_agrees((uintptr_t)row)) {
		counts = __any_sync(~0U, counts != 0) ? warp_sum(counts) : 0;
		total = warp_sum(total);
		for (int distance = 1; distance < WARP; distance *= 2)
			largest = simd_max(__shfl_xor_sync(~0U, largest, distance), largest);
		if (block_thread() % WARP)
			return;
	}
	add_counts(row, counts);
	add_atomically(&row[STATISTIC_TOTAL], total);
	/* As integers, positive floats rise with their value, and negative ones fall. */
	uint32_t *bits = (uint32_t *)&row[STATISTIC_LARGEST];
	if (largest <= float_of_bits(*(volatile uint32_t *)bits))
		return;
	if (largest >= 0)
		atomicMax((int32_t *)bits, simd_bits(largest));
	else
		atomicMin(bits, bits_of_float(largest));
}

/* A pixel's constants, and its state while a thread has it. */
struct own_pixel {
	struct pixels pixel;
	float start, rms;
};

KERNEL_INLINE struct own_pixel own_pixel_at(const struct conversion *job, uint64_t i)
{
	struct own_pixel own = {};
	own.start = own.pixel.row[TABLE_PEDESTAL] = job->table[i];
	own.pixel.row[TABLE_SCALE] = job->table[TABLE_SCALE * job->pixels + i];
	if (job->track) {
		own.pixel.row[TABLE_PEDESTAL] = tracked_pedestal(own.start, (int32_t)job->track[i]);
		own.rms = job->rms[i];
	}
	return own;
}

/* Few words leave G0, so the constants of another stage are loaded each time. */
KERNEL_INLINE struct pixels with_word(const struct conversion *job, const struct own_pixel *own, uint64_t i,
				      int32_t word)
{
	struct pixels pixel = own->pixel;
	pixel.word = word;
	if (word > WORD_ADC) {
		const float *column = job->table + (word < WORD_CODE_2 ? 1 : 2) * job->pixels + i;
		pixel.row[TABLE_PEDESTAL + 1] = pixel.row[TABLE_PEDESTAL + 2] = column[0];
		pixel.row[TABLE_SCALE + 1] = pixel.row[TABLE_SCALE + 2] = column[TABLE_SCALE * job->pixels];
	}
	return pixel;
}

KERNEL_INLINE void store_track(const struct conversion *job, const struct own_pixel *own, uint64_t i)
{
	if (job->track)
		job->track[i] = track_of(own->start, own->pixel.row[TABLE_PEDESTAL]);
}

/* Does all that the job asks for with the word of pixel `i` in a frame, and returns its output. */
KERNEL_INLINE int32_t scan_word(const struct conversion *job, struct own_pixel *own, uint64_t frame,
				uint64_t i, int32_t word, struct tally *tally, enum output type)
{
	struct pixels pixel = with_word(job, own, i, word);
	if (job->track)
		follow_drift(&pixel, own->rms, job);
	own->pixel.row[TABLE_PEDESTAL] = pixel.row[TABLE_PEDESTAL];
	float value = pixel_value(&pixel);
	if (job->statistics)
		tally_pixels(tally, &pixel, value, job->saturated);
	if (job->stages)
		job->stages[frame * job->pixels + i] = (uint8_t)pixel_stage(&pixel, value, job->saturated);
	return pixel_output(&pixel, value, job, type);
}

KERNEL_INLINE void clear_all_statistics(const struct kernel_call *call, uint64_t frames)
{
	int64_t *statistics = (int64_t *)call->args[CONVERT_STATISTICS].data;
	for (uint64_t frame = kernel_thread(); frame < frames; frame += kernel_threads())
		clear_statistics(statistics, frame);
}
