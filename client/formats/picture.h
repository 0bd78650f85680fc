/* An image of numbers as a PNG, with its colour scale underneath. */
#pragma once

#include "client/formats/output.h"
#include "client/formats/window.h"

/* The scale spans the finite values but for the extreme few, and is compressed towards the top where they
 * have a long tail. NaN is grey and +inf is white. A small image is enlarged. Row 0 is at the top. */
int picture_write(struct output *output, struct frame_shape shape, const float *values, gpujob_error *err);
