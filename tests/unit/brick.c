/* The brick kernels against a scalar model: at each instruction set, or on the CUDA back end. */
#include "kernels/brick/layout.h"
#include "kernels/isa.h"
#include "kernels/table.h"
#include "tests/unit/brick_model.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define X(name, radius) #name,
static const char *const stencil_names[] = { BRICK_STENCILS(X) };
#undef X

/* ---- calling the kernels ---- */

static void shuffle_grid(struct setup *s)
{
	s->grid = calloc(brick_count(s), sizeof *s->grid);
	for (uint32_t i = 0; i < brick_count(s); i++) {
		uint32_t other = random_below(i + 1);
		s->grid[i] = s->grid[other];
		s->grid[other] = i;
	}
}

/* Room for two fields, with the one that is read in the second half. */
static struct setup random_setup(int radius, bool ghosts)
{
	static const int extents[] = { 8, 8, 8, 8, 8, 8, 1, 2, 3, 4, 4, 6, 9, 12, 16, 24 };
	struct setup s = { .item = random_below(2) ? sizeof(float) : sizeof(double),
			   .skew = random_below(3) };
	const bool usual = random_below(3) == 0; /* the default layout, which has a path of its own */
	for (int a = 0; a < AXES; a++) {
		do
			s.brick[a] =
				usual ? 8 : extents[random_below(COUNT(extents) - (a == AXIS_X ? 0 : 2))];
		while (s.brick[a] < radius);
		do
			s.fold[a] = !usual && random_below(3) ? 1 + (int)random_below(s.brick[a]) : 1;
		while (s.brick[a] % s.fold[a]);
		s.size[a] = s.brick[a] * (1 + (int)random_below(s.brick[a] < 8 ? 3 : 2));
		s.ghost[a] = ghosts ? s.brick[a] * (s.brick[a] < 4 ? 2 : 1) : 0;
	}
	s.offset = (int)random_below(3);
	s.in_offset = s.offset + volume(&s);
	s.step = s.in_offset + volume(&s) + (int)random_below(3);
	if (random_below(2))
		shuffle_grid(&s);
	return s;
}

static struct setup cubic_setup(void)
{
	return (struct setup){ sizeof(double), 0,    { 8, 8, 8 }, { 1, 1, 1 }, { 8, 16, 24 },
			       { 8, 8, 8 },    1024, 0,           512,         NULL };
}

static struct reals random_storage(const struct setup *s)
{
	return random_reals(brick_count(s) * (size_t)s->step, s->item, s->skew);
}

static struct kernel_call call_for(const struct setup *s, struct reals storage)
{
	struct kernel_call call = { .dims[BRICK_STORAGE_LENGTH] = storage.count,
				    .dims[BRICK_GRID_LENGTH] = s->grid ? brick_count(s) : 0 };
	call.args[BRICK_STORAGE].data = storage.data;
	call.args[BRICK_GRID].data = s->grid;
	for (int a = 0; a < AXES; a++) {
		call.args[BRICK_SIZE + a].integer = s->size[a];
		call.args[BRICK_GHOST + a].integer = s->ghost[a];
		call.args[BRICK_SHAPE + a].integer = s->brick[a];
		call.args[BRICK_FOLD + a].integer = s->fold[a];
	}
	call.args[BRICK_STEP].integer = s->step;
	call.args[BRICK_OFFSET].integer = s->offset;
	return call;
}

static void give_array(struct kernel_call *call, struct reals array)
{
	call->args[BRICK_ARRAY].data = array.data;
	call->dims[BRICK_ARRAY_LENGTH] = array.count;
}

static struct kernel_call stencil_call(const struct setup *s, struct reals storage, struct reals c,
				       uint32_t *adjacency)
{
	struct kernel_call call = call_for(s, storage);
	call.args[BRICK_IN_OFFSET].integer = s->in_offset;
	call.args[BRICK_COEFF].data = c.data;
	call.args[BRICK_ADJACENCY].data = adjacency;
	call.dims[BRICK_ADJACENCY_ROWS] = adjacency ? brick_count(s) : 0;
	return call;
}

static const struct kernel *typed_kernel(const char *verb, size_t item)
{
	char name[64];
	snprintf(name, sizeof name, "brick.%s_f%zu", verb, 8 * item);
	return kernel_named(name);
}

