#include "tests/plugin/test.h"

#include <signal.h>
#include <unistd.h>

void KERNEL_CPU(test_census)(const struct kernel_call *call, struct kernel_share share)
{
	kernel_result_add(call, 0, 1);
}

void KERNEL_CPU(test_index)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, call->dims[INDEX_DIM_ELEMENTS], 1);
	for (uint64_t element = part.begin; element < part.end; element++)
		write_index(call, element);
}

void KERNEL_CPU(test_globals)(const struct kernel_call *call, struct kernel_share share)
{
	if (share.index == 0)
		list_globals(call);
}

void KERNEL_CPU(test_increment)(const struct kernel_call *call, struct kernel_share share)
{
	if (share.index == 0)
		increment(call);
}

void KERNEL_CPU(test_crash)(const struct kernel_call *call, struct kernel_share share)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	signal(SIGSEGV, SIG_DFL); /* A sanitizer's report would fail the test. */
#endif
	if (share.index == 0)
		crash(call);
}

void KERNEL_CPU(test_hang)(const struct kernel_call *call, struct kernel_share share)
{
	if (share.index == 0)
		count_from_one(call, FAULT_OUT);
	for (;;)
		pause();
}

void KERNEL_CPU(test_spin)(const struct kernel_call *call, struct kernel_share share)
{
	if (share.index == 0)
		spin(call);
}
