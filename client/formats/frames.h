/* Raw u16 detector frames, read in order from files, a stream or memory.
 *
 *   .npy                u16[..., rows, columns]
 *   .dat                each frame after a u64 frame number and a u64 bunch id
 *   .bin                frames and nothing else
 *   NAME_master_I.json  an slsReceiver run; the master file of version 6 ends in .raw
 *   tcp://HOST:PORT     slsReceiver's live stream; PORT may be a range, as in 30001-30004
 *
 * Pixels that the detector's packets did not bring hold LOST_WORD. One thread at a time may use a source. */
#pragma once

#include "client/formats/array.h"
#include "client/formats/notes.h"
#include "client/formats/window.h"
#include "gpujob.h"

enum { MODULE_ROWS = 512, MODULE_COLUMNS = 1024, FRAME_MAX_PIXELS = 1 << 28, LOST_WORD = 0xFFFF };

#define FRAMES_ENDLESS UINT64_MAX

int frame_shape_check(struct frame_shape shape, gpujob_error *err); /* 1 to FRAME_MAX_PIXELS */

struct frames;

struct frames_info {
	struct frame_shape shape;
	uint64_t count; /* of a stream, the most to read: FRAMES_ENDLESS unless some were selected */
	/* One .npy file's own. Otherwise [count, rows, columns], or [rows, columns] for a lone .bin frame. */
	struct layout layout;

	struct frame_shape detector; /* all of it, with its modules side by side and no gaps */
	struct frame_shape module;   /* the detector's own shape if that is not a grid of modules */
	struct window window;        /* the part of the detector that the frames show */
	bool live;
	bool moench, hg0; /* as far as the source says */
	double exposure;  /* seconds; 0 if unknown */
	unsigned cell;    /* of its first frame, as in frame_tag */
};

struct frame_tag {
	uint64_t number; /* the detector's; where the format has none, the frame's place, from 1 */
	uint64_t bunch_id;
	uint64_t missing_packets;
	uint64_t skipped; /* frame numbers that the source leaves out before this one */
	unsigned cell;    /* 1 more than its storage cell; 0 if unknown */
};

bool frames_is_stream(const char *path);

/* Checks every file. All have one frame shape: `shape` unless that is zeros, else the first file's, which is
 * a module's if it has no header. The addresses of a stream are those of its UDP ports. This does not wait
 * for a stream, so without `shape` call frames_await() next. */
int frames_open(const char *const *paths, size_t count, struct frame_shape shape, struct frames **out,
		gpujob_error *err);

/* u16[count, rows, columns] at `words`, which must outlive the source. */
int frames_from_memory(const uint16_t *words, uint64_t count, struct frame_shape shape, struct frames **out,
		       gpujob_error *err);

/* 0 once the frames' shape is known, or -EAGAIN if a stream has been silent for a tenth of a second. */
int frames_await(struct frames *frames, gpujob_error *err);

const struct frames_info *frames_info(const struct frames *frames);
const struct notes *frames_notes(const struct frames *frames); /* what has been found amiss so far */

/* From now on, gives only this part of the detector. It must lie within what the source has. */
int frames_crop(struct frames *frames, struct window window, gpujob_error *err);

/* The number of modules, and where one of them lies in the detector. */
uint64_t frames_modules(const struct frames_info *info);
struct window frames_module(const struct frames_info *info, uint64_t module);

/* From now on, gives up to `count` frames from the one at index `first`. A stream counts from where it is. */
int frames_select(struct frames *frames, uint64_t first, uint64_t count, gpujob_error *err);
int frames_rewind(struct frames *frames, gpujob_error *err); /* to the first that was selected */

/* Steps to the next frame. Returns 1, or 0 at the end, or -EAGAIN as frames_await() does. */
int frames_next(struct frames *frames, struct frame_tag *tag, gpujob_error *err);

/* Reads a part of that frame, given in the detector's coordinates, straight into `to`. */
int frames_copy(struct frames *frames, struct window part, uint16_t *to, gpujob_error *err);

/* Both steps, for whole frames. Returns how many: fewer than `max` only at the end. */
int frames_read(struct frames *frames, uint16_t *to, int max, gpujob_error *err);

void frames_close(struct frames *frames); /* NULL is fine */