static bool on_gpu(void)
{
	return rig_backend() != &cpu_backend;
}

/* The ways to run a kernel are the instruction sets, or else the first of them and the GPU. */
static unsigned last_way(void)
{
	return on_gpu() ? 1 : kernel_isa_best();
}

static void open_rig(void)
{
	rig_open(1);
}

TestSuite(brick, .init = open_rig, .fini = rig_close);

static uint64_t array_bytes(const struct kernel *kernel, const struct kernel_call *call, unsigned param)
{
	const char *shape = kernel->params[param].shape;
	uint64_t item = strcmp(kernel->params[param].type, "f64") == 0 ? 8 : 4;
	for (unsigned dim = 0; kernel->dims[dim]; dim++)
		if (strcmp(shape, kernel->dims[dim]) == 0)
			return call->dims[dim] * item;
	if (param == BRICK_COEFF)
		return strtoull(shape, NULL, 10) * item;
	return (param == BRICK_ADJACENCY ? call->dims[BRICK_ADJACENCY_ROWS] : brick_table_rows(call)) *
	       BRICK_NEIGHBOURS * item;
}

/* Each array gets a mapping of its own, whose ends the simulator guards. */
static uint64_t run_on_gpu(const struct kernel *kernel, const struct kernel_call *call)
{
	static const struct kernel_grid grids[] = {
		{ { 0 }, { 0 } }, { { 1 }, { 1 } }, { { 2, 1, 3 }, { 5, 3, 2 } }, { { 3 }, { 200 } }
	};
	struct task task = rig_kernel_task(kernel->name, 0);
	struct memory memories[KERNEL_MAX_PARAMS] = { 0 };
	struct error err;
	task.call = *call;
	task.grid = grids[random_below(COUNT(grids))];
	for (unsigned i = 0; i < task.operand_count; i++) {
		if (!kernel->params[i].access || !call->args[i].data)
			continue;
		task.operands[i].size = array_bytes(kernel, call, i);
		task.operands[i].memory = &memories[i];
		cr_assert_eq(rig_region(&memories[i], task.operands[i].size, &err), 0, "%s", err.message);
		memories[i].in_place = true;
		memcpy(memories[i].host, call->args[i].data, memories[i].size);
	}
	cr_assert_eq(rig_run(&task, &err), 0, "%s", err.message);
	for (unsigned i = 0; i < task.operand_count; i++)
		if (memories[i].host && call->args[i].data) {
			memcpy(call->args[i].data, memories[i].host, memories[i].size);
			rig_region_free(&memories[i]);
		}
	return task.results[BRICK_SKIPPED];
}

/* Returns how many bricks were skipped. */
static uint64_t run(const struct kernel *kernel, struct kernel_call call, unsigned way)
{
	uint64_t results[KERNEL_MAX_RESULTS] = { 0 };
	call.results = results;
	cr_assert_null(kernel->check(&call), "%s", kernel->check(&call));
	if (on_gpu() && way == 1)
		return run_on_gpu(kernel, &call);
	for (unsigned count = 1 + random_below(3), i = 0; i < count; i++)
		kernel->cpu[way](&call, (struct kernel_share){ .index = i, .count = count });
	return results[BRICK_SKIPPED];
}

/* Compares the whole storage, so whatever else is written shows too. */
static void check_stencil(const struct setup *s, enum stencil stencil, uint32_t *adjacency, bool apart)
{
	struct reals c = random_reals(BRICK_NEIGHBOURS, s->item, s->skew), before = random_storage(s);
	struct reals in = apart ? random_storage(s) : copy_of(before), expected = copy_of(before),
		     first = { 0 };
	model_stencil(s, stencil, c, in, expected);
	for (unsigned way = 0; way <= last_way(); way++) {
		struct reals storage = copy_of(before);
		struct kernel_call call = stencil_call(s, storage, c, adjacency);
		if (apart)
			give_array(&call, in);
		cr_assert_eq(run(typed_kernel(stencil_names[stencil], s->item), call, way), 0);
		cr_assert(way == 0 || same_bits(storage, first), "way %u differs", way);
		free(first.memory);
		first = storage;
	}
	size_t i = 0;
	while (i < first.count &&
	       fabs(get(first, i) - get(expected, i)) < (s->item == sizeof(float) ? 1e-5 : 1e-13))
		i++;
	cr_assert_eq(i, first.count, "%s: element %zu is wrong in bricks of %d,%d,%d folded %d,%d,%d",
		     stencil_names[stencil], i, s->brick[0], s->brick[1], s->brick[2], s->fold[0], s->fold[1],
		     s->fold[2]);
	const struct reals all[] = { c, before, in, expected, first };
	for (size_t k = 0; k < COUNT(all); k++)
		free(all[k].memory);
}

