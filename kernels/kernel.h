/* The interface between the daemon and a kernel: a manifest, a CPU entry and CUDA entries.
 *
 * The daemon checks every job against the manifest, so an entry may rely on the sizes and alignment
 * of its arrays and on written arrays overlapping no other. It may not rely on their contents, which a
 * client can change at any moment. Both compilers read this header. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define KERNEL_INLINE static __device__ __forceinline__
#elif defined(KERNEL_QUICK_BUILD) /* for checks: compiling every specialised copy takes minutes */
#define KERNEL_INLINE static inline __attribute__((unused))
#else
#define KERNEL_INLINE static inline __attribute__((always_inline, unused))
#endif

enum { KERNEL_MAX_PARAMS = 24, KERNEL_MAX_DIMS = 8, KERNEL_MAX_RESULTS = 4, KERNEL_MAX_STEPS = 8 };
enum { KERNEL_WORKSPACE_ALIGNMENT = 256 };

/* ---- what an entry is given ---- */

union kernel_arg {
	void *data;      /* an array, aligned to its element type only; NULL if optional and left out */
	int64_t integer; /* a scalar of an integer type, within that type's range; 0 if left out */
	double real;     /* a scalar of type f32 or f64, finite; 0 if left out */
};

/* Every CUDA entry is `extern "C" __global__ void name(const struct kernel_call call)`. */
struct kernel_call {
	union kernel_arg args[KERNEL_MAX_PARAMS]; /* in the order of kernel.params */
	uint64_t dims[KERNEL_MAX_DIMS];           /* in the order of kernel.dims; any may be 0 */
	uint64_t *results;                        /* start at 0; add to them atomically */
	void *workspace; /* see kernel.workspace: aligned to 256, garbage at first, kept between steps */
};

/* In each step, a CPU entry runs once on each of `count` threads, and does the part numbered `index`. */
struct kernel_share {
	unsigned index, count, step;
};

struct kernel_range {
	uint64_t begin, end;
};

/* This thread's part of 0..total, cut at multiples of `grain`. */
KERNEL_INLINE struct kernel_range kernel_part(struct kernel_share share, uint64_t total, uint64_t grain)
{
	uint64_t grains = (total + grain - 1) / grain;
	uint64_t begin = grains * share.index / share.count * grain;
	uint64_t end = grains * (share.index + 1) / share.count * grain;
	struct kernel_range range = { begin < total ? begin : total, end < total ? end : total };
	return range;
}

/* ---- the manifest ---- */

enum kernel_access {
	KERNEL_SCALAR = 0,
	KERNEL_READ = 1,
	KERNEL_WRITE = 2, /* every element is written, unless `variable`, and none is read first */
	KERNEL_READ_WRITE = KERNEL_READ | KERNEL_WRITE,
};

struct kernel_param {
	const char *name;
	const char *type; /* u8 to u64, i8 to i64, f32 or f64 */
	enum kernel_access access;
	/* An array's size rule: its axes, slowest first, as numbers and names of dims, such as "3,pixels".
	 * A dim takes its value from the integer scalar of the same name, or else from the first array in
	 * which it is the only unknown. */
	const char *shape;
	bool optional;
	/* Only part of this written array is written, and a result or another array tells which. The rest
	 * stays as it was. In a region, a GPU writes it across the bus, so read it back sparingly. */
	bool variable;
	const char *help;
	/* Makes the array a device global with this name, such as "family.state", of which each client has
	 * its own. Its shape is all numbers. It starts with the elements at `initial`, or with zeros. */
	const char *global;
	const void *initial;
};

enum kernel_isa { KERNEL_BASELINE, KERNEL_AVX2, KERNEL_AVX512, KERNEL_ISA_COUNT };

typedef void kernel_cpu_entry(const struct kernel_call *call, struct kernel_share share);

struct kernel_grid {
	uint32_t blocks[3], threads[3]; /* x, y, z; 0 counts as 1 */
};

/* One CUDA launch. Entries stride over their problem, so any grid gives the same result. A step that has
 * nothing to do for a call gives KERNEL_SKIP_STEP as its first count of blocks. */
#define KERNEL_SKIP_STEP UINT32_MAX
struct kernel_step {
	const char *entry;
	struct kernel_grid (*grid)(const struct kernel_call *call);
};

