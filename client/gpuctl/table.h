/* Columns as wide as their contents, within the width of the screen. */
#pragma once

#include "client/gpuctl/text.h"

#include <stddef.h>

enum { TABLE_MAX_COLUMNS = 12 };

enum column_layout {
	ALIGN_RIGHT = 0,
	ALIGN_LEFT = 1,
	ALIGN_LEFT_CUT = 2, /* gives way when the table is too wide */
	KEEP_END = 4,       /* and does so in the middle, as names end with their number */
	SHOW_IF_ANY = 8,    /* left out while every cell is 0, - or empty */
	SHOW_IF_ROOM = 16,  /* left out if the column that gives way would get too narrow to read */
};

struct column {
	const char *title;
	unsigned layout;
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