Test(brick, stencils_follow_the_model_in_any_layout)
{
	for (int round = 0; round < 210; round++) {
		enum stencil stencil = round % COUNT(stencil_names);
		bool ghosts = random_below(3);
		struct setup s = random_setup(stencil_radius(stencil), ghosts);
		uint32_t *adjacency = !ghosts || random_below(2) ? periodic_adjacency(&s) : NULL;
		check_stencil(&s, stencil, adjacency, random_below(2));
		free(adjacency);
		free(s.grid);
	}
}

/* Such a field is prefetched and streamed. It is periodic, so one brick's result stands for all. */
Test(brick, a_large_field_gives_the_bits_of_a_small_one)
{
	static const int folds[][AXES] = { { 1, 1, 1 }, { 1, 2, 2 }, { 1, 4, 4 }, { 2, 1, 8 }, { 1, 8, 1 } };
	for (size_t round = 0; round < 2 * COUNT(folds); round++) {
		struct setup s = cubic_setup();
		s.item = round % 2 ? sizeof(float) : sizeof(double);
		memcpy(s.fold, folds[round / 2], sizeof s.fold);
		const struct kernel *kernel =
			typed_kernel(stencil_names[round % COUNT(stencil_names)], s.item);
		struct reals c = random_reals(BRICK_NEIGHBOURS, s.item, 0),
			     one = random_reals(1024, s.item, 0);
		struct setup small = s;
		for (int a = 0; a < AXES; a++) {
			small.size[a] = 8;
			small.ghost[a] = s.ghost[a] = 0;
			s.size[a] = a == AXIS_X ? 1024 / (int)s.item : 96 /* 9 MiB in all */;
		}
		run(kernel, stencil_call(&small, one, c, (uint32_t[BRICK_NEIGHBOURS]){ 0 }), KERNEL_BASELINE);

		const size_t bricks = brick_count(&s), half = 512 * s.item;
		uint32_t *adjacency = periodic_adjacency(&s);
		char *data = aligned_alloc(64, 2 * half * bricks);
		for (unsigned way = 0; way <= (on_gpu() ? 0 : last_way()); way++) {
			for (size_t b = 0; b < 2 * bricks; b++)
				memcpy(data + b * half, one.data + half, half);
			run(kernel,
			    stencil_call(&s, (struct reals){ data, data, 1024 * bricks, s.item }, c,
					 adjacency),
			    way);
			size_t b = 0;
			while (b < bricks && memcmp(data + 2 * b * half, one.data, 2 * half) == 0)
				b++;
			cr_assert_eq(b, bricks, "%s: brick %zu differs in round %zu", kernel->name, b, round);
		}
		free(data);
		free(adjacency);
		free(one.memory);
		free(c.memory);
	}
}

static void check_conversion(const struct setup *s, bool packing, unsigned way)
{
	struct reals storage = random_storage(s);
	struct kernel_call call = call_for(s, storage);
	int padding[AXES];
	size_t extent[AXES];
	for (int a = 0; a < AXES; a++) {
		call.args[BRICK_PADDING + a].integer = padding[a] =
			(int)random_below(s->ghost[a] + 4) - s->ghost[a];
		extent[a] = whole(s, a) + 2 * padding[a];
	}
	struct reals array = random_reals(extent[0] * extent[1] * extent[2], s->item, s->skew);
	struct reals expected = copy_of(packing ? storage : array);
	EACH_INTERIOR_POINT(s, z, y, x)
	{
		size_t plain = ((z + padding[0]) * extent[1] + y + padding[1]) * extent[2] + x + padding[2];
		size_t stored = s->offset + address(s, z, y, x);
		set(expected, packing ? stored : plain, packing ? get(array, plain) : get(storage, stored));
	}
	give_array(&call, array);
	cr_assert_eq(run(typed_kernel(packing ? "pack" : "unpack", s->item), call, way), 0);
	cr_assert(same_bits(packing ? storage : array, expected));
	free(storage.memory);
	free(array.memory);
	free(expected.memory);
}

