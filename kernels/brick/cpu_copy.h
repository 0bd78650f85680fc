/* Copies of a few bytes, whose number the compiler knows. */
#pragma once

#include "kernels/simd.h"

/* memcpy() would be expanded in halves of a register. */
KERNEL_INLINE void copy_bytes(void *to, const void *from, size_t size)
{
	typedef char __attribute__((vector_size(SIMD_BYTES), aligned(1), may_alias)) whole;
	if (size % SIMD_BYTES) {
		memcpy(to, from, size);
		return;
	}
	for (size_t i = 0; i < size / SIMD_BYTES; i++)
		((whole *)to)[i] = ((const whole *)from)[i];
}

/* As simd_stream(). `size` is a power of two from 16 on, and `to` is aligned to it. */
KERNEL_INLINE void stream_bytes(void *to, const void *from, size_t size)
{
#ifdef SIMD_X86
	if (size < SIMD_BYTES) {
		for (size_t i = 0; i < size / sizeof(float); i += 4)
			_mm_stream_ps((float *)to + i, _mm_loadu_ps((const float *)from + i));
		return;
	}
#endif
	for (size_t i = 0; i < size / sizeof(float); i += SIMD_LANES)
		simd_stream((float *)to + i, simd_bits(simd_load_f32((const float *)from + i)));
}
