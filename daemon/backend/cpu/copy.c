#include "daemon/backend/cpu/copy.h"

#include "daemon/backend/task.h"

#include <string.h>

#include "proto/minmax.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum {
	LINE = 64,
	PAGE = 4096,
	LONG_RUN = 16384, /* from here on the processor's own prefetcher has time to find its stride */
	LOOK_AHEAD = 1024,
	BEYOND_L2 = 1 << 20, /* bytes that a task writes */
	BEYOND_L3 = 16 << 20,
	FILL_BEYOND_L3 = 2 * BEYOND_L3, /* it has no source to share the cache with */
	FILL_BLOCK = 16384, /* long enough for memcpy to reach full speed, short enough for the L1 cache */
};

/* Equally spaced runs: the last axis of a box. */
struct rows {
	unsigned char *to;
	const unsigned char *from;
	uint64_t to_pitch, from_pitch;
	uint64_t run, count;
	uint64_t period; /* of a fill: `from` holds this many bytes, and a line more */
};

typedef void rows_writer(struct rows rows);

/* A run of one to two units is a fixed-size move at each end, which needs no call and no branch. */
KERNEL_INLINE void copy_short_rows(struct rows rows, size_t unit)
{
	uint64_t tail = rows.run - unit;
	if (tail == 0) {
#pragma GCC unroll 4
		for (uint64_t i = 0; i < rows.count; i++)
			memcpy(rows.to + i * rows.to_pitch, rows.from + i * rows.from_pitch, unit);
		return;
	}
	for (uint64_t i = 0; i < rows.count; i++) {
		unsigned char *to = rows.to + i * rows.to_pitch;
		const unsigned char *from = rows.from + i * rows.from_pitch;
		memcpy(to, from, unit);
		memcpy(to + tail, from + tail, unit);
	}
}

static void copy_rows(struct rows rows)
{
	if (rows.run < 2)
		copy_short_rows(rows, 1);
	else if (rows.run < 4)
		copy_short_rows(rows, 2);
	else if (rows.run < 8)
		copy_short_rows(rows, 4);
	else if (rows.run < 16)
		copy_short_rows(rows, 8);
	else if (rows.run < 32)
		copy_short_rows(rows, 16);
	else if (rows.run <= 64)
		copy_short_rows(rows, 32);
	else
		for (uint64_t i = 0; i < rows.count; i++)
			memcpy(rows.to + i * rows.to_pitch, rows.from + i * rows.from_pitch, rows.run);
}

/* Copies a line here and one `half` the rows further on, and fetches what lies `ahead` of each. */
KERNEL_INLINE void copy_two_lines(const struct rows *rows, uint64_t half, uint64_t at, uint64_t ahead)
{
	const unsigned char *far = rows->from + half * rows->from_pitch;
	__builtin_prefetch(rows->from + (at + ahead));
	memcpy(rows->to + at, rows->from + at, LINE);
	__builtin_prefetch(far + (at + ahead));
	memcpy(rows->to + half * rows->to_pitch + at, far + at, LINE);
}

/* For runs of at least a line that come from memory. One core waits for each miss too long to fill the bus,
 * so it works on both halves at once and fetches ahead, skipping the gaps between runs. */
static void copy_rows_fetching(struct rows rows)
{
	bool is_short = rows.run <= LOOK_AHEAD;
	uint64_t half = rows.count / 2, last = rows.run - LINE;
	uint64_t near = is_short ? howmany(LOOK_AHEAD, rows.run) * rows.from_pitch : LOOK_AHEAD;
	uint64_t over_gap = is_short ? near : near + rows.from_pitch - rows.run;
	for (uint64_t i = 0; i < half; i++, rows.to += rows.to_pitch, rows.from += rows.from_pitch) {
		for (uint64_t at = 0; at < last; at += LINE)
			copy_two_lines(&rows, half, at, at + LOOK_AHEAD < rows.run ? near : over_gap);
		copy_two_lines(&rows, half, last, over_gap + LINE - 1);
	}
	if (rows.count % 2)
		memcpy(rows.to + half * rows.to_pitch, rows.from + half * rows.from_pitch, rows.run);
}

/* Writes past the cache, and so does not first read the lines that it replaces. */
static void stream_rows(struct rows rows)
{
#ifdef __x86_64__
	for (uint64_t i = 0; i < rows.count; i++) {
		unsigned char *to = rows.to + i * rows.to_pitch;
		const unsigned char *from = rows.from + i * rows.from_pitch;
		uint64_t done = MIN(-(uintptr_t)to % LINE, rows.run);
		memcpy(to, from, done);
		for (; done + LINE <= rows.run; done += LINE) {
			__builtin_prefetch(from + done + 2 * LOOK_AHEAD);
#pragma GCC unroll 4
			for (uint64_t at = done; at < done + LINE; at += sizeof(__m128i))
				_mm_stream_si128((__m128i *)(to + at),
						 _mm_loadu_si128((const __m128i *)(from + at)));
		}
		memcpy(to + done, from + done, rows.run - done);
	}
	_mm_sfence(); /* No ordinary release covers these stores. */
#else
	copy_rows(rows);
#endif
}

static void set_rows(struct rows rows)
{
	for (uint64_t i = 0; i < rows.count; i++)
		memset(rows.to + i * rows.to_pitch, *rows.from, rows.run);
}

/* Not by memcpy, which for a block of this size is several times slower at some alignments. */
static void copy_lines(struct rows rows)
{
	for (uint64_t i = 0; i < rows.count; i++)
		for (uint64_t at = 0; at < rows.run; at += LINE)
			memcpy(rows.to + i * rows.to_pitch + at, rows.from + at, LINE);
}

