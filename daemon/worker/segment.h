/* Gives a segment its pages, maps them and pins them. Slow: for the chore thread. */
#pragma once

#include "daemon/backend/backend.h"

/* memory->size says how much. Every page exists on success, so a full /dev/shm is an error now rather than
 * a SIGBUS in mid-run. `index` is for the guard. A segment that is `in_use` must not have been shrunk. */
int segment_open(struct memory *memory, int fd, uint32_t index, bool in_use, struct error *err);
void segment_close(struct memory *memory, uint32_t index);
