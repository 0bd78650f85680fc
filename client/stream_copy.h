/* Copying into a region, for a device to read. */
#pragma once

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

/* As memcpy(), but around the cache. The device read these lines last, and taking each back from the cache
 * of another core takes longer than writing it to memory. */
static inline void *stream_copy(void *to, const void *from, size_t size)
{
	enum { LEAST_BYTES = 1 << 16, LINE = 64, AHEAD = 1024 };
	if (size < LEAST_BYTES)
		return memcpy(to, from, size);
	char *target = to;
	const char *source = from;
	size_t at = -(uintptr_t)to % LINE;
	memcpy(target, source, at);
	for (; at + LINE <= size; at += LINE) {
		if (at + AHEAD < size)
			__builtin_prefetch(source + at + AHEAD);
#pragma GCC unroll 4
		for (size_t i = at; i < at + LINE; i += sizeof(__m128i))
			_mm_stream_si128((__m128i *)(target + i),
					 _mm_loadu_si128((const __m128i *)(source + i)));
	}
	memcpy(target + at, source + at, size - at);
	_mm_sfence(); /* the release store that submits a job does not order streaming stores */
	return to;
}
#else
#define stream_copy memcpy
#endif