Test(brick, conversions_move_the_interior_and_nothing_else)
{
	for (unsigned round = 0; round < 120; round++) {
		struct setup s = random_setup(1, random_below(2));
		check_conversion(&s, random_below(2), round % (last_way() + 1));
		free(s.grid);
	}
}

Test(brick, a_wrong_entry_skips_the_bricks_that_need_it)
{
	struct setup s = cubic_setup();
	struct reals c = random_reals(BRICK_NEIGHBOURS, s.item, 0), storage = random_storage(&s),
		     before = copy_of(storage);
	uint32_t *adjacency = periodic_adjacency(&s);
	const struct kernel *star = typed_kernel("star7", s.item), *cube = typed_kernel("cube27", s.item);
	struct kernel_call call = stencil_call(&s, storage, c, adjacency);
	adjacency[26 * BRICK_NEIGHBOURS + 12] = 60;
	adjacency[27 * BRICK_NEIGHBOURS + 0] = UINT32_MAX; /* a corner */
	adjacency[0 * BRICK_NEIGHBOURS + 14] = UINT32_MAX; /* of a ghost */
	cr_expect_eq(run(star, call, last_way()), 1);
	cr_expect_eq(run(cube, call, last_way()), 2);
	cr_expect_arr_eq(storage.data + 26 * 1024 * s.item, before.data + 26 * 1024 * s.item, 512 * s.item);
	call.dims[BRICK_ADJACENCY_ROWS] = 32; /* the interior's last two are 32 and 33 */
	cr_expect_eq(run(star, call, last_way()), 3);

	shuffle_grid(&s);
	s.grid[26] = 60;
	cr_expect_eq(run(star, stencil_call(&s, storage, c, NULL), last_way()), 3);
	call = call_for(&s, storage);
	before.count = 24 * 32 * 40;
	give_array(&call, before);
	cr_expect_eq(run(typed_kernel("pack", s.item), call, last_way()), 1);
	cr_expect_eq(run(typed_kernel("unpack", s.item), call, last_way()), 1);
	free(s.grid);
	free(adjacency);
	free(before.memory);
	free(storage.memory);
	free(c.memory);
}

static uint32_t garbage_entry(const struct setup *s)
{
	uint32_t count = (uint32_t)brick_count(s);
	return random_below(40) ? random_below(count) : random_below(2) ? count : random_below(UINT32_MAX);
}

/* The sanitizers and the simulator see a stray read. */
Test(brick, garbage_tables_touch_nothing_but_the_output_field)
{
	uint64_t skipped = 0;
	for (unsigned round = 0; round < 42; round++) {
		enum stencil stencil = round % COUNT(stencil_names);
		struct setup s = random_setup(stencil_radius(stencil), true);
		uint32_t *adjacency = round % 3 ? periodic_adjacency(&s) : NULL;
		for (size_t i = 0; adjacency && i < brick_count(&s) * BRICK_NEIGHBOURS; i++)
			adjacency[i] = garbage_entry(&s);
		for (size_t i = 0; s.grid && i < brick_count(&s); i++)
			s.grid[i] = garbage_entry(&s);
		struct reals c = random_reals(BRICK_NEIGHBOURS, s.item, 0), storage = random_storage(&s),
			     before = copy_of(storage);
		skipped += run(typed_kernel(stencil_names[stencil], s.item),
			       stencil_call(&s, storage, c, adjacency), last_way());
		for (size_t b = 0; b < brick_count(&s); b++) {
			size_t at = (b * s.step + s.offset) * s.item;
			memcpy(storage.data + at, before.data + at, volume(&s) * s.item);
		}
		cr_assert(same_bits(storage, before));
		free(s.grid);
		free(adjacency);
		free(before.memory);
		free(storage.memory);
		free(c.memory);
	}
	cr_expect_gt(skipped, 0);
}

