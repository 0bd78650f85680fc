/* A back end runs tasks on one device. A worker process opens one back end, once.
 *
 * Tasks come validated, none is empty, and the scheduler has worked out which must wait for which. Lanes
 * finish in any order, even one before a lane that it came `after`. So `after` names every conflict,
 * including those that a chain of other tasks seems to imply. */
#pragma once

#include "daemon/backend/box.h"
#include "kernels/kernel.h"
#include "proto/error.h"

enum { BACKEND_MAX_LANES = 32, BACKEND_MAX_WORKSPACE = 64 << 20, TASK_MAX_PATTERN = 256 };

/* A region or a buffer. */
struct memory {
	uint64_t size;
	void *host;    /* a region's mapping in this process; NULL for a buffer */
	void *device;  /* the address that kernels use; set by pin() and allocate() */
	bool in_place; /* kernels should address this region directly rather than a copy on the device */
};

/* The bytes that a task may touch in one region or buffer. */
struct operand {
	struct memory *memory; /* NULL for a scalar, or an array that was left out */
	uint64_t offset, size;
	enum kernel_access access;
};

enum task_kind { TASK_COPY, TASK_FILL, TASK_KERNEL };
enum { TASK_TO, TASK_FROM }; /* the operands of a copy; a fill has only the first */

struct task {
	enum task_kind kind;
	unsigned lane;  /* free until reap() reports it */
	uint32_t after; /* a bit for each busy lane whose task uses some of the same bytes, and goes first */
	bool timed;     /* measure device_ns */
	unsigned operand_count;
	struct operand operands[KERNEL_MAX_PARAMS]; /* a kernel's are in the order of its params */

	struct box box;        /* copy and fill; the two sides of a copy share no byte */
	uint32_t pattern_size; /* fill: box.run is a multiple of it, and each run starts the pattern anew */
	unsigned char pattern[TASK_MAX_PATTERN];

	const struct kernel *kernel;
	unsigned kernel_number;  /* as for kernel_at() */
	struct kernel_call call; /* the back end fills in the arrays, `results` and `workspace` */
	struct kernel_grid grid; /* all 0, or the client's choice in place of the kernel's own */

	/* Set by the back end before reap() reports the lane. */
	uint64_t results[KERNEL_MAX_RESULTS]; /* only for a kernel that names results */
	uint64_t device_ns;                   /* only if `timed`; of which, for a kernel on a GPU: */
	uint64_t upload_ns, download_ns;
};

struct backend_config {
	unsigned device;  /* the index among this back end's devices */
	unsigned threads; /* CPU: compute threads */
	enum kernel_isa isa;
};

struct device_info {
	char name[128];
	char detail[128];      /* for people: instruction set and threads, or architecture and bus address */
	uint32_t device_count; /* how many devices this back end has */
	int32_t native_handle;
	int32_t numa_node; /* the nearest one, or -1 */
	uint64_t memory_total;
	uint32_t shared_memory_per_block, multiprocessors, warp_size;
	uint32_t max_threads, max_threads_per_axis[3]; /* x, y, z */
	uint32_t max_blocks, max_blocks_per_axis[3];
	uint32_t vector_bytes, pipelines; /* their product is the bytes that one thread should handle */
	uint32_t row_alignment;           /* of pitched buffers; buffers start on a multiple of it */

	/* For the scheduler. Bytes are counted over the operands that cutting a job makes smaller. */
	uint32_t lanes;       /* how many tasks may be in flight */
	uint64_t cut_bytes;   /* jobs are cut to this size, where they can be */
	uint64_t merge_bytes; /* and merged up to this size */
	uint64_t brief_bytes; /* the limit of both while another client waits: some 50 microseconds of work */
	uint64_t resident_scale; /* all three are this much larger for a task that names only buffers */
	uint64_t max_workspace;  /* the most temporary memory that a kernel task may ask for */
};

/* What is unknown is 0. */
struct device_sensors {
	unsigned celsius;
	unsigned pcie_generation, pcie_width, pcie_max_generation, pcie_max_width;
	unsigned xid; /* an error that the driver has just reported */
};

struct backend {
	const char *name;
	int (*open)(const struct backend_config *config, struct device_info *info, struct error *err);
	void (*close)(void); /* after everything was unpinned and freed */

	/* Slow calls, all made from one thread that is not the one running tasks. They fail without harm to
	 * the device. Sizes are above 0, and no task names memory that is being unpinned or freed. */
	int (*pin)(struct memory *region, struct error *err);
	void (*unpin)(struct memory *region);
	/* On return it holds `contents`, which are pinned, or zeros if that is NULL. */
	int (*allocate)(struct memory *buffer, const void *contents, struct error *err);
	void (*free)(struct memory *buffer);
	uint64_t (*memory_free)(void);
	/* Gets ready for a family that is about to join the table, as open() does for those in it. */
	int (*load)(const struct kernel_family *family, struct error *err);

	/* The fast path: nothing here allocates, pins, loads or waits for the device. A failure of either
	 * means that the device is lost to this process. The task stays valid until it is reaped. */
	int (*start)(struct task *task, struct error *err);
	/* Optional: no other task is ready, so those that start() has held back must run now. */
	void (*proceed)(void);
	int (*reap)(uint32_t *finished_lanes, struct error *err); /* each finished lane is reported once */
	int (*check)(struct error *err); /* whether the device is lost, with no task to tell it by */

	/* Optional, and called over and over on a thread of its own: reads the sensors, after waiting up to a
	 * second for an error. `sensors` has the last reading. Returns false if there are none. */
	bool (*sense)(struct device_sensors *sensors);
};

/* The two that the setting "auto" chooses between. */
extern const struct backend cpu_backend, cuda_backend;

const struct backend *backend_named(const char *name); /* NULL if there is none */
