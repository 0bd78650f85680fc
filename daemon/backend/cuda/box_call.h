/* The parameters of the entries in box.cu. Both compilers read this header. */
#pragma once

#include "daemon/backend/box.h"

enum { BOX_MAX_UNIT = 16, BOX_MAX_PATTERN = 1024 };

/* A grid's x axis goes along a run and its y axis across the runs. */
struct box_call {
	struct box box;
	uint64_t points;
	unsigned char *to;
	const unsigned char *from;
	uint32_t unit; /* bytes moved at once: a power of two that divides the addresses, pitches and run */
};

struct box_fill_call {
	struct box_call call;
	uint32_t period; /* the bytes of the pattern, repeated up to a multiple of the unit */
	uint32_t pattern[BOX_MAX_PATTERN / 4];
};
