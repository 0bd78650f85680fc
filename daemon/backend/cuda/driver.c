#include "daemon/backend/cuda/driver.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>

/* A driver runs the machine code of any toolkit up to its own major version. */
enum { TOOLKIT_MAJOR = CUDA_VERSION / 1000 };

struct driver cu;

static const struct diagnosis {
	CUresult result;
	int code;
	const char *advice;
} diagnoses[] = {
	{ CUDA_ERROR_OUT_OF_MEMORY, -ENOMEM, NULL },
	{ CUDA_ERROR_STUB_LIBRARY, -ENODEV,
	  "libcuda.so.1 is the Toolkit's stub; install the NVIDIA driver and take stubs/ off the library "
	  "path" },
	{ CUDA_ERROR_NO_DEVICE, -ENODEV, "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES" },
	{ CUDA_ERROR_DEVICE_UNAVAILABLE, -EBUSY,
	  "the GPU's compute mode shuts this process out; see nvidia-smi" },
	{ CUDA_ERROR_UNKNOWN, -EIO,
	  "the driver gives no cause; check the GPU and its compute mode with nvidia-smi" },
	{ CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, -ENODEV,
	  "the driver's library and kernel module differ in version; reboot or reinstall the driver" },
	{ CUDA_ERROR_UNSUPPORTED_PTX_VERSION, -ENOTSUP,
	  "the NVIDIA driver is too old; update it, or build with an older CUDA Toolkit" },
	{ CUDA_ERROR_NO_BINARY_FOR_GPU, -ENOTSUP, "the GPU must have compute capability 7.5 or later" },
};

int driver_fail(struct error *err, CUresult result, const char *format, ...)
{
	char what[ERROR_MESSAGE_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(what, sizeof what, format, arguments);
	va_end(arguments);

	struct diagnosis diagnosis = { .code = -EIO };
	for (size_t i = 0; i < sizeof diagnoses / sizeof *diagnoses; i++)
		if (diagnoses[i].result == result)
			diagnosis = diagnoses[i];
	const char *name = NULL, *words = diagnosis.advice;
	if (cu.GetErrorString) {
		cu.GetErrorName(result, &name);
		if (!words)
			cu.GetErrorString(result, &words);
	}
	return fail(err, diagnosis.code, "%s: %s (%s, %d)", what, words ? words : "unknown error",
		    name ? name : "CUDA error", (int)result);
}

static int too_old(struct error *err, const char *evidence, const char *detail)
{
	return fail(err, -ENOTSUP, "the NVIDIA driver is too old (%s %s): install one for CUDA %d or later",
		    evidence, detail, TOOLKIT_MAJOR);
}

/* This call alone is safe to ask of a driver of any age, as its name and prototype have never changed. */
static int check_version(void *library, struct error *err)
{
	PFN_cuDriverGetVersion_v2020 get = (PFN_cuDriverGetVersion_v2020)dlsym(library, "cuDriverGetVersion");
	int version = 0;
	CUresult result = get ? get(&version) : CUDA_ERROR_NOT_FOUND;
	if (result)
		return driver_fail(err, result, "cannot use the NVIDIA driver");
	if (version / 1000 >= TOOLKIT_MAJOR)
		return 0;
	char number[32];
	snprintf(number, sizeof number, "%d.%d", version / 1000, version % 1000 / 10);
	return too_old(err, "it supports CUDA", number);
}

static int resolve_calls(void *library, struct error *err)
{
	static const struct {
		const char *name;
		int version;
		void **address;
	} calls[] = {
#define X(name, version) { "cu" #name, version, (void **)&cu.name },
		DRIVER_CALLS(X)
#undef X
	};
	PFN_cuGetProcAddress_v12000 find = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
	if (!find)
		return too_old(err, "it lacks", "cuGetProcAddress_v2");
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
		CUresult result = find(calls[i].name, calls[i].address, calls[i].version,
				       CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
		if (result)
			return driver_fail(err, result, "cannot use the NVIDIA driver");
		if (!*calls[i].address)
			return too_old(err, "it lacks", calls[i].name);
	}
	return 0;
}

int driver_load(struct error *err)
{
	/* Streams that share a hardware queue wait for each other, and by default there are only 8 queues. */
	setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", 0);
	/* Loading a kernel at its first use can stall every stream. */
	setenv("CUDA_MODULE_LOADING", "EAGER", 0);

	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library)
		return fail(err, -ENODEV, "no NVIDIA driver was found (%s): install it, or use --backend cpu",
			    dlerror());
	int rc = check_version(library, err);
	if (rc == 0)
		rc = resolve_calls(library, err);
	if (rc < 0)
		return rc;
	CUresult result = cu.Init(0);
	return result ? driver_fail(err, result, "cannot start the NVIDIA driver") : 0;
}
