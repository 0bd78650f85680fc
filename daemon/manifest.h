/* The kernels' manifests, parsed once: as rules for the validator, and as JSON for clients. */
#pragma once

#include <jansson.h>

#include "kernels/kernel.h"
#include "proto/error.h"
#include "proto/shape.h"

struct param_rule {
	const struct kernel_param *param;
	uint32_t item_size;
	struct shape shape; /* of an array */
	bool batched;       /* its slowest axis is the kernel's batch dim */
	int dim;            /* the dim that a scalar sets, or SHAPE_NO_DIM */
};

struct manifest {
	const struct kernel *kernel;
	unsigned param_count, dim_count, result_count;
	int batch; /* a dim, or SHAPE_NO_DIM */
	struct param_rule params[KERNEL_MAX_PARAMS];
};

/* Whether a family follows the rules of kernel.h and could join the table. */
int manifests_check(const struct kernel_family *family, struct error *err);

/* Parses those that are new in the table. */
void manifests_load(void);

/* NULL past the last kernel. */
const struct manifest *manifest_at(size_t number);

extern const char *const manifest_access_names[KERNEL_READ_WRITE + 1];

/* Those from the kernel numbered `first` on. */
json_t *manifests_to_json(size_t first);
