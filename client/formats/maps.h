/* Per-pixel constants: pedestals, gains and masks, from .npy or headerless .bin files. */
#pragma once

#include "client/formats/frames.h"

/* Loads a stack of maps, in any real element type, as f64[maps, rows, columns]. `counts` lists how many
 * maps the file may have and ends with 0. `what` names the constants in messages, as in "gain".
 * A .bin file is f32 or f64, whichever fits its length; if both do, whichever gives believable values. */
int maps_load(const char *path, const char *what, struct frame_shape shape, const unsigned *counts,
	      struct array *out, gpujob_error *err);

/* Loads one map of any integer or bool type as u8[rows, columns], with 1 for every value but 0. */
int mask_load(const char *path, struct frame_shape shape, struct array *out, gpujob_error *err);