/* Each run is periods, the last of them cut short. `write` is given their whole cache lines, as rows. */
KERNEL_INLINE void repeat_by(struct rows rows, rows_writer *write)
{
	for (uint64_t i = 0; i < rows.count; i++, rows.to += rows.to_pitch) {
		uint64_t head = MIN(-(uintptr_t)rows.to % LINE, rows.run);
		struct rows body = { rows.to + head, rows.from + head, rows.period, .run = rows.period,
				     .count = (rows.run - head) / rows.period };
		uint64_t rest = (rows.run - head) % rows.period;
		struct rows last = { body.to + body.count * rows.period, body.from, .run = rest - rest % LINE,
				     .count = 1 };
		memcpy(rows.to, rows.from, head);
		write(body);
		write(last);
		memcpy(last.to + last.run, last.from + last.run, rest % LINE);
	}
}

static void repeat_rows(struct rows rows)
{
	repeat_by(rows, copy_lines);
}

static void repeat_streaming(struct rows rows)
{
	repeat_by(rows, stream_rows);
}

#ifdef __x86_64__
/* For rows with no gaps, of a pattern that repeats within a word. This is the instruction behind memset. */
static void store_words(struct rows rows)
{
	uint64_t word, words = rows.count * rows.run / sizeof word;
	memcpy(&word, rows.from, sizeof word);
	__asm__ volatile("rep stosq" : "+D"(rows.to), "+c"(words) : "a"(word) : "memory");
}
#else
#define store_words copy_lines
#endif

static void repeat_words(struct rows rows)
{
	repeat_by(rows, store_words);
}

/* Writes the runs at the given points of a box of rank 1 or more, whose first run is `origin`. */
static void walk(const struct box *box, struct rows origin, struct kernel_range points, rows_writer *write)
{
	const struct box_axis *last = &box->axes[box->rank - 1];
	struct rows rows = origin;
	rows.to_pitch = last->to_pitch;
	rows.from_pitch = last->from_pitch;

	/* Dividing is slow beside a few short runs, so the axis before the last is followed by adding. */
	const struct box_axis *outer = box->rank > 1 ? last - 1 : &(const struct box_axis){ .extent = 1 };
	for (uint64_t point = points.begin; point < points.end;) {
		uint64_t line = point / last->extent, skip = point % last->extent;
		struct box_offsets at = box_locate(box, box->rank - 1, line);
		for (uint64_t i = line % outer->extent; i < outer->extent && point < points.end; i++) {
			uint64_t in_line = last->extent - skip, left = points.end - point;
			rows.to = origin.to + at.to + skip * last->to_pitch;
			rows.from = origin.from + at.from + skip * last->from_pitch;
			rows.count = in_line < left ? in_line : left;
			write(rows);
			point += rows.count;
			skip = 0;
			at.to += outer->to_pitch;
			at.from += outer->from_pitch;
		}
	}
}

/* Threads divide the runs between them or, when those are too few to divide evenly, each run. */
static void write_share(const struct task *task, struct rows origin, struct kernel_share share,
			rows_writer *write)
{
	const struct box *box = &task->box;
	struct kernel_range points = { 0, box_points(box, box->rank) };
	struct kernel_range bytes = { 0, box->run };
	if (share.count > 1 && points.end >= 16 * (uint64_t)share.count)
		points = kernel_part(share, points.end, 1);
	else if (share.count > 1)
		bytes = kernel_part(share, box->run,
				    task->kind == TASK_FILL ? 64 * task->pattern_size : PAGE);

	origin.to += bytes.begin;
	origin.from += task->kind == TASK_COPY ? bytes.begin : 0;
	origin.run = bytes.end - bytes.begin;
	origin.count = 1;
	if (origin.run == 0)
		return;
	if (box->rank == 0)
		write(origin);
	else
		walk(box, origin, points, write);
}

static rows_writer *copier_for(const struct box *box)
{
	uint64_t bytes = box->run * box_points(box, box->rank);
	if (box->run >= LONG_RUN)
		return bytes >= BEYOND_L3 ? stream_rows : copy_rows;
	return box->run >= LINE && bytes >= BEYOND_L2 ? copy_rows_fetching : copy_rows;
}

void copy_share(const struct task *task, struct kernel_share share)
{
	struct rows origin = { .to = operand_on_device(&task->operands[TASK_TO]),
			       .from = operand_on_device(&task->operands[TASK_FROM]) };
	write_share(task, origin, share, copier_for(&task->box));
}

static rows_writer *filler_for(const struct task *task)
{
	const struct box *box = &task->box;
	if (box->run <= FILL_BLOCK)
		return copy_rows;
	if (sizeof(uint64_t) % task->pattern_size == 0)
		return repeat_words;
	return box->run * box_points(box, box->rank) >= FILL_BEYOND_L3 ? repeat_streaming : repeat_rows;
}

/* A fill is a copy from one block of repeated patterns. */
void fill_share(const struct task *task, struct kernel_share share)
{
	_Alignas(LINE) unsigned char block[FILL_BLOCK + LINE];
	uint64_t run = task->box.run, size = task->pattern_size;
	struct rows origin = { .to = operand_on_device(&task->operands[TASK_TO]), .from = task->pattern };
	if (run > 64 && pattern_repeats_every(task, 1)) {
		write_share(task, origin, share, set_rows);
		return;
	}

	/* Whole cache lines, so that each block of a long run is aligned as the first is. */
	origin.period = run <= FILL_BLOCK ? run : FILL_BLOCK - FILL_BLOCK % (64 * size);
	origin.from = block;
	memcpy(block, task->pattern, size);
	for (uint64_t needed = MIN(origin.period + LINE, run); size < needed; size *= 2)
		memcpy(block + size, block, MIN(needed - size, size));
	write_share(task, origin, share, filler_for(task));
}
