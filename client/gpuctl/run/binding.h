/* A kernel's parameters, as its manifest describes them and as the command line fills them in. */
#pragma once

#include "client/formats/npy.h"
#include "client/gpuctl/command.h"
#include "proto/job.h"
#include "proto/shape.h"

#include <jansson.h>

struct parameter {
	const char *name;
	enum element type;
	bool reads, writes; /* a scalar does neither */
	bool required;
	bool variable; /* only part of it is written */
	struct shape shape;

	const char *value; /* NULL if it was left out */
	bool is_file;
	struct layout layout; /* of the array, once it is opened or worked out */
	gpujob_arg arg;       /* of a scalar */
};

/* Its strings belong to the manifest and the command line. */
struct binding {
	const char *kernel;
	struct parameter params[JOB_MAX_ARGS];
	unsigned count;
	const char *dim_names[SHAPE_MAX_DIMS];
	unsigned dim_count;
	struct shape_dims dims;
	int batch; /* the dim along which a job may be cut, or SHAPE_NO_DIM */
};

/* Takes the PARAM=VALUE words after the kernel's name. Returns 0, or prints what is wrong and returns the
 * exit status. */
int binding_parse(struct binding *binding, const json_t *manifest, const struct call *call);

/* Checks the layouts of the arrays that are read, and sets those of the arrays that are only written. */
int binding_solve(struct binding *binding, gpujob_error *err);

/* Such as "u16[frames,pixels]". Returned by value, like layout_text(). */
struct rule_text {
	char text[96];
} rule_text(const struct binding *binding, const struct parameter *param);
