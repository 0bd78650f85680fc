/* One thread's share of a copy or a fill, in host memory. */
#pragma once

#include "daemon/backend/backend.h"

void copy_share(const struct task *task, struct kernel_share share);
void fill_share(const struct task *task, struct kernel_share share);
