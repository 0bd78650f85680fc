/* The baselines on a GPU: the driver calls that a program with a CUDA context of its own would make. */
#pragma once

#include "kernels/kernel.h"
#include "tests/bench/bench.h"

enum { BARE_STREAMS = 4 };

struct bare_gpu {
	int (*open)(int native_handle, gpujob_error *err); /* does nothing if it is open */
	void (*close)(void);

	/* Both last until release(), which waits for every stream first. */
	int (*pin)(const gpujob_memory *region, gpujob_error *err);
	int (*allocate)(uint64_t size, char **device, gpujob_error *err);
	void (*release)(void);

	/* These queue work on a stream. wait() reports the first of them that failed. */
	void (*upload)(unsigned stream, char *device, const void *host, uint64_t size);
	void (*upload_rows)(unsigned stream, char *device, const void *host, uint64_t width, uint64_t rows,
			    uint64_t host_pitch);
	void (*download)(unsigned stream, void *host, const char *device, uint64_t size);
	void (*copy)(unsigned stream, char *to, const char *from, uint64_t size); /* within the device */
	void (*launch)(unsigned stream, const struct kernel *kernel, const struct kernel_call *call);
	int (*wait)(unsigned stream, gpujob_error *err);
};

/* Only in a build with CUDA. */
extern const struct bare_gpu bare_cuda;
