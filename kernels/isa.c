#include "kernels/isa.h"

const char *const kernel_isa_names[KERNEL_ISA_COUNT] = { "baseline", "avx2", "avx512" };

enum kernel_isa kernel_isa_best(void)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
	    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
		return KERNEL_AVX512;
	if (__builtin_cpu_supports("avx2"))
		return KERNEL_AVX2;
#endif
	return KERNEL_BASELINE;
}
