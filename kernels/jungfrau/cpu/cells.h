/* The last steps of sums and images on the CPU, a run of elements at a time. */
#pragma once

#include "kernels/jungfrau/geometry.h"

#define round_run KERNEL_CPU(jungfrau_round_run)
#define expand_run KERNEL_CPU(jungfrau_expand_run)
#define stream_bytes KERNEL_CPU(jungfrau_stream_bytes)

void round_run(void *out, const float *values, size_t count, enum output type, bool plain);

/* Writes the cells from `begin` to `end` of a row of a module's image, given the row of their pixels. */
void expand_run(void *out, struct expansion how, const void *pixels, struct place y, int begin, int end);

/* A copy whose whole cache lines bypass the cache. */
void stream_bytes(void *to, const void *from, size_t size);
