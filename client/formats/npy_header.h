/* The text at the start of a .npy file: a Python dictionary that gives the type, the order and the shape. */
#pragma once

#include "client/formats/array.h"
#include "client/formats/input.h"

struct npy_header {
	struct layout layout;
	bool big_endian, fortran_order;
	uint64_t data_offset;
};

enum { NPY_HEADER_ROOM = 1024 }; /* enough to write any layout */

bool npy_has_magic(const struct input *input);

/* Reads versions 1 to 3, and checks that the file holds all the data that the header promises. */
int npy_header_read(const struct input *input, struct npy_header *out, gpujob_error *err);

/* Version 1.0, padded to a multiple of 64 bytes and to at least `least`. Returns the length. */
size_t npy_header_format(const struct layout *layout, size_t least, char header[NPY_HEADER_ROOM]);
