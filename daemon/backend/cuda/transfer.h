/* Puts a copy or a fill into a stream: as driver calls where those are legal and quick, else as a kernel. */
#pragma once

#include "daemon/backend/backend.h"
#include "daemon/backend/cuda/driver.h"

/* `max_pitch` is the device's limit for 2-D copies. */
CUresult transfer_copy(const struct task *task, uint64_t max_pitch, CUstream stream);
CUresult transfer_fill(const struct task *task, CUstream stream);
