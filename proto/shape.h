/* The size rules of a manifest: each array's element count is a product of numbers and named dims. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SHAPE_MAX_RANK = 8, SHAPE_MAX_DIMS = 8, SHAPE_NO_DIM = -1 };

struct shape {
	unsigned rank;
	struct shape_axis {
		int dim; /* or SHAPE_NO_DIM, and then: */
		uint64_t extent;
	} axes[SHAPE_MAX_RANK];
};

struct shape_dims {
	uint32_t known; /* a bit per dim */
	uint64_t value[SHAPE_MAX_DIMS];
};

/* Sets the shape's one unknown dim, if it has exactly one, to what `elements` makes it, rounding down.
 * Returns whether it did. */
bool shape_infer(const struct shape *shape, uint64_t elements, struct shape_dims *dims);

/* Counts an unknown dim as 0, and gives UINT64_MAX on overflow. */
uint64_t shape_elements(const struct shape *shape, const struct shape_dims *dims);

static inline uint64_t shape_extent(struct shape_axis axis, const struct shape_dims *dims)
{
	return axis.dim == SHAPE_NO_DIM ? axis.extent : dims->value[axis.dim];
}

/* The bytes in an element of "u8", "f32" and so on; 0 if there is no such type. */
uint32_t type_size(const char *type);
