/* The few things that a CPU entry cannot say in portable C. Arithmetic does not belong here: the compiler
 * vectorises plain loops over a kernel's own header. */
#pragma once

#include "kernels/kernel.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { SIMD_LINE = 64 }; /* bytes in a cache line */

/* Copies a line to an aligned place without reading that place first or keeping it in the cache. */
KERNEL_INLINE void simd_stream_line(void *to, const void *from)
{
#if defined(__AVX512F__)
	_mm512_stream_si512(to, _mm512_loadu_si512(from));
#elif defined(__AVX2__)
	for (int i = 0; i < 2; i++)
		_mm256_stream_si256((__m256i *)to + i, _mm256_loadu_si256((const __m256i *)from + i));
#elif defined(__x86_64__)
	for (int i = 0; i < 4; i++)
		_mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i *)from + i));
#else
	memcpy(to, from, SIMD_LINE);
#endif
}

/* A release store does not order streamed lines, so an entry that streams must end with this. */
KERNEL_INLINE void simd_stream_fence(void)
{
#ifdef __x86_64__
	_mm_sfence();
#endif
}

/* Whether any word in a line's worth of them, at any alignment, has one of `bits` set. */
KERNEL_INLINE bool simd_any_u16(const uint16_t *words, uint16_t bits)
{
#if defined(__AVX512BW__)
	return _mm512_test_epi16_mask(_mm512_loadu_si512(words), _mm512_set1_epi16((short)bits)) != 0;
#elif defined(__AVX2__)
	const __m256i *halves = (const __m256i *)words;
	__m256i all = _mm256_or_si256(_mm256_loadu_si256(halves), _mm256_loadu_si256(halves + 1));
	return !_mm256_testz_si256(all, _mm256_set1_epi16((short)bits));
#else
	uint64_t all = 0;
	for (size_t i = 0; i < SIMD_LINE / sizeof *words; i += 4) {
		uint64_t four;
		memcpy(&four, words + i, sizeof four);
		all |= four;
	}
	return (all & bits * UINT64_C(0x0001000100010001)) != 0;
#endif
}
