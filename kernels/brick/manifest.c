#include "kernels/brick/tile.h"

extern const unsigned char brick_cuda_image[];

/* Saturates. */
static uint64_t product(uint64_t a, uint64_t b)
{
	uint64_t result;
	return __builtin_mul_overflow(a, b, &result) ? UINT64_MAX : result;
}

static const char *check_grid(const struct kernel_call *call, uint64_t positions)
{
	if (positions > UINT32_MAX)
		return "the grid must have fewer than 2^32 bricks";
	if (call->dims[BRICK_GRID_LENGTH] && call->dims[BRICK_GRID_LENGTH] != positions)
		return "grid must have one entry for each brick, ghosts included";
	return NULL;
}

static const char *check_adjacency(const struct kernel_call *call)
{
	return check_grid(call, brick_table_rows(call));
}

static const char *check_axis(const struct kernel_call *call, int axis, uint64_t *positions)
{
	uint64_t extent = brick_option(call, BRICK_SHAPE + axis, BRICK_DEFAULT_EXTENT);
	uint64_t size = brick_option(call, BRICK_SIZE + axis, 0),
		 ghost = brick_option(call, BRICK_GHOST + axis, 0);
	if (extent > BRICK_MAX_EXTENT)
		return "brick_z, brick_y and brick_x must be at most 1024";
	if (extent % brick_option(call, BRICK_FOLD + axis, 1))
		return "fold must divide brick on each axis";
	if (size == 0 || size % extent)
		return "size must be a positive multiple of brick (by default 8) on each axis";
	if (ghost % extent)
		return "ghost must be a multiple of brick (by default 8) on each axis";
	*positions = product(*positions, (size + 2 * ghost) / extent);
	return NULL;
}

static bool fits_in_step(uint64_t offset, uint64_t volume, uint64_t step)
{
	return step >= volume && offset <= step - volume;
}

/* Row-major order needs every brick; a grid may name some twice. */
static bool holds_bricks(const struct kernel_call *call, const struct brick_layout *layout, int dim,
			 uint64_t step)
{
	const struct brick_axis *axis = layout->axis;
	uint64_t all = (uint64_t)axis[AXIS_Z].bricks * axis[AXIS_Y].bricks * axis[AXIS_X].bricks;
	return call->dims[dim] / step >= (call->dims[BRICK_GRID_LENGTH] ? brick_interior_count(layout) : all);
}

static const char *check_layout(const struct kernel_call *call)
{
	uint64_t positions = 1;
	const char *objection = NULL;
	for (int a = 0; a < AXES && !objection; a++)
		objection = check_axis(call, a, &positions);
	if (objection || (objection = check_grid(call, positions)))
		return objection;
	const struct brick_layout layout = brick_layout_of(call);
	uint64_t step = brick_option(call, BRICK_STEP, layout.volume);
	if (!fits_in_step(brick_option(call, BRICK_OFFSET, 0), layout.volume, step))
		return "step must be at least offset plus the elements of a brick";
	if (!holds_bricks(call, &layout, BRICK_STORAGE_LENGTH, step))
		return "storage is too small: it needs step elements for each brick, ghosts included";
	return NULL;
}

static const char *check_conversion(const struct kernel_call *call)
{
	uint64_t length = 1;
	for (int a = 0; a < AXES; a++) {
		if (brick_margin(call, a) < 0)
			return "padding must not be below -ghost";
		length = product(length, brick_array_extent(call, a));
	}
	const char *objection = check_layout(call);
	if (!objection && length != call->dims[BRICK_ARRAY_LENGTH])
		return "array must measure size + 2 * (ghost + padding) on each axis";
	return objection;
}

static const char *check_input(const struct kernel_call *call, const struct brick_layout *layout)
{
	uint64_t step = brick_option(call, BRICK_STEP, layout->volume),
		 offset = brick_option(call, BRICK_OFFSET, 0);
	uint64_t in_step = brick_option(call, BRICK_IN_STEP, step),
		 in_offset = brick_option(call, BRICK_IN_OFFSET, 0);
	if (!fits_in_step(in_offset, layout->volume, in_step))
		return "in_step must be at least in_offset plus the elements of a brick";
	if (call->dims[BRICK_ARRAY_LENGTH])
		return holds_bricks(call, layout, BRICK_ARRAY_LENGTH, in_step)
			       ? NULL
			       : "in is too small: it needs in_step elements for each brick, ghosts included";
	if (in_step != step ||
	    (offset > in_offset ? offset - in_offset : in_offset - offset) < layout->volume)
		return "without in, both fields are in storage: they need the same step, and offset and "
		       "in_offset must be at least a brick apart";
	return NULL;
}

