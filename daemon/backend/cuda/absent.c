/* The CUDA back end of a build without the Toolkit. */
#include "daemon/backend/backend.h"

static int absent_open(const struct backend_config *config, struct device_info *info, struct error *err)
{
	(void)config;
	(void)info;
	return fail(err, -ENOTSUP,
		    "this build has no CUDA support: install the CUDA Toolkit 12 or later and build again");
}

const struct backend cuda_backend = { .name = "cuda", .open = absent_open };
