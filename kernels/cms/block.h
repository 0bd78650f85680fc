/* For CUDA entries whose threads work together, in blocks of any shape. */
#pragma once

#include "kernels/cms/cms.h"

/* Limits the registers so that a block of any size can run. */
#define ANY_BLOCK __launch_bounds__(1024)

KERNEL_INLINE uint32_t block_threads(void)
{
	return blockDim.x * blockDim.y * blockDim.z;
}

KERNEL_INLINE uint32_t block_thread(void)
{
	return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

/* The blocks of a grid of any shape, as a CPU entry sees its threads. */
KERNEL_INLINE struct kernel_share block_share(void)
{
	struct kernel_share share = { (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x,
				      gridDim.x * gridDim.y * gridDim.z, 0 };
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
