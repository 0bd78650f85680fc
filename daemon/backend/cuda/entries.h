/* The device code. It is loaded when the device opens or a plugin comes, so that no task waits for that. */
#pragma once

#include "daemon/backend/cuda/driver.h"
#include "kernels/table.h"

struct entry {
	CUfunction function;
	int max_threads; /* per block; below the device's limit if the code needs many registers */
};

struct entries {
	struct entry box_copy, box_fill;
	struct entry steps[KERNEL_MAX_COUNT][KERNEL_MAX_STEPS]; /* by kernel number */
};

extern struct entries entries;

int entries_load(struct error *err);
int entries_add(const struct kernel_family *family, size_t first_number, struct error *err);
void entries_unload(void); /* also after a load that failed */

/* Launches a kernel's steps on their own grids or, unless it is all 0, on the `chosen` one. */
CUresult entries_launch_steps(size_t number, const struct kernel_call *call, struct kernel_grid chosen,
			      CUstream stream);

/* `argument` points to the entry's one parameter. */
CUresult entry_launch(const struct entry *entry, struct kernel_grid grid, void *argument, CUstream stream);
