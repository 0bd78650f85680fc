/* Per-pixel constants: pedestals, gains and masks, from .npy, HDF5 or headerless .bin files. */
#pragma once

#include "client/formats/frames.h"

struct maps_request {
	const char *what;       /* names the constants in messages, as in "gain" */
	const char *dataset;    /* where an HDF5 file has them */
	const unsigned *counts; /* how many maps the file may have; ends with 0 */
	bool mask;              /* integers or bools, not reals */
};

/* Loads the maps of the pixels that `frames` show, as f64[maps, rows, columns]. The file may have just those,
 * or the whole detector, with its modules either stacked along the rows or where they lie. A .bin file has
 * one module. It is f32 or f64, whichever fits its length; if both do, whichever gives believable values. */
int maps_load_for(const char *path, const struct maps_request *request, const struct frames_info *frames,
		  struct array *out, gpujob_error *err);

/* Describes frames that show all of a detector of one module. */
struct frames_info maps_plain(struct frame_shape shape);

/* The shape of the detector's modules when they are stacked along the rows. */
struct frame_shape maps_stacked_shape(const struct frames_info *frames);

/* Copies one map of `size` bytes a pixel from the frames' shape to the stack. */
void maps_stack(const struct frames_info *frames, void *stack, const void *from, size_t size);