static const char *check_stencil(const struct kernel_call *call, uint32_t radius)
{
	const char *objection = check_layout(call);
	if (objection)
		return objection;
	const struct brick_layout layout = brick_layout_of(call);
	for (int a = 0; a < AXES; a++) {
		if (layout.axis[a].extent < radius)
			return "brick must be at least the stencil's radius on each axis";
		if (layout.axis[a].ghost == 0 && !call->dims[BRICK_ADJACENCY_ROWS])
			return "ghost must be at least one brick on each axis, unless adjacency is given";
	}
	return check_input(call, &layout);
}

#define X(name, radius)                                                 \
	static const char *check_##name(const struct kernel_call *call) \
	{                                                               \
		return check_stencil(call, radius);                     \
	}
BRICK_STENCILS(X)
#undef X

static struct kernel_grid thread_per_row(const struct kernel_call *call)
{
	return kernel_grid_for(brick_table_rows(call));
}

static struct kernel_grid thread_per_column(const struct kernel_call *call)
{
	const struct brick_layout layout = brick_layout_of(call);
	return kernel_grid_for((uint64_t)brick_interior_count(&layout) *
			       (layout.volume / layout.axis[AXIS_Z].extent));
}

/* A block takes several tiles of a large field, so that it reads the parameters less often. */
static struct kernel_grid block_per_tile(const struct kernel_call *call)
{
	enum { THREADS = 128, MAX_BLOCKS = 1 << 13 };
	const struct brick_layout layout = brick_layout_of(call);
	uint64_t tiles = (uint64_t)brick_interior_count(&layout) * tiles_in_brick(&layout);
	return (struct kernel_grid){ { tiles < MAX_BLOCKS ? (uint32_t)tiles : MAX_BLOCKS }, { THREADS } };
}

/* clang-format off */
#define TRIPLE(first, name, type, is_optional, text)                                           \
	[(first) + AXIS_Z] = { name "_z", type, .optional = (is_optional), .help = (text) },   \
	[(first) + AXIS_Y] = { name "_y", type, .optional = (is_optional) },                   \
	[(first) + AXIS_X] = { name "_x", type, .optional = (is_optional) }

#define GRID { "grid", "u32", KERNEL_READ, "positions", .optional = true,                      \
	       .help = "the brick at each position; row-major if left out" }

#define LAYOUT_PARAMS                                                                          \
	[BRICK_GRID] = GRID,                                                                   \
	TRIPLE(BRICK_SIZE, "size", "u32", false, "the interior, in elements"),                 \
	TRIPLE(BRICK_GHOST, "ghost", "u32", true, "the shell around it, in elements"),         \
	TRIPLE(BRICK_SHAPE, "brick", "u16", true, "a brick's shape; 0 means 8"),               \
	TRIPLE(BRICK_FOLD, "fold", "u16", true, "a vector's shape; 0 means 1"),                \
	[BRICK_STEP] = { "step", "u64", .optional = true,                                      \
			 .help = "elements from brick to brick; 0 means a brick's" },          \
	[BRICK_OFFSET] = { "offset", "u64", .optional = true, .help = "of the field, in elements" }

#define DIMS { [BRICK_GRID_LENGTH] = "positions", [BRICK_STORAGE_LENGTH] = "stored",           \
	       [BRICK_ARRAY_LENGTH] = "elements", [BRICK_ADJACENCY_ROWS] = "bricks" }

