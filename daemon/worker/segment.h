/* Gives a region's segment its pages, and maps them. Slow: for the chore thread. */
#pragma once

#include <stdint.h>

#include "proto/error.h"

/* Every page exists on success, so a full /dev/shm is an error now rather than a SIGBUS in mid-run. */
int segment_map(int fd, uint64_t size, void **base, struct error *err);
