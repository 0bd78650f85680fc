/* The CUDA driver, loaded at run time: cuMemAlloc() is called as cu.MemAlloc(). */
#pragma once

#include "proto/error.h"

#include <cudaTypedefs.h>
#include <stdint.h>

/* The version picks a call's prototype, so it is fixed here and never follows the toolkit or the driver. */
#define DRIVER_CALLS(X)                   \
	X(GetErrorName, 6000)             \
	X(GetErrorString, 6000)           \
	X(Init, 2000)                     \
	X(DeviceGetCount, 2000)           \
	X(DeviceGet, 2000)                \
	X(DeviceGetName, 2000)            \
	X(DeviceGetAttribute, 2000)       \
	X(DeviceGetPCIBusId, 4010)        \
	X(DevicePrimaryCtxRetain, 7000)   \
	X(DevicePrimaryCtxRelease, 11000) \
	X(CtxSetCurrent, 4000)            \
	X(MemGetInfo, 3020)               \
	X(MemAlloc, 3020)                 \
	X(MemFree, 3020)                  \
	X(MemHostAlloc, 2020)             \
	X(MemFreeHost, 2000)              \
	X(MemHostRegister, 6050)          \
	X(MemHostUnregister, 4000)        \
	X(MemHostGetDevicePointer, 3020)  \
	X(MemcpyHtoDAsync, 3020)          \
	X(MemcpyDtoHAsync, 3020)          \
	X(MemcpyDtoDAsync, 3020)          \
	X(Memcpy2DAsync, 3020)            \
	X(MemsetD8Async, 3020)            \
	X(MemsetD16Async, 3020)           \
	X(MemsetD32Async, 3020)           \
	X(ModuleLoadData, 2000)           \
	X(ModuleUnload, 2000)             \
	X(ModuleGetFunction, 2000)        \
	X(FuncGetAttribute, 2020)         \
	X(LaunchKernel, 4000)             \
	X(StreamCreate, 2000)             \
	X(StreamDestroy, 4000)            \
	X(StreamQuery, 2000)              \
	X(StreamSynchronize, 2000)        \
	X(StreamWaitEvent, 3020)          \
	X(EventCreate, 2000)              \
	X(EventDestroy, 4000)             \
	X(EventRecord, 2000)              \
	X(EventQuery, 2000)               \
	X(EventElapsedTime, 2000)

struct driver {
#define X(name, version) PFN_cu##name##_v##version name;
	DRIVER_CALLS(X)
#undef X
};

extern struct driver cu;

/* Loads and initialises the driver. It stays loaded, since it has threads of its own. */
int driver_load(struct error *err);

/* Like fail(), followed by the driver's words for `result` and by the cure, where one is known. */
int driver_fail(struct error *err, CUresult result, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Leaves a function that returns a CUresult if `call` fails. */
#define CU_TRY(call)                         \
	do {                                 \
		CUresult result_ = (call);   \
		if (result_ != CUDA_SUCCESS) \
			return result_;      \
	} while (0)

/* Kernels take device addresses as pointers, and the driver takes them as integers. */
static inline CUdeviceptr device_address(const void *pointer)
{
	return (uintptr_t)pointer;
}

static inline void *device_pointer(CUdeviceptr address)
{
	return (void *)(uintptr_t)address;
}
