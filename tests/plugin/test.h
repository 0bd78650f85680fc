/* Kernels that only the tests need. */
#pragma once

#include "kernels/kernel.h"

enum { INDEX_MAX_RANK = 7 };
enum { INDEX_OUT, INDEX_RANK, INDEX_EXTENTS };
enum { INDEX_DIM_ELEMENTS, INDEX_DIM_RANK };

enum { GLOBALS_OUT, GLOBALS_SCALAR, GLOBALS_VECTOR, GLOBALS_ROW, GLOBALS_TABLE };
enum { INCREMENT_SCALAR };

enum { FAULT_OUT, CRASH_IN }; /* of test.crash and test.hang */
enum { SPIN_COUNT, SPIN_OUT };
enum { FAULT_DIM_WORDS };

KERNEL_CPU_DECLARE(test_census);
KERNEL_CPU_DECLARE(test_index);
KERNEL_CPU_DECLARE(test_globals);
KERNEL_CPU_DECLARE(test_increment);
KERNEL_CPU_DECLARE(test_crash);
KERNEL_CPU_DECLARE(test_hang);
KERNEL_CPU_DECLARE(test_spin);

/* Counted from the fastest axis; 1 beyond the slowest. */
KERNEL_INLINE uint64_t extent_from_last(const struct kernel_call *call, uint64_t axis)
{
	uint64_t rank = call->dims[INDEX_DIM_RANK];
	return axis < rank ? (uint64_t)call->args[INDEX_EXTENTS + rank - 1 - axis].integer : 1;
}

KERNEL_INLINE void write_index(const struct kernel_call *call, uint64_t element)
{
	uint64_t rank = call->dims[INDEX_DIM_RANK];
	uint32_t *index = (uint32_t *)call->args[INDEX_OUT].data + element * rank;
	for (uint64_t axis = 0; axis < rank; axis++) {
		index[rank - 1 - axis] = (uint32_t)(element % extent_from_last(call, axis));
		element /= extent_from_last(call, axis);
	}
}

KERNEL_INLINE void list_globals(const struct kernel_call *call)
{
	double *out = (double *)call->args[GLOBALS_OUT].data;
	*out++ = *(const uint32_t *)call->args[GLOBALS_SCALAR].data;
	for (int i = 0; i < 4; i++)
		*out++ = ((const float *)call->args[GLOBALS_VECTOR].data)[i];
	for (int i = 0; i < 5; i++)
		*out++ = ((const int16_t *)call->args[GLOBALS_ROW].data)[i];
	for (int i = 0; i < 2 * 3; i++)
		*out++ = ((const double *)call->args[GLOBALS_TABLE].data)[i];
}

KERNEL_INLINE void increment(const struct kernel_call *call)
{
	kernel_result_add(call, 0, ++*(uint32_t *)call->args[INCREMENT_SCALAR].data);
}

KERNEL_INLINE void count_from_one(const struct kernel_call *call, unsigned param)
{
	volatile uint32_t *out = (volatile uint32_t *)call->args[param].data;
	for (uint64_t i = 0; out && i < call->dims[FAULT_DIM_WORDS]; i++)
		out[i] = (uint32_t)i + 1;
}

KERNEL_INLINE void crash(const struct kernel_call *call)
{
	volatile uintptr_t nowhere = 64;
	count_from_one(call, FAULT_OUT);
	*(volatile uint32_t *)nowhere = 1;
}

KERNEL_INLINE void spin(const struct kernel_call *call)
{
	/* Each step needs the last, so no compiler can take a short cut. */
	uint64_t state = 1;
	for (uint64_t step = 0; step < (uint64_t)call->args[SPIN_COUNT].integer; step++)
		state = (state ^ state >> 29) * 6364136223846793005U + 1;
	kernel_result_add(call, 0, state);
	count_from_one(call, SPIN_OUT);
}