Test(brick, the_default_table_runs_on_past_the_faces)
{
	static const uint32_t corner[BRICK_NEIGHBOURS] = { [12] = 3, 4,  5,  8,  9,  10, 18, 19,
							   20,       23, 24, 25, 28, 29, 30 };
	struct setup s = cubic_setup();
	uint32_t table[60][BRICK_NEIGHBOURS];
	struct kernel_call call = { .args[BRICK_TABLE].data = table };
	for (int a = 0; a < AXES; a++)
		call.args[BRICK_TABLE_BRICKS + a].integer = across(&s, a);
	const struct kernel *kernel = kernel_named("brick.adjacency");
	cr_expect_eq(run(kernel, call, last_way()), 0);
	cr_expect_arr_eq(table[4], corner, sizeof corner);

	shuffle_grid(&s);
	call.args[BRICK_TABLE_GRID].data = s.grid;
	call.dims[BRICK_GRID_LENGTH] = COUNT(table);
	uint32_t *periodic = periodic_adjacency(&s), interior = s.grid[26];
	cr_expect_eq(run(kernel, call, last_way()), 0);
	cr_expect_arr_eq(table[interior], periodic + interior * BRICK_NEIGHBOURS, sizeof corner);
	s.grid[7] = 60;
	cr_expect_eq(run(kernel, call, last_way()), 1);
	free(periodic);
	free(s.grid);
}

Test(brick, impossible_layouts_are_refused_by_name)
{
	static const struct mistake {
		const char *verb;
		int param;
		int64_t value;
		const char *message;
	} mistakes[] = {
		{ "star7", BRICK_SHAPE + AXIS_X, 2048, "at most 1024" },
		{ "star7", BRICK_FOLD + AXIS_Y, 3, "fold must divide" },
		{ "star7", BRICK_SIZE + AXIS_Z, 0, "size must be" },
		{ "star7", BRICK_SIZE + AXIS_X, 20, "size must be" },
		{ "star7", BRICK_SIZE + AXIS_X, 32, "storage is too small" },
		{ "star7", BRICK_SIZE + AXIS_X, 0xfffffff8, "fewer than 2^32" },
		{ "star7", BRICK_GHOST + AXIS_Y, 4, "ghost must be a multiple" },
		{ "star7", BRICK_GHOST + AXIS_Y, 0, "unless adjacency" },
		{ "star7", BRICK_STEP, 511, "step must be" },
		{ "star7", BRICK_STEP, -1, "storage is too small" },
		{ "star7", BRICK_OFFSET, 513, "step must be" },
		{ "star7", BRICK_OFFSET, -1, "step must be" },
		{ "star7", BRICK_OFFSET, 1, "a brick apart" },
		{ "star7", BRICK_IN_OFFSET, 513, "in_step must be" },
		{ "star7", BRICK_IN_STEP, 2048, "the same step" },
		{ "pack", BRICK_PADDING + AXIS_X, -9, "padding must" },
		{ "unpack", BRICK_PADDING + AXIS_X, 1, "array must measure" },
	};
	const struct setup s = cubic_setup();
	const struct reals storage = { .count = 60 * 1024 };
	for (const struct mistake *m = mistakes; m < mistakes + COUNT(mistakes); m++) {
		bool stencil = strcmp(m->verb, "star7") == 0;
		struct kernel_call call =
			stencil ? stencil_call(&s, storage, storage, NULL) : call_for(&s, storage);
		call.dims[BRICK_ARRAY_LENGTH] = stencil ? 0 : 24 * 32 * 40;
		const struct kernel *kernel = typed_kernel(m->verb, s.item);
		cr_assert_null(kernel->check(&call));
		call.args[m->param].integer = m->value;
		const char *message = kernel->check(&call);
		cr_expect(message && strstr(message, m->message), "not refused with '%s'", m->message);
	}

	struct kernel_call call = stencil_call(&s, storage, storage, NULL);
	call.dims[BRICK_ARRAY_LENGTH] = storage.count - 1;
	cr_expect(strstr(typed_kernel("star7", s.item)->check(&call), "in is too small"));
	call.dims[BRICK_GRID_LENGTH] = 59;
	cr_expect(strstr(typed_kernel("star7", s.item)->check(&call), "grid must have"));
	call.dims[BRICK_GRID_LENGTH] = 0;
	call.dims[BRICK_STORAGE_LENGTH] *= 4;
	call.args[BRICK_SHAPE + AXIS_Z].integer = 2;
	cr_expect(strstr(typed_kernel("star25", s.item)->check(&call), "radius"));
}
