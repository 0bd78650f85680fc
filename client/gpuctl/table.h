/* Columns as wide as their contents, within the width of the screen. */
#pragma once

#include "client/gpuctl/text.h"

#include <stddef.h>

enum { TABLE_MAX_COLUMNS = 12 };

struct column {
	const char *title;
	enum {
		ALIGN_RIGHT,
		ALIGN_LEFT,
		ALIGN_LEFT_CUT
	} align; /* the last gives way when the table is too wide */
};

struct table {
	const struct column *columns; /* ends with a row of zeros */
	struct cell *cells;
	size_t cell_count;
};

/* Adds the next cell, row by row. */
__attribute__((format(printf, 3, 4))) void table_add(struct table *table, enum style style,
						     const char *format, ...);

/* Prints the table to stdout, and empties it. */
void table_flush(struct table *table);
