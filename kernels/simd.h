/* Lanes, for arithmetic that is written once: a whole vector register in a CPU entry, and a single value
 * in a CUDA thread. The usual operators work on them. A comparison gives a mask, which is good only for
 * `&`, `|` and the select functions. The functions here are what operators cannot say, and each has the
 * same result everywhere. */
#pragma once

#include "kernels/kernel.h"

#include <math.h>
#include <string.h>

#ifdef __CUDACC__

typedef float simd_f32;
typedef int32_t simd_i32;

KERNEL_INLINE simd_f32 simd_to_f32(simd_i32 x)
{
	return (float)x;
}

KERNEL_INLINE simd_i32 simd_select_i32(simd_i32 mask, simd_i32 yes, simd_i32 no)
{
	return mask ? yes : no;
}

#else

#if defined(__AVX512F__)
#define SIMD_BYTES 64
#define SIMD_X86(operation) _mm512_##operation
#elif defined(__AVX2__)
#define SIMD_BYTES 32
#define SIMD_X86(operation) _mm256_##operation
#elif defined(__x86_64__)
#define SIMD_BYTES 16
#define SIMD_X86(operation) _mm_##operation
#else
#define SIMD_BYTES 16
#endif

#ifdef SIMD_X86
#include <immintrin.h>
#endif

typedef float simd_f32 __attribute__((vector_size(SIMD_BYTES)));
typedef int32_t simd_i32 __attribute__((vector_size(SIMD_BYTES)));
typedef uint32_t simd_wrapping __attribute__((vector_size(SIMD_BYTES)));
typedef uint16_t simd_words __attribute__((vector_size(SIMD_BYTES)));
typedef int16_t simd_signed_words __attribute__((vector_size(SIMD_BYTES)));

KERNEL_INLINE simd_f32 simd_to_f32(simd_i32 x)
{
	return __builtin_convertvector(x, simd_f32);
}

KERNEL_INLINE simd_i32 simd_select_i32(simd_i32 mask, simd_i32 yes, simd_i32 no)
{
#if SIMD_BYTES == 64
	enum { FIRST_SELECTS = 0xca }; /* the truth table of a ? b : c */
	return (simd_i32)_mm512_ternarylogic_epi32((__m512i)mask, (__m512i)yes, (__m512i)no, FIRST_SELECTS);
#elif SIMD_BYTES == 32
	return (simd_i32)_mm256_blendv_ps((simd_f32)no, (simd_f32)yes, (simd_f32)mask);
#else
	return (mask & yes) | (~mask & no);
#endif
}

#endif

KERNEL_INLINE simd_i32 simd_all_i32(int32_t value)
{
	simd_i32 zero = { 0 };
	return zero + value;
}

KERNEL_INLINE simd_f32 simd_all_f32(float value)
{
	simd_f32 zero = { 0 };
	return value - zero;
}

KERNEL_INLINE simd_i32 simd_bits(simd_f32 x)
{
	simd_i32 bits;
	memcpy(&bits, &x, sizeof bits);
	return bits;
}

KERNEL_INLINE simd_f32 simd_from_bits(simd_i32 bits)
{
	simd_f32 x;
	memcpy(&x, &bits, sizeof x);
	return x;
}

KERNEL_INLINE simd_f32 simd_select_f32(simd_i32 mask, simd_f32 yes, simd_f32 no)
{
	return simd_from_bits(simd_select_i32(mask, simd_bits(yes), simd_bits(no)));
}

KERNEL_INLINE simd_i32 simd_is_nan(simd_f32 x)
{
	return x != x; /* NOLINT(misc-redundant-expression) */
}

KERNEL_INLINE simd_i32 simd_is_number(simd_f32 x)
{
	return x == x; /* NOLINT(misc-redundant-expression) */
}

KERNEL_INLINE simd_i32 simd_both_numbers(simd_f32 x, simd_f32 y)
{
#if defined(SIMD_X86) && SIMD_BYTES == 32
	return (simd_i32)_mm256_cmp_ps(x, y, _CMP_ORD_Q);
#else
	return simd_is_number(x) & simd_is_number(y);
#endif
}

KERNEL_INLINE simd_i32 simd_and_not(simd_i32 mask, simd_i32 excluded)
{
#if defined(SIMD_X86) && SIMD_BYTES == 32 /* the compiler would make it a slower blend */
	return (simd_i32)_mm256_andnot_ps((simd_f32)excluded, (simd_f32)mask);
#else
	return mask & ~excluded;
#endif
}

/* x where the mask is set, and +0 elsewhere. */
KERNEL_INLINE simd_f32 simd_keep(simd_i32 mask, simd_f32 x)
{
#ifdef __CUDACC__
	return mask ? x : 0.0F;
#else
	return simd_from_bits(mask & simd_bits(x));
#endif
}

