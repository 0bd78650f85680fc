/* As kernels/simd.h, with lanes of 16 bits. Every field of a word and of a digi fits in one, which halves the
 * work on the CPU. A CUDA thread widens its one lane to compute, so store a value before comparing it. */
#pragma once

#include "kernels/simd.h"

#ifdef __CUDACC__

typedef uint16_t lanes;
typedef bool lane_mask;

KERNEL_INLINE lanes lanes_select(lane_mask mask, lanes yes, lanes no)
{
	return mask ? yes : no;
}

#else

typedef uint16_t lanes __attribute__((vector_size(SIMD_BYTES)));
typedef int16_t lane_mask __attribute__((vector_size(SIMD_BYTES)));
enum { LANES = SIMD_BYTES / sizeof(uint16_t) };

KERNEL_INLINE lanes lanes_select(lane_mask mask, lanes yes, lanes no)
{
	return no ^ ((lanes)mask & (yes ^ no));
}

/* A bit for each lane. */
KERNEL_INLINE uint32_t lane_bits(lane_mask mask)
{
#if SIMD_BYTES == 64
	return _mm512_movepi16_mask((__m512i)mask);
#elif SIMD_BYTES == 32
	return (uint32_t)_mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128((__m256i)mask),
							   _mm256_extracti128_si256((__m256i)mask, 1)));
#elif defined(SIMD_X86)
	return (uint32_t)_mm_movemask_epi8(_mm_packs_epi16((__m128i)mask, _mm_setzero_si128()));
#else
	uint32_t bits = 0;
	for (unsigned i = 0; i < LANES; i++)
		bits |= (uint32_t)mask[i] & 1U << i;
	return bits;
#endif
}

#endif

/* A u32 in each lane. */
struct halves {
	lanes low, high;
};

KERNEL_INLINE lanes lanes_all(uint16_t value)
{
	lanes zero = { 0 };
	return zero + value;
}

KERNEL_INLINE lanes lanes_or_zero(lane_mask mask, lanes x)
{
	return lanes_select(mask, x, lanes_all(0));
}

#ifndef __CUDACC__ /* ---- between lanes and memory, on the CPU ---- */

KERNEL_INLINE struct halves halves_load(const uint32_t *from)
{
	typedef uint32_t whole __attribute__((vector_size(SIMD_BYTES)));
	whole first, second;
	memcpy(&first, from, sizeof first);
	memcpy(&second, from + SIMD_LANES, sizeof second);
	return (struct halves){ (lanes)simd_narrow((simd_i32)(first << 16) >> 16,
						   (simd_i32)(second << 16) >> 16),
				(lanes)simd_narrow((simd_i32)first >> 16, (simd_i32)second >> 16) };
}

KERNEL_INLINE void halves_store(uint32_t *to, struct halves x)
{
#if SIMD_BYTES == 32
	__m256i even = _mm256_unpacklo_epi16((__m256i)x.low, (__m256i)x.high);
	__m256i odd = _mm256_unpackhi_epi16((__m256i)x.low, (__m256i)x.high);
	_mm256_storeu2_m128i((__m128i *)to + 2, (__m128i *)to, even);
	_mm256_storeu2_m128i((__m128i *)to + 3, (__m128i *)to + 1, odd);
#else
	uint16_t low[LANES], high[LANES];
	memcpy(low, &x.low, sizeof low);
	memcpy(high, &x.high, sizeof high);
	for (size_t i = 0; i < LANES; i++)
		to[i] = (uint32_t)high[i] << 16 | low[i];
#endif
}

/* Looks up SIMD_LANES entries, and stores their low and their high 32 bits. */
KERNEL_INLINE void gather_apart(const uint64_t *table, const uint16_t *at, uint32_t *low, uint32_t *high)
{
#ifdef SIMD_X86
	/* Gather instructions are slower than this on most processors. The shuffles work within 16 bytes. */
	uint64_t entries[2][SIMD_LANES / 2];
#pragma GCC unroll 16
	for (size_t i = 0; i < SIMD_LANES; i++)
		entries[i / 2 % 2][i / 4 * 2 + i % 2] = table[at[i]];
	simd_f32 first, second;
	memcpy(&first, entries[0], sizeof first);
	memcpy(&second, entries[1], sizeof second);
	SIMD_X86(storeu_ps)((float *)low, SIMD_X86(shuffle_ps)(first, second, _MM_SHUFFLE(2, 0, 2, 0)));
	SIMD_X86(storeu_ps)((float *)high, SIMD_X86(shuffle_ps)(first, second, _MM_SHUFFLE(3, 1, 3, 1)));
#else
	for (size_t i = 0; i < SIMD_LANES; i++) {
		low[i] = (uint32_t)table[at[i]];
		high[i] = (uint32_t)(table[at[i]] >> 32);
	}
#endif
}

#endif
