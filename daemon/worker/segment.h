/* Gives a segment its pages, maps them and pins them. Slow: for the chore thread. */
#pragma once

#include "daemon/control.h"

/* memory->size says how much, and `spec` is the region's or the mirrored buffer's. Every page exists on
 * success, so a full /dev/shm is an error now rather than a SIGBUS in mid-run. */
int segment_open(struct memory *memory, int fd, const struct object_spec *spec, struct error *err);
void segment_close(struct memory *memory, const struct object_spec *spec);
