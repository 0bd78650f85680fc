/* Raw u16 detector frames, read in order from one or more files.
 *
 *   .npy  u16[..., rows, columns]
 *   .dat  each frame after a u64 frame number and a u64 bunch id
 *   .bin  frames and nothing else */
#pragma once

#include "client/formats/array.h"
#include "gpujob.h"

struct frame_shape {
	uint64_t rows, columns;
};

enum { MODULE_ROWS = 512, MODULE_COLUMNS = 1024, FRAME_MAX_PIXELS = 1 << 28 };

int frame_shape_check(struct frame_shape shape, gpujob_error *err); /* 1 to FRAME_MAX_PIXELS */

struct frames;

struct frames_info {
	struct frame_shape shape;
	uint64_t count;
	/* One .npy file's own. Otherwise [count, rows, columns], or [rows, columns] for a lone .bin frame. */
	struct layout layout;
};

/* Checks every file. All have one frame shape: `shape` unless that is zeros, else the first file's, which is
 * a module's if it has no header. `paths` must outlive the source. */
int frames_open(const char *const *paths, size_t count, struct frame_shape shape, struct frames **out,
		gpujob_error *err);

const struct frames_info *frames_info(const struct frames *frames);

/* Reads the next frames straight into `to`. Returns how many: fewer than `max` only at the end. */
int frames_read(struct frames *frames, uint16_t *to, int max, gpujob_error *err);

void frames_close(struct frames *frames); /* NULL is fine */