KERNEL_INLINE simd_f32 simd_abs(simd_f32 x)
{
	return simd_from_bits(simd_bits(x) & INT32_MAX);
}

/* y, unless x is larger. So a NaN in x is ignored. */
KERNEL_INLINE simd_f32 simd_max(simd_f32 x, simd_f32 y)
{
#ifdef SIMD_X86
	return SIMD_X86(max_ps)(x, y);
#else
	return simd_select_f32(x > y, x, y);
#endif
}

KERNEL_INLINE int32_t simd_first(simd_i32 x)
{
	int32_t first;
	memcpy(&first, &x, sizeof first);
	return first;
}

/* NaN stays NaN. */
KERNEL_INLINE simd_f32 simd_clamp(simd_f32 x, float low, float high)
{
#ifdef SIMD_X86
	return SIMD_X86(min_ps)(simd_all_f32(high), SIMD_X86(max_ps)(simd_all_f32(low), x));
#else
	return simd_select_f32(x < low, simd_all_f32(low), simd_select_f32(x > high, simd_all_f32(high), x));
#endif
}

/* To nearest with ties to even. NaN and what does not fit give INT32_MIN. */
KERNEL_INLINE simd_i32 simd_round(simd_f32 x)
{
#if defined(SIMD_X86)
	return (simd_i32)SIMD_X86(cvtps_epi32)(x);
#else
	x = simd_select_f32((x > -0x1p31F) & (x < 0x1p31F), x, simd_all_f32(-0x1p31F));
#ifdef __CUDACC__
	return __float2int_rn(x);
#else
	for (size_t i = 0; i < sizeof x / sizeof x[0]; i++)
		x[i] = rintf(x[i]);
	return __builtin_convertvector(x, simd_i32);
#endif
#endif
}

#ifdef __CUDACC__

KERNEL_INLINE int16_t simd_narrow(simd_i32 x)
{
	return (int16_t)max(INT16_MIN, min(x, INT16_MAX));
}

#else /* ---- between lanes and memory, on the CPU; only streaming needs alignment ---- */

enum { SIMD_LANES = SIMD_BYTES / sizeof(float), SIMD_CACHE_LINE = 64 };

KERNEL_INLINE simd_f32 simd_load_f32(const float *from)
{
	simd_f32 x;
	memcpy(&x, from, sizeof x);
	return x;
}

KERNEL_INLINE simd_i32 simd_load_i32(const void *from)
{
	simd_i32 x;
	memcpy(&x, from, sizeof x);
	return x;
}

KERNEL_INLINE void simd_store(void *to, simd_i32 x)
{
	memcpy(to, &x, sizeof x);
}

KERNEL_INLINE simd_i32 simd_load_u16(const uint16_t *from)
{
	uint16_t __attribute__((vector_size(SIMD_BYTES / 2))) words;
	memcpy(&words, from, sizeof words);
#if SIMD_BYTES == 64
	return (simd_i32)_mm512_cvtepu16_epi32((__m256i)words);
#elif SIMD_BYTES == 32
	return (simd_i32)_mm256_cvtepu16_epi32((__m128i)words);
#elif defined(SIMD_X86)
	return (simd_i32)_mm_unpacklo_epi16(_mm_loadu_si64(&words), _mm_setzero_si128());
#else
	return __builtin_convertvector(words, simd_i32);
#endif
}

/* A register of i16: the lanes of `first` and then of `second`, saturated. */
KERNEL_INLINE simd_i32 simd_narrow(simd_i32 first, simd_i32 second)
{
#if SIMD_BYTES == 64
	__m512i mixed = _mm512_packs_epi32((__m512i)first, (__m512i)second);
	return (simd_i32)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), mixed);
#elif SIMD_BYTES == 32
	__m256i mixed = _mm256_packs_epi32((__m256i)first, (__m256i)second);
	return (simd_i32)_mm256_permute4x64_epi64(mixed, _MM_SHUFFLE(3, 1, 2, 0));
#elif defined(SIMD_X86)
	return (simd_i32)_mm_packs_epi32((__m128i)first, (__m128i)second);
#else
	const simd_i32 low = simd_all_i32(INT16_MIN), high = simd_all_i32(INT16_MAX);
	simd_i32 both[] = { first, second };
	typedef int16_t half __attribute__((vector_size(SIMD_BYTES / 2)));
	half halves[2];
	for (int i = 0; i < 2; i++) {
		simd_i32 x = simd_select_i32(both[i] < low, low, both[i]);
		halves[i] = __builtin_convertvector(simd_select_i32(x > high, high, x), half);
	}
	simd_i32 narrow;
	memcpy(&narrow, halves, sizeof narrow);
	return narrow;
#endif
}

