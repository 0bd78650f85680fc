#include "tests/plugin/test.h"

extern const unsigned char test_cuda_image[];

static const uint32_t scalar = 42;
static const float vector[4] = { 0.5F, 1.5F, 2.5F, 3.5F };
static const int16_t row[5] = { -1, -2, -3, -4, -5 };
static const double table[2][3] = { { 11, 12, 13 }, { 21, 22, 23 } };

static struct kernel_grid one_thread(const struct kernel_call *call)
{
	return (struct kernel_grid){ { 1 }, { 1 } };
}

static const char *check_extents(const struct kernel_call *call)
{
	uint64_t rank = call->dims[INDEX_DIM_RANK];
	if (rank < 1 || rank > INDEX_MAX_RANK)
		return "rank: must be from 1 to 7";
	uint64_t elements = 1;
	bool overflow = false;
	for (uint64_t axis = 0; axis < rank; axis++)
		overflow |= __builtin_mul_overflow(elements, extent_from_last(call, axis), &elements);
	return overflow || elements != call->dims[INDEX_DIM_ELEMENTS] ? "out: does not match the extents"
								      : NULL;
}

/* clang-format off */
#define EXTENT(name) { name, "u32", .optional = true, .help = "an extent, slowest first" }
#define GLOBAL(name, type, access, shape) \
	{ #name, type, access, shape, .help = "a device global", .global = "test." #name, .initial = &(name) }
#define COUNTED_OUT { "out", "u32", KERNEL_WRITE, "words", .optional = true, .help = "gets 1, 2, 3 and so on" }
/* clang-format on */

static const struct kernel kernels[] = {
	{
		.name = "test.census",
		.help = "Takes no arguments, and counts the threads that run it.",
		.results = { "threads" },
		.cpu = KERNEL_CPU_ENTRIES(test_census),
		.cuda = { { "test_census", one_thread } },
	},
	{
		.name = "test.index",
		.help = "Writes the index of each element of an array of 1 to 7 axes.",
		.params = {
			[INDEX_OUT] = { "out", "u32", KERNEL_WRITE, "elements,rank", .help = "the indices" },
			[INDEX_RANK] = { "rank", "u32", .help = "the number of axes" },
			[INDEX_EXTENTS] = EXTENT("e0"), EXTENT("e1"), EXTENT("e2"), EXTENT("e3"),
			EXTENT("e4"), EXTENT("e5"), EXTENT("e6"),
		},
		.dims = { "elements", "rank" },
		.check = check_extents,
		.cpu = KERNEL_CPU_ENTRIES(test_index),
		.cuda = { { "test_index", one_thread } },
	},
	{
		.name = "test.globals",
		.help = "Lists the values of four device globals.",
		.params = {
			[GLOBALS_OUT] = { "out", "f64", KERNEL_WRITE, "16", .help = "their values" },
			[GLOBALS_SCALAR] = GLOBAL(scalar, "u32", KERNEL_READ, "1"),
			[GLOBALS_VECTOR] = GLOBAL(vector, "f32", KERNEL_READ, "4"),
			[GLOBALS_ROW] = GLOBAL(row, "i16", KERNEL_READ, "5"),
			[GLOBALS_TABLE] = GLOBAL(table, "f64", KERNEL_READ, "2,3"),
		},
		.cpu = KERNEL_CPU_ENTRIES(test_globals),
		.cuda = { { "test_globals", one_thread } },
	},
	{
		.name = "test.increment",
		.help = "Adds 1 to a device global.",
		.params = { [INCREMENT_SCALAR] = GLOBAL(scalar, "u32", KERNEL_READ_WRITE, "1") },
		.results = { "value" },
		.cpu = KERNEL_CPU_ENTRIES(test_increment),
		.cuda = { { "test_increment", one_thread } },
	},
	{
		.name = "test.crash",
		.help = "Writes its output, then stores to an address that does not exist.",
		.params = { [FAULT_OUT] = COUNTED_OUT,
			    [CRASH_IN] = { "in", "u32", KERNEL_READ, "1", .optional = true, .help = "is ignored" } },
		.dims = { "words" },
		.cpu = KERNEL_CPU_ENTRIES(test_crash),
		.cuda = { { "test_crash", one_thread } },
	},
	{
		.name = "test.hang",
		.help = "Writes its output, and never returns.",
		.params = { [FAULT_OUT] = COUNTED_OUT },
		.dims = { "words" },
		.cpu = KERNEL_CPU_ENTRIES(test_hang),
		.cuda = { { "test_hang", one_thread } },
	},
	{
		.name = "test.spin",
		.help = "Keeps one thread busy, then writes its output.",
		.params = {
			[SPIN_COUNT] = { "count", "u64", .help = "steps, of about 2 ns each on a CPU" },
			[SPIN_OUT] = COUNTED_OUT,
		},
		.dims = { "words" },
		.results = { "state" },
		.cpu = KERNEL_CPU_ENTRIES(test_spin),
		.cuda = { { "test_spin", one_thread } },
	},
};

static const struct kernel_family test_family = {
	.kernels = kernels,
	.count = sizeof kernels / sizeof *kernels,
	.cuda_image = KERNEL_CUDA_IMAGE(test_cuda_image),
};

KERNEL_PLUGIN(test_family);
