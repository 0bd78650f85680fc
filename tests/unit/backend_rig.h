/* Drives a back end as the scheduler does, and keeps a plain model of what its memory should hold. */
#pragma once

#include "daemon/backend/backend.h"

enum { REGION_A, REGION_B, REGION_IN_PLACE, BUFFER_A, BUFFER_B, RIG_MEMORIES };
enum { RIG_BYTES = 3 << 20 }; /* of each */

struct rig {
	const struct backend *backend;
	struct device_info info;
	struct memory memories[RIG_MEMORIES];
};

extern struct rig rig;

/* The one that GPUJOB_TEST_BACKEND names. */
const struct backend *rig_backend(void);

/* Regions start with random bytes and buffers with zeros. GPUJOB_TEST_SEED seeds rig_random(). */
void rig_open(unsigned threads);
void rig_close(void);
uint64_t rig_random(uint64_t limit);

/* Pins a new mapping, or gives it back. */
int rig_region(struct memory *region, uint64_t size, struct error *err);
void rig_region_free(struct memory *region);

/* Applies the task to the model, and starts it in a free lane after the tasks that it conflicts with. */
void rig_submit(struct task task);

/* Runs a task outside the model, on an idle device. */
int rig_run(struct task *task, struct error *err);

/* Waits for all tasks and compares every byte, so whatever no task should write serves as a guard. */
void rig_check(void);

struct task rig_kernel_task(const char *name, uint64_t words);
struct task rig_copy_task(struct memory *to, struct memory *from, uint64_t size);
