/* Where a detector's modules lie: a text file with a "row column" line for each, and '#' comments. */
#pragma once

#include "gpujob.h"

enum { ORIGINS_MAX = 128, ORIGIN_LARGEST = 60000 };

struct origins {
	uint32_t count;
	uint32_t place[ORIGINS_MAX][2]; /* row, column */
};

int origins_parse(const void *bytes, size_t size, struct origins *out, gpujob_error *err);
int origins_load(const char *path, struct origins *out, gpujob_error *err);
