/* Small general kernels on arrays of words. */
#pragma once

#include "kernels/kernel.h"

enum { MEMORY_WORDS }; /* the dim of every kernel here */
enum { SUM_IN };
enum { AFFINE_IN, AFFINE_OUT, AFFINE_SCALE, AFFINE_ADD };
enum { ACCUMULATE_IN, ACCUMULATE_TOTAL };

KERNEL_CPU_DECLARE(memory_sum);
KERNEL_CPU_DECLARE(memory_affine);
KERNEL_CPU_DECLARE(memory_accumulate);

KERNEL_INLINE uint32_t affine_word(uint32_t word, uint32_t scale, uint32_t add)
{
	return word * scale + add;
}
