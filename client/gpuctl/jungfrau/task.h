/* A JUNGFRAU command, from its shared options to its report. */
#pragma once

#include "client/gpuctl/jungfrau/request.h"

/* Both return the exit status. `options` has what the command read from its own options. */
int task_calibrate(const struct call *call);
int task_process(const struct call *call, struct jungfrau_options options, const char *origins_path);
