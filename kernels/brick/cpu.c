/* Conversions between plain arrays and bricks, and the default adjacency table. */
#include "kernels/brick/cpu_copy.h"
#include "kernels/brick/layout.h"

void KERNEL_CPU(brick_adjacency)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, brick_table_rows(call), 1);
	int64_t rows = call->args[BRICK_TABLE_BRICKS + AXIS_Y].integer,
		columns = call->args[BRICK_TABLE_BRICKS + AXIS_X].integer;
	uint32_t distances[BRICK_NEIGHBOURS];
	for (int n = 0; n < BRICK_NEIGHBOURS; n++)
		distances[n] = (uint32_t)brick_distance(n, rows, columns);

	/* In row-major order, a row that is far enough from both ends needs no check. */
	uint64_t reach = (uint64_t)brick_distance(BRICK_NEIGHBOURS - 1, rows, columns), skipped = 0;
	uint64_t end = call->dims[BRICK_GRID_LENGTH] ? 0 : brick_table_rows(call);
	uint32_t(*table)[BRICK_NEIGHBOURS] = call->args[BRICK_TABLE].data;
	for (uint64_t position = part.begin; position < part.end; position++)
		if (position >= reach && position + reach < end)
			for (int n = 0; n < BRICK_NEIGHBOURS; n++)
				table[position][n] = (uint32_t)position + distances[n];
		else
			skipped += !brick_write_adjacency(call, (uint32_t)position);
	kernel_result_add(call, BRICK_SKIPPED, skipped);
}

/* All in bytes. */
struct conversion {
	uint32_t rows, runs;
	size_t run_size, run_pitch; /* in the brick */
	size_t array_row, array_plane, brick_plane;
	size_t row_places[BRICK_MAX_EXTENT];
};

KERNEL_INLINE void move_runs(const struct conversion *job, char *brick, char *array, size_t size,
			     bool packing)
{
	const size_t rows = job->rows, runs = job->runs, run_pitch = job->run_pitch,
		     array_row = job->array_row;
	for (size_t y = 0; y < rows; y++, array += array_row) {
		char *row = brick + job->row_places[y];
		for (size_t i = 0; i < runs; i++)
			if (packing)
				copy_bytes(row + i * run_pitch, array + i * size, size);
			else
				copy_bytes(array + i * size, row + i * run_pitch, size);
	}
}

/* The usual sizes get loops without calls. */
KERNEL_INLINE void move_plane(const struct conversion *job, char *brick, char *array, bool packing)
{
	if (job->run_size == 64)
		move_runs(job, brick, array, 64, packing);
	else if (job->run_size == 32)
		move_runs(job, brick, array, 32, packing);
	else if (job->run_size == 16)
		move_runs(job, brick, array, 16, packing);
	else if (job->run_size == 8)
		move_runs(job, brick, array, 8, packing);
	else if (job->run_size == 4)
		move_runs(job, brick, array, 4, packing);
	else
		move_runs(job, brick, array, job->run_size, packing);
}

/* Neither side of small bricks is a stream that the hardware foresees, so this asks for the next plane. */
KERNEL_INLINE void prefetch_plane(const struct conversion *job, const char *brick, const char *array)
{
	enum { FORESEEN = 2048 };
	if (job->brick_plane >= FORESEEN)
		return;
	for (size_t at = 0; at < job->brick_plane; at += SIMD_CACHE_LINE)
		__builtin_prefetch(brick + at);
	if ((uintptr_t)array % SIMD_CACHE_LINE < job->runs * job->run_size)
		for (size_t y = 0; y < job->rows; y++)
			__builtin_prefetch(array + job->array_plane + y * job->array_row);
}

/* Takes one plane of a whole row of bricks at a time, which makes few and long streams in the array. */
static void convert(const struct kernel_call *call, struct kernel_share share, size_t item, bool packing)
{
	const struct brick_layout layout = brick_layout_of(call);
	const struct brick_axis *z = &layout.axis[AXIS_Z], *y = z + 1, *x = z + 2;
	const struct brick_field field = brick_field_of(call, layout.volume, item);
	struct conversion job = { 0 };
	job.rows = y->extent;
	job.runs = x->extent / brick_run(&layout);
	job.run_size = brick_run(&layout) * item;
	job.run_pitch = x->vector_pitch * item;
	job.array_row = brick_array_extent(call, AXIS_X) * item;
	job.array_plane = brick_array_extent(call, AXIS_Y) * job.array_row;
	job.brick_plane = layout.volume / z->extent * item;
	for (uint32_t j = 0; j < y->extent; j++)
		job.row_places[j] = brick_term(y, j) * item;

	struct kernel_range part = kernel_part(share, (uint64_t)z->interior * y->interior * z->extent, 1);
	uint64_t skipped = 0;
	for (uint64_t i = part.begin; i < part.end; i++) {
		uint32_t k = (uint32_t)(i % z->extent);
		struct brick_site site = brick_site_at(&layout, (uint32_t)(i / z->extent) * x->interior);
		uint32_t position = brick_position(&layout, site);
		size_t place = brick_term(z, k) * item;
		size_t next_place = k + 1 < z->extent ? (k + 1) * job.brick_plane : x->bricks * field.pitch;
		char *array = (char *)call->args[BRICK_ARRAY].data +
			      brick_array_index(call, (uint64_t)site.z * z->extent + k,
						(uint64_t)site.y * y->extent, 0) *
				      item;
		for (uint32_t b = 0; b < x->interior; b++, array += x->extent * item) {
			char *brick = brick_in_field(&field, brick_number(layout.grid, position + b));
			if (!brick) {
				skipped += k == 0;
				continue;
			}
			prefetch_plane(&job, brick + next_place, array);
			if (packing)
				move_plane(&job, brick + place, array, true);
			else
				move_plane(&job, brick + place, array, false);
		}
	}
	kernel_result_add(call, BRICK_SKIPPED, skipped);
}

void KERNEL_CPU(brick_pack_f32)(const struct kernel_call *call, struct kernel_share share)
{
	convert(call, share, sizeof(float), true);
}

void KERNEL_CPU(brick_pack_f64)(const struct kernel_call *call, struct kernel_share share)
{
	convert(call, share, sizeof(double), true);
}

void KERNEL_CPU(brick_unpack_f32)(const struct kernel_call *call, struct kernel_share share)
{
	convert(call, share, sizeof(float), false);
}

void KERNEL_CPU(brick_unpack_f64)(const struct kernel_call *call, struct kernel_share share)
{
	convert(call, share, sizeof(double), false);
}
