/* NVML, where it is installed. */
#pragma once

#include "daemon/backend/backend.h"

/* As backend.sense(), for the GPU at this PCI address: NVML numbers its devices in an order of its own. */
bool nvml_sense(const char *bus, struct device_sensors *sensors);