/* Stores the low byte of each lane. */
KERNEL_INLINE void simd_store_u8(uint8_t *to, simd_i32 x)
{
#if defined(SIMD_X86) && SIMD_BYTES == 32
	__m256i bytes = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
	_mm_storeu_si64(
		to, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
#else
	typedef uint8_t narrow __attribute__((vector_size(SIMD_LANES)));
	narrow bytes = __builtin_convertvector(x, narrow);
	memcpy(to, &bytes, sizeof bytes);
#endif
}

/* A bit for each lane of a mask, the first lane's lowest. */
KERNEL_INLINE uint32_t simd_mask_bits(simd_i32 mask)
{
#if SIMD_BYTES == 64
	return _mm512_movepi32_mask((__m512i)mask);
#elif defined(SIMD_X86)
	return (uint32_t)SIMD_X86(movemask_ps)((simd_f32)mask);
#else
	return (uint32_t)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
#endif
}

/* The sum of the lanes, which must fit. */
KERNEL_INLINE int32_t simd_total(simd_i32 x)
{
	typedef int32_t quarter __attribute__((vector_size(16)));
	quarter parts[SIMD_BYTES / sizeof(quarter)], sum = { 0 };
	memcpy(parts, &x, sizeof parts);
	for (size_t i = 0; i < SIMD_BYTES / sizeof(quarter); i++)
		sum += parts[i];
	sum += (quarter){ sum[2], sum[3], sum[0], sum[1] };
	return sum[0] + sum[1];
}

KERNEL_INLINE bool simd_any_bit(simd_words x)
{
#if SIMD_BYTES == 64
	return _mm512_test_epi16_mask((__m512i)x, (__m512i)x) != 0;
#elif SIMD_BYTES == 32
	return !_mm256_testz_si256((__m256i)x, (__m256i)x);
#else
	uint64_t halves[2];
	memcpy(halves, &x, sizeof halves);
	return (halves[0] | halves[1]) != 0;
#endif
}

/* Not 0 in the lanes that are above `limit`. */
KERNEL_INLINE simd_words simd_words_above(simd_words x, uint16_t limit)
{
#ifdef SIMD_X86
	__auto_type limits = SIMD_X86(set1_epi16)((short)limit);
	return (simd_words)SIMD_X86(subs_epu16)((__typeof__(limits))x, limits);
#else
	return (simd_words)(x > limit);
#endif
}

/* Each lane has a word of `low` below the same word of `high`. Of every eight words, half 0 takes the first
 * four and half 1 the others. */
KERNEL_INLINE simd_wrapping simd_pair_words(simd_words low, simd_words high, int half)
{
#ifdef SIMD_X86
	typedef __typeof__(SIMD_X86(set1_epi16)(0)) native;
	return (simd_wrapping)(half ? SIMD_X86(unpackhi_epi16)((native)low, (native)high)
				    : SIMD_X86(unpacklo_epi16)((native)low, (native)high));
#else
	simd_wrapping pairs = { 0 };
	for (int i = 0; i < SIMD_LANES; i++)
		pairs[i] = low[half * SIMD_LANES + i] | (uint32_t)high[half * SIMD_LANES + i] << 16;
	return pairs;
#endif
}

/* The sum of the squares of each lane's two words, which are below 32,768. */
KERNEL_INLINE simd_wrapping simd_square_pairs(simd_wrapping pairs)
{
#ifdef SIMD_X86
	typedef __typeof__(SIMD_X86(set1_epi16)(0)) native;
	return (simd_wrapping)SIMD_X86(madd_epi16)((native)pairs, (native)pairs);
#else
	return (pairs & 0xffff) * (pairs & 0xffff) + (pairs >> 16) * (pairs >> 16);
#endif
}

/* Whether any word in a cache line's worth of them is above `limit`. */
KERNEL_INLINE bool simd_any_u16_above(const uint16_t *words, uint16_t limit)
{
	simd_words excess = { 0 };
	for (size_t at = 0; at < SIMD_CACHE_LINE; at += SIMD_BYTES)
		excess |= simd_words_above((simd_words)simd_load_i32((const char *)words + at), limit);
	return simd_any_bit(excess);
}

/* Asks for a cache line that will be read once, and should not push others out. Any address will do. */
KERNEL_INLINE void simd_prefetch_once(const void *from)
{
	__builtin_prefetch(from, 0, 0);
}

/* Stores without reading the cache line first or keeping it. Write whole lines, one after another. */
KERNEL_INLINE void simd_stream(void *to, simd_i32 x)
{
#ifdef SIMD_X86
	SIMD_X86(stream_ps)(to, (simd_f32)x);
#else
	memcpy(to, &x, sizeof x);
#endif
}

/* A release store does not order streamed data, so an entry that streams must end with this. */
KERNEL_INLINE void simd_stream_fence(void)
{
#ifdef SIMD_X86
	_mm_sfence();
#endif
}

#endif
