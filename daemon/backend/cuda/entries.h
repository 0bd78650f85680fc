/* The device code. All of it is loaded when the device opens, so that no task waits for a load. */
#pragma once

#include "daemon/backend/cuda/driver.h"
#include "kernels/kernel.h"

struct entry {
	CUfunction function;
	int max_threads; /* per block; below the device's limit if the code needs many registers */
};

struct entries {
	struct entry box_copy, box_fill;
	struct entry (*steps)[KERNEL_MAX_STEPS]; /* by kernel number */
};

extern struct entries entries;

int entries_load(struct error *err);
void entries_unload(void); /* also after a load that failed */

/* `argument` points to the entry's one parameter. */
CUresult entry_launch(const struct entry *entry, struct kernel_grid grid, void *argument, CUstream stream);