/* Lists end at the first empty element. */
struct kernel {
	const char *name; /* "family.kernel" */
	const char *help;
	struct kernel_param params[KERNEL_MAX_PARAMS];
	const char *dims[KERNEL_MAX_DIMS];
	/* The dim along which jobs may be cut and merged, or NULL. It is the slowest axis of the arrays that
	 * have it. A written array without it is state, which the batch's elements pass through in order;
	 * apart from that they are independent. The results of a cut job are added up. */
	const char *batch;
	const char *results[KERNEL_MAX_RESULTS];
	/* Optional: refuses what the manifest cannot express by returning a message that names the
	 * parameter. It sees scalars and dims, and of an array only whether its address is NULL. */
	const char *(*check)(const struct kernel_call *call);
	/* Optional: the bytes of temporary memory that a task needs for itself at call->workspace. It sees
	 * what check() has passed, and must not fall as the batch grows. Jobs are cut and merged to stay
	 * within the device's max_workspace, and refused if they cannot. */
	uint64_t (*workspace)(const struct kernel_call *call);
	kernel_cpu_entry *cpu[KERNEL_ISA_COUNT];
	/* How often the CPU entry runs; 0 counts as 1. A step ends on all threads before the next begins, and
	 * share.count is the same in each. */
	unsigned cpu_steps;
	struct kernel_step cuda[KERNEL_MAX_STEPS]; /* launched in order */
};

static inline unsigned kernel_cpu_steps(const struct kernel *kernel)
{
	return kernel->cpu_steps ? kernel->cpu_steps : 1;
}

static inline uint64_t kernel_workspace(const struct kernel *kernel, const struct kernel_call *call)
{
	return kernel->workspace ? kernel->workspace(call) : 0;
}

struct kernel_family {
	const struct kernel *kernels;
	size_t count;
	const unsigned char *cuda_image; /* NULL in a build without CUDA */
};

/* Raised whenever this header changes what a compiled plugin relies on. */
#define KERNEL_INTERFACE 1

struct kernel_plugin {
	uint32_t interface;
	const struct kernel_family *family; /* or else, from plugin.h: */
	const char *manifest;
	const unsigned char *cuda_image;
};

/* Makes a shared object a plugin that adds `family`. */
#define KERNEL_PLUGIN(family)                  \
	__attribute__((visibility("default"))) \
	const struct kernel_plugin gpujob_plugin = { KERNEL_INTERFACE, &(family), NULL, NULL }

/* A family's cpu.c is compiled once per instruction set. It names each entry KERNEL_CPU(name), a header
 * declares them with KERNEL_CPU_DECLARE(name), and the manifest says `.cpu = KERNEL_CPU_ENTRIES(name)`. */
#define KERNEL_PASTE_(name, isa) name##_##isa
#define KERNEL_PASTE(name, isa) KERNEL_PASTE_(name, isa)
#define KERNEL_CPU(name) KERNEL_PASTE(name, KERNEL_ISA)
#define KERNEL_CPU_DECLARE(name) kernel_cpu_entry name##_baseline, name##_avx2, name##_avx512

/* clang-format off */
#ifdef __x86_64__
#define KERNEL_CPU_ENTRIES(name) { name##_baseline, name##_avx2, name##_avx512 }
#else
#define KERNEL_CPU_ENTRIES(name) { name##_baseline }
#endif
/* clang-format on */

#ifdef GPUJOB_HAVE_CUDA
#define KERNEL_CUDA_IMAGE(symbol) (symbol)
#else
#define KERNEL_CUDA_IMAGE(symbol) NULL
#endif

/* A one-axis grid with a thread for each of `items`, up to a size that fills any GPU. */
static inline struct kernel_grid kernel_grid_for(uint64_t items)
{
	enum { THREADS = 256, MAX_BLOCKS = 1 << 16 };
	uint64_t blocks = (items + THREADS - 1) / THREADS;
	struct kernel_grid grid = { { blocks < MAX_BLOCKS ? (uint32_t)blocks : MAX_BLOCKS }, { THREADS } };
	return grid;
}

#ifdef __CUDACC__
/* `for (i = kernel_thread(); i < n; i += kernel_threads())` covers 0..n on a grid of any shape. */
KERNEL_INLINE uint64_t kernel_thread(void)
{
	uint64_t block = ((uint64_t)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
	return ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

KERNEL_INLINE uint64_t kernel_threads(void)
{
	return (uint64_t)gridDim.x * gridDim.y * gridDim.z * (blockDim.x * blockDim.y * blockDim.z);
}

KERNEL_INLINE void kernel_result_add(const struct kernel_call *call, unsigned result, uint64_t amount)
{
	atomicAdd((unsigned long long *)&call->results[result], (unsigned long long)amount);
}
#else
KERNEL_INLINE void kernel_result_add(const struct kernel_call *call, unsigned result, uint64_t amount)
{
	__atomic_fetch_add(&call->results[result], amount, __ATOMIC_RELAXED);
}
#endif
