/* Runs tasks on the CPU's team of threads. The last three are those of `struct backend`. */
#pragma once

#include "daemon/backend/backend.h"

/* Sets info->lanes. */
int run_open(const struct backend_config *config, struct device_info *info, struct error *err);
void run_close(void);

int run_start(struct task *task, struct error *err);
void run_proceed(void);
int run_reap(uint32_t *finished_lanes, struct error *err);
