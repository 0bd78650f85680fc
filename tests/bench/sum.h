/* Reads memory once in this process, with the code that the daemon uses for it. */
#pragma once

#include "kernels/isa.h"
#include "kernels/memory/memory.h"
#include "kernels/table.h"

#define SUM_KERNEL "memory.sum"

static inline uint64_t sum_of_words(const void *data, uint64_t size)
{
	static _Thread_local kernel_cpu_entry *entry;
	if (!entry)
		entry = kernel_named(SUM_KERNEL)->cpu[kernel_isa_best()];
	uint64_t sum = 0;
	struct kernel_call call = { .args[SUM_IN].data = (void *)data,
				    .dims[MEMORY_WORDS] = size / sizeof(uint32_t),
				    .results = &sum };
	entry(&call, (struct kernel_share){ .count = 1 });
	return sum;
}
