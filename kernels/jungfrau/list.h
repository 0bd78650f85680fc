/* Sparse output and clusters list some pixels of each frame, in order. This is their workspace and their
 * arithmetic, for both compilers and the manifest.
 *
 * A frame is cut into parts and goes through phases: one sets a bit for each pixel to be listed and counts
 * them, and the next writes each part's rows after those of the parts before it. A job has any number of
 * frames and only a fixed number of steps, so the phases are ordered by tickets. A thread, or a block on a
 * GPU, takes the next part and waits until all parts of earlier phases are finished. Whatever it waits for
 * is in the hands of one that is running, so any number of them will do. */
#pragma once

#include "kernels/jungfrau/pixel.h"

enum { LIST_MAX_PARTS = 512, LIST_WORD_BITS = 32 };

struct list_progress {
	uint64_t taken, finished; /* tickets */
	uint64_t rows[2];         /* listed before the frames with even and with odd numbers */
};

/* The bits follow this, and for clusters the values follow the bits. */
struct list_header {
	struct list_progress progress;
	uint32_t counts[LIST_MAX_PARTS]; /* of each part of the current frame */
	uint32_t rounds[LIST_MAX_PARTS]; /* CPU: how many phases of each part were taken */
} __attribute__((aligned(64)));

KERNEL_INLINE struct list_header *list_header(const struct kernel_call *call)
{
	return (struct list_header *)call->workspace;
}

KERNEL_INLINE uint32_t *list_bits(const struct kernel_call *call)
{
	return (uint32_t *)(list_header(call) + 1);
}

/* In whole cache lines. */
KERNEL_INLINE uint64_t list_words(uint64_t bits)
{
	return (bits + 511) / 512 * 16;
}

KERNEL_INLINE uint64_t list_workspace(uint64_t bits)
{
	return sizeof(struct list_header) + list_words(bits) * sizeof(uint32_t);
}

/* A GPU's block works on this many pixels at a time, and its parts are multiples of it. */
enum { LIST_CHUNK = 2048 };

KERNEL_INLINE unsigned list_chunked_parts(uint64_t bits)
{
	return bits ? (unsigned)least((bits + LIST_CHUNK - 1) / LIST_CHUNK, LIST_MAX_PARTS) : 1;
}

/* The row at which the next frame starts, and the result. Called once for each frame, in its last phase. */
KERNEL_INLINE void list_end_frame(const struct kernel_call *call, uint64_t frame, uint64_t rows)
{
	struct list_progress *progress = &list_header(call)->progress;
	progress->rows[(frame + 1) % 2] = progress->rows[frame % 2] + rows;
	kernel_result_add(call, 0, rows);
}

/* ---- sparse output ---- */

enum { SPARSE_FIND, SPARSE_LIST, SPARSE_PHASES };

KERNEL_INLINE int32_t sparse_threshold(const struct kernel_call *call)
{
	return call->args[SPARSE_THRESHOLD].integer ? (int32_t)call->args[SPARSE_THRESHOLD].integer : 1;
}

KERNEL_INLINE bool sparse_keeps(const struct kernel_call *call, uint64_t frame, uint64_t lit)
{
	const uint64_t *statistics =
		(const uint64_t *)call->args[CONVERT_STATISTICS].data + frame * STATISTICS;
	uint64_t votes = call->args[SPARSE_VETO_SWITCHED].integer
				 ? statistics[STATISTIC_G1] + statistics[STATISTIC_G2]
				 : lit;
	return votes >= (uint64_t)call->args[SPARSE_VETO].integer;
}

KERNEL_INLINE void sparse_end_frame(const struct kernel_call *call, uint64_t frame, uint64_t lit, bool kept)
{
	uint32_t *counts = (uint32_t *)call->args[SPARSE_COUNTS].data + 2 * frame;
	counts[0] = (uint32_t)lit;
	counts[1] = kept;
	list_end_frame(call, frame, kept ? lit : 0);
}

/* ---- clusters ---- */

enum { CLUSTERS_VALUES, CLUSTERS_FIND, CLUSTERS_LIST, CLUSTERS_PHASES };
enum { MAX_REACH = 5 };

/* A frame's values have a border of zeros, so a window needs no checks. A pixel's index among them is also
 * that of its bit. The end of a row is the border on the left of the next. */
struct field {
	uint64_t rows, columns, pitch;
	int reach;       /* from a window's centre to its edge */
	uint64_t margin; /* before the first row and after the last */
};

KERNEL_INLINE struct field field_of(const struct kernel_call *call)
{
	struct field field = { call->dims[JUNGFRAU_ROWS], call->dims[CLUSTERS_DIM_COLUMNS], 0, 1, 0 };
	while (field.reach < MAX_REACH &&
	       (uint64_t)(2 * field.reach + 1) * (2 * field.reach + 1) + 1 < call->dims[CLUSTERS_DIM_RECORD])
		field.reach++;
	field.pitch = ((field.columns + MAX_REACH) / LIST_WORD_BITS + 1) * LIST_WORD_BITS;
	field.margin = field.reach * field.pitch + LIST_WORD_BITS;
	return field;
}

