/* The plugins: those in the configured folder, and those that an administrator loads. Each is copied once, so
 * that every worker gets the same kernels whatever happens to the files. The supervisor knows only their
 * manifests. */
#pragma once

#include "daemon/supervisor/devices.h"

/* Also lists all kernels in `supervisor`. A plugin that cannot be loaded is logged and left out. */
void plugins_read(void);

void plugins_send(struct device *device);

/* A worker's answer to CONTROL_LOAD or CONTROL_ADOPT, or its death, which is an answer with an error. */
void plugins_answered(const struct device *device, const struct error *error);
