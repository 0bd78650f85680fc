/* A site's own kernels, from one source for the CPU and the GPU. docs/plugins.md is the guide.
 *
 * The source is compiled as C and as CUDA C, so it keeps to what both accept. */
#pragma once

#include "kernel.h"

#define KERNEL_TEXT_(...) #__VA_ARGS__
#define KERNEL_TEXT(macro) KERNEL_TEXT_(macro)
#define KERNEL_MANIFEST_TEXT(kernels) \
	"{\"interface\":" KERNEL_TEXT(KERNEL_INTERFACE) ",\"kernels\":[" kernels "]}"

/* Once in a source: a JSON object for each kernel, as `gpuctl kernels NAME --json` prints one. */
#if defined(__CUDACC_RTC__)
#define KERNEL_MANIFEST(...)                                                    \
	extern "C" {                                                            \
	__device__ char gpujob_manifest[] = KERNEL_MANIFEST_TEXT(#__VA_ARGS__); \
	}
#elif defined(__CUDACC__)
#define KERNEL_MANIFEST(...)
#else
#define KERNEL_MANIFEST(...)                                                                                \
	extern const unsigned char KERNEL_IMAGE[];                                                          \
	__attribute__((weak, visibility("default"))) const struct kernel_plugin gpujob_plugin = {           \
		KERNEL_INTERFACE, NULL, KERNEL_MANIFEST_TEXT(#__VA_ARGS__), KERNEL_CUDA_IMAGE(KERNEL_IMAGE) \
	};
#endif

/* KERNEL_ENTRY(site_scale) { ... } is the code of the kernel "site.scale". It sees `call`, and runs on many
 * threads at once. Within it, KERNEL_FOR(i, count) gives each thread its part of 0..count. */
#ifdef __CUDACC__
#define KERNEL_ENTRY(name)                                              \
	KERNEL_INLINE void name##_body(const struct kernel_call *call); \
	extern "C" __global__ void name(const struct kernel_call call)  \
	{                                                               \
		name##_body(&call);                                     \
	}                                                               \
	KERNEL_INLINE void name##_body(const struct kernel_call *call)
#define KERNEL_FOR(i, count) \
	for (uint64_t i = kernel_thread(), i##_end = (count); i < i##_end; i += kernel_threads())
#else
#define KERNEL_ENTRY(name)                                                        \
	__attribute__((visibility("default"))) kernel_cpu_entry KERNEL_CPU(name); \
	void KERNEL_CPU(name)(const struct kernel_call *call, struct kernel_share share)
#define KERNEL_FOR(i, count)                                                                                \
	for (uint64_t i = kernel_part(share, count, 64).begin, i##_end = kernel_part(share, count, 64).end; \
	     i < i##_end; i++)
#endif
