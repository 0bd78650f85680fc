#include "daemon/backend/cpu/copy.h"

#include "daemon/backend/task.h"

#include <string.h>

enum {
	PAGE = 4096,
	FILL_BLOCK = 16384, /* long enough for memcpy to reach full speed, short enough for the L1 cache */
};

/* Equally spaced runs: the last axis of a box. */
struct rows {
	unsigned char *to;
	const unsigned char *from;
	uint64_t to_pitch, from_pitch;
	uint64_t run, count;
	uint64_t period; /* of a fill: how many bytes `from` holds */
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

static void set_rows(struct rows rows)
{
	for (uint64_t i = 0; i < rows.count; i++)
		memset(rows.to + i * rows.to_pitch, *rows.from, rows.run);
}

static void repeat_rows(struct rows rows)
{
	for (uint64_t i = 0; i < rows.count; i++)
		for (uint64_t done = 0; done < rows.run; done += rows.period) {
			uint64_t left = rows.run - done;
			memcpy(rows.to + i * rows.to_pitch + done, rows.from,
			       left < rows.period ? left : rows.period);
		}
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

void copy_share(const struct task *task, struct kernel_share share)
{
	struct rows origin = { .to = operand_on_device(&task->operands[TASK_TO]),
			       .from = operand_on_device(&task->operands[TASK_FROM]) };
	write_share(task, origin, share, copy_rows);
}

/* A fill is a copy from one block of repeated patterns. */
void fill_share(const struct task *task, struct kernel_share share)
{
	unsigned char block[FILL_BLOCK];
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
	for (; size < origin.period; size *= 2)
		memcpy(block + size, block, origin.period - size < size ? origin.period - size : size);
	write_share(task, origin, share, run <= FILL_BLOCK ? copy_rows : repeat_rows);
}
