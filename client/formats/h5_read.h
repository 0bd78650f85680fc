/* Whole datasets from HDF5 files. */
#pragma once

#include "client/formats/array.h"
#include "client/formats/input.h"

bool h5_has_magic(const struct input *input);

/* The shape of a dataset of numbers. Its type is f64 if they are reals and i64 otherwise, as h5_read() gives
 * them. -ENODATA if the file has no such dataset. */
int h5_layout(const char *path, const char *dataset, struct layout *out, gpujob_error *err);

/* The caller frees *out with array_free(). */
int h5_read(const char *path, const char *dataset, const struct layout *layout, struct array *out,
	    gpujob_error *err);
