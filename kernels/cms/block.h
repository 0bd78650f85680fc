/* What the family's CUDA entries share. */
#pragma once

#include "kernels/block.h"
#include "kernels/cms/cms.h"

/* The blocks of a grid of any shape, as a CPU entry sees its threads. */
KERNEL_INLINE struct kernel_share block_share(void)
{
	struct kernel_share share = { (unsigned)block_number(), (unsigned)block_count(), 0 };
	return share;
}

KERNEL_INLINE uint32_t bits_below(uint32_t i)
{
	return (1U << i % CMS_GROUP) - 1;
}

KERNEL_INLINE void set_bit(uint32_t *bits, uint64_t i)
{
	atomicOr(&bits[i / CMS_GROUP], 1U << i % CMS_GROUP);
}
