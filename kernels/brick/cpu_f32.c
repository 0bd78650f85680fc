#include <stdint.h>

typedef float real;
typedef int32_t real_bits;
#define STENCIL_ENTRY(name) KERNEL_CPU(brick_##name##_f32)

#include "kernels/brick/cpu_stencil.h"