KERNEL_INLINE uint64_t field_workspace(const struct field *field)
{
	uint64_t size = field->rows * field->pitch;
	return list_workspace(size) + (size + 2 * field->margin) * sizeof(float);
}

KERNEL_INLINE float *field_values(const struct kernel_call *call, const struct field *field)
{
	return (float *)(list_bits(call) + list_words(field->rows * field->pitch)) + field->margin;
}

KERNEL_INLINE struct conversion clustering_of(const struct kernel_call *call, const struct field *field)
{
	return tracking_of(call, field->rows * field->columns, 5, 1000);
}

KERNEL_INLINE simd_i32 is_usable(const struct pixels *pixels, bool gains, int32_t saturated)
{
	if (!gains)
		return only_in_g0(pixels, simd_both_numbers(pixels->row[TABLE_SCALE], g0_distance(pixels)));
	simd_i32 unmasked = simd_is_number(pixel_value(pixels));
	return pixels->words == WORDS_ANY ? simd_and_not(unmasked, word_invalid(pixels->word, saturated))
					  : unmasked;
}

KERNEL_INLINE simd_f32 cluster_value(const struct pixels *pixels, bool gains, int32_t saturated)
{
	return simd_keep(is_usable(pixels, gains, saturated),
			 gains ? pixel_value(pixels) : g0_distance(pixels));
}

struct window {
	simd_f32 peak, total;
};

KERNEL_INLINE struct window widen(struct window so_far, simd_f32 peak, simd_f32 total)
{
	struct window wider = { simd_max(so_far.peak, peak), so_far.total + total };
	return wider;
}

/* Moves the pedestals of the dark pixels, and returns those that are lit and as large as any in their window.
 * It needs only the rows of G0. */
KERNEL_INLINE simd_i32 classify(struct pixels *pixels, simd_f32 value, struct window window, simd_f32 rms,
				const struct conversion *job, bool gains, int reach)
{
	simd_f32 noise = job->sigmas * rms;
	if (gains)
		noise = noise * simd_abs(pixels->row[TABLE_SCALE]);
	simd_i32 lit = (window.peak > noise) | (window.total > (float)(2 * reach + 1) * noise);
	simd_i32 dark = simd_and_not(-noise <= value, lit);
	if (gains)
		move_pedestal(pixels, only_in_g0(pixels, dark), g0_distance(pixels), pixels->row[TABLE_SCALE],
			      job->weight);
	else /* the value is the distance, or 0 if the pixel is not usable */
		move_pedestal(pixels, dark, value, value, job->weight);
	return lit & (value == window.peak);
}

/* Only a value of 0 leaves it open whether a pixel is usable, and then its word decides. */
KERNEL_INLINE bool is_centre(const float *value, const struct field *field, const struct conversion *job,
			     bool gains, uint64_t frame, uint64_t pixel)
{
	bool first = true;
	for (int x = 1; x <= field->reach; x++)
		first &= value[-x] != *value;
	for (const float *row = value - field->reach * field->pitch; row < value; row += field->pitch)
		for (int x = -field->reach; x <= field->reach; x++)
			first &= row[x] != *value;
	if (!first || *value != 0)
		return first;
	struct pixels own = { 0 };
	own.word = simd_all_i32(job->raw[frame * job->pixels + pixel]);
	for (int r = 0; r < TABLE_ROWS; r++)
		own.row[r] = simd_all_f32(job->table[r * job->pixels + pixel]);
	own.row[TABLE_PEDESTAL] =
		tracked_pedestal(own.row[TABLE_PEDESTAL], simd_all_i32((int32_t)job->track[pixel]));
	return simd_first(is_usable(&own, gains, job->saturated)) != 0;
}

/* The first element of a record. */
KERNEL_INLINE int32_t cluster_position(const struct field *field, uint64_t index)
{
	uint32_t y = (uint32_t)index / (uint32_t)field->pitch, x = (uint32_t)index % (uint32_t)field->pitch;
	return (int32_t)(y << 16 | x);
}

/* In ADU or in eV. */
KERNEL_INLINE simd_i32 cluster_output(simd_f32 value, bool gains)
{
	return output_of(gains ? value * 1000.0F : value, OUTPUT_I32);
}

KERNEL_INLINE void clusters_end_frame(const struct kernel_call *call, uint64_t frame, uint64_t found)
{
	((uint32_t *)call->args[CLUSTERS_COUNTS].data)[frame] = (uint32_t)found;
	list_end_frame(call, frame, found);
}
