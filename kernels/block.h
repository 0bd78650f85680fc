/* For CUDA entries whose threads work together, in blocks and grids of any shape. */
#pragma once

#include "kernels/kernel.h"

/* Limits the registers so that a block of any size can run. */
#define ANY_BLOCK __launch_bounds__(1024)

KERNEL_INLINE uint32_t block_thread(void)
{
	return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

KERNEL_INLINE uint32_t block_threads(void)
{
	return blockDim.x * blockDim.y * blockDim.z;
}

KERNEL_INLINE uint64_t block_number(void)
{
	return ((uint64_t)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

KERNEL_INLINE uint64_t block_count(void)
{
	return (uint64_t)gridDim.x * gridDim.y * gridDim.z;
}
