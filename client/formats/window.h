/* Rectangles of pixels. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "proto/minmax.h"

struct frame_shape {
	uint64_t rows, columns;
};

struct window {
	uint64_t top, left, rows, columns;
};

static inline bool same_shape(struct frame_shape a, struct frame_shape b)
{
	return a.rows == b.rows && a.columns == b.columns;
}

static inline struct window window_of(struct frame_shape shape)
{
	return (struct window){ 0, 0, shape.rows, shape.columns };
}

static inline struct frame_shape window_shape(struct window window)
{
	return (struct frame_shape){ window.rows, window.columns };
}

static inline uint64_t window_pixels(struct window window)
{
	return window.rows * window.columns;
}

/* All zeros if they have no pixel in common. */
static inline struct window window_overlap(struct window a, struct window b)
{
	uint64_t top = MAX(a.top, b.top), bottom = MIN(a.top + a.rows, b.top + b.rows);
	uint64_t left = MAX(a.left, b.left), right = MIN(a.left + a.columns, b.left + b.columns);
	if (top >= bottom || left >= right)
		return (struct window){ 0 };
	return (struct window){ top, left, bottom - top, right - left };
}

static inline bool window_holds(struct window outer, struct window inner)
{
	return inner.rows && inner.columns &&
	       same_shape(window_shape(window_overlap(outer, inner)), window_shape(inner));
}

/* Where `inner` starts among the pixels of `outer`. */
static inline uint64_t window_offset(struct window outer, struct window inner)
{
	return (inner.top - outer.top) * outer.columns + inner.left - outer.left;
}

/* Copies the pixels, of `size` bytes, that two images have in common. */
static inline void window_copy_by(void *(*copy)(void *, const void *, size_t), void *to,
				  struct window to_window, const void *from, struct window from_window,
				  size_t size)
{
	struct window both = window_overlap(to_window, from_window);
	bool whole_rows = both.columns == to_window.columns && both.columns == from_window.columns;
	uint64_t step = whole_rows ? both.rows : 1;
	for (uint64_t row = 0; row < both.rows; row += step)
		copy((char *)to + (window_offset(to_window, both) + row * to_window.columns) * size,
		     (const char *)from +
			     (window_offset(from_window, both) + row * from_window.columns) * size,
		     step * both.columns * size);
}

static inline void window_copy(void *to, struct window to_window, const void *from, struct window from_window,
			       size_t size)
{
	window_copy_by(memcpy, to, to_window, from, from_window, size);
}

/* Sets every byte of the pixels of an image that lie in `part`. */
static inline void window_fill(void *to, struct window to_window, struct window part, int byte, size_t size)
{
	struct window both = window_overlap(to_window, part);
	for (uint64_t row = 0; row < both.rows; row++)
		memset((char *)to + (window_offset(to_window, both) + row * to_window.columns) * size, byte,
		       both.columns * size);
}

/* A detector's modules, like its UDP ports, are numbered down each column. */
static inline struct window grid_cell(struct frame_shape whole, struct frame_shape cell, uint64_t index)
{
	uint64_t down = whole.rows / cell.rows;
	return (struct window){ index % down * cell.rows, index / down * cell.columns, cell.rows,
				cell.columns };
}

static inline uint64_t grid_cells(struct frame_shape whole, struct frame_shape cell)
{
	return whole.rows / cell.rows * (whole.columns / cell.columns);
}