#define COMMON(kernel, grid)                                                                   \
	.results = { [BRICK_SKIPPED] = "skipped" },                                            \
	.cpu = KERNEL_CPU_ENTRIES(brick_##kernel),                                             \
	.cuda = { { "brick_" #kernel, grid } }

#define CONVERSION(verb, type, packing, text) {                                                \
	.name = "brick." #verb "_" #type,                                                      \
	.help = (text),                                                                        \
	.params = {                                                                            \
		[BRICK_STORAGE] = { "storage", #type, (packing) ? KERNEL_WRITE : KERNEL_READ, "stored", \
				    .variable = (packing), .help = "the bricks" },             \
		[BRICK_ARRAY] = { "array", #type, (packing) ? KERNEL_READ : KERNEL_WRITE, "elements", \
				  .variable = !(packing), .help = "the plain array" },         \
		LAYOUT_PARAMS,                                                                 \
		TRIPLE(BRICK_PADDING, "padding", "i32", true,                                  \
		       "the array's margin beyond the ghosts; -ghost for none of either"),     \
	},                                                                                     \
	.dims = DIMS,                                                                          \
	.check = check_conversion,                                                             \
	COMMON(verb##_##type, thread_per_column),                                              \
}

#define STENCIL(stencil, type, text, ...) {                                                    \
	.name = "brick." #stencil "_" #type,                                                   \
	.help = (text),                                                                        \
	.params = {                                                                            \
		[BRICK_STORAGE] = { "storage", #type, KERNEL_READ_WRITE, "stored",             \
				    .help = "holds the output field" },                        \
		[BRICK_ARRAY] = { "in", #type, KERNEL_READ, "elements", .optional = true,      \
				  .help = "holds the input field; storage does if left out" }, \
		LAYOUT_PARAMS,                                                                 \
		[BRICK_IN_STEP] = { "in_step", "u64", .optional = true, .help = "0 means step" }, \
		[BRICK_IN_OFFSET] = { "in_offset", "u64", .optional = true, .help = "of the input field" }, \
		[BRICK_ADJACENCY] = { "adjacency", "u32", KERNEL_READ, "bricks,27", .optional = true, \
				      .help = "each brick's neighbours; the grid's if left out" }, \
		__VA_ARGS__                                                                    \
	},                                                                                     \
	.dims = DIMS,                                                                          \
	.check = check_##stencil,                                                              \
	COMMON(stencil##_##type, block_per_tile),                                              \
}

#define COEFF(type, count, text) [BRICK_COEFF] = { "coeff", #type, KERNEL_READ, #count, .help = (text) }

#define KERNELS(type)                                                                          \
	CONVERSION(pack, type, true, "Copies a plain 3-D array into bricks."),                 \
	CONVERSION(unpack, type, false, "Copies bricks into a plain 3-D array."),              \
	STENCIL(star7, type, "Applies a 7-point stencil with the given coefficients.",         \
		COEFF(type, 7, "centre, +x, -x, +y, -y, +z, -z")),                             \
	STENCIL(cond7, type, "Applies star7 to max(input, 0), and takes the absolute value.",  \
		COEFF(type, 7, "centre, +x, -x, +y, -y, +z, -z")),                             \
	STENCIL(cube27, type, "Applies a 3x3x3 stencil with the given coefficients.",          \
		COEFF(type, 27, "the box, in z, y, x order")),                                 \
	STENCIL(sym7, type, "Smooths with a 7-point star.", ),                                 \
	STENCIL(star13, type, "Smooths with a 13-point star.", ),                              \
	STENCIL(star25, type, "Smooths with a 25-point star.", ),                              \
	STENCIL(cube125, type, "Smooths with a 5x5x5 box.", )

static const struct kernel kernels[] = {
	{
		.name = "brick.adjacency",
		.help = "Makes the default table of each brick's neighbours.",
		.params = {
			[BRICK_TABLE] = { "adjacency", "u32", KERNEL_WRITE, "bricks_z,bricks_y,bricks_x,27",
					  .variable = true, .help = "a row for each brick" },
			[BRICK_TABLE_GRID] = GRID,
			TRIPLE(BRICK_TABLE_BRICKS, "bricks", "u32", false, "the grid's shape, ghosts included"),
		},
		.dims = { [BRICK_GRID_LENGTH] = "positions", "bricks_z", "bricks_y", "bricks_x" },
		.check = check_adjacency,
		COMMON(adjacency, thread_per_row),
	},
	KERNELS(f32),
	KERNELS(f64),
};
/* clang-format on */

const struct kernel_family brick_family = {
	.kernels = kernels,
	.count = sizeof kernels / sizeof *kernels,
	.cuda_image = KERNEL_CUDA_IMAGE(brick_cuda_image),
};
