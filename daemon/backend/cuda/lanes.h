/* Tasks in flight on the GPU. The calling thread must have the context current. */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/backend/cuda/driver.h"

/* Sizes the lanes to the free memory, and sets the scheduler's fields of *info. */
CUresult lanes_open(uint64_t memory_free, uint64_t max_pitch, struct device_info *info);
void lanes_close(void); /* also after an open that failed */

CUresult lanes_start(struct task *task);
CUresult lanes_reap(uint32_t *finished);
