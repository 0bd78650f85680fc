/* The plugins in the configured folder. Each is read once, so that every worker gets the same kernels
 * whatever happens to the files. */
#pragma once

#include "daemon/supervisor/devices.h"

/* One that cannot be loaded is logged and left out. */
void plugins_read(void);

void plugins_send(struct device *device);
