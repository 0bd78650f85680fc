#include "tests/plugin/test.h"

#define FIRST(axis) ((uint64_t)blockIdx.axis * blockDim.axis + threadIdx.axis)
#define STEP(axis) ((uint64_t)gridDim.axis * blockDim.axis)

extern "C" __global__ void test_census(const struct kernel_call call)
{
	kernel_result_add(&call, 0, 1);
}

/* The grid's x and y walk the two fastest axes, and its z all the others. */
extern "C" __global__ void test_index(const struct kernel_call call)
{
	uint64_t width = extent_from_last(&call, 0), height = extent_from_last(&call, 1);
	uint64_t planes = width * height ? call.dims[INDEX_DIM_ELEMENTS] / (width * height) : 0;
	for (uint64_t z = FIRST(z); z < planes; z += STEP(z))
		for (uint64_t y = FIRST(y); y < height; y += STEP(y))
			for (uint64_t x = FIRST(x); x < width; x += STEP(x))
				write_index(&call, (z * height + y) * width + x);
}

extern "C" __global__ void test_globals(const struct kernel_call call)
{
	if (kernel_thread() == 0)
		list_globals(&call);
}

extern "C" __global__ void test_increment(const struct kernel_call call)
{
	if (kernel_thread() == 0)
		increment(&call);
}

extern "C" __global__ void test_crash(const struct kernel_call call)
{
	if (kernel_thread() == 0)
		crash(&call);
}

extern "C" __global__ void test_hang(const struct kernel_call call)
{
	if (kernel_thread() == 0)
		count_from_one(&call, FAULT_OUT);
	for (;;)
		__nanosleep(1000000);
}

extern "C" __global__ void test_spin(const struct kernel_call call)
{
	if (kernel_thread() == 0)
		spin(&call);
}
