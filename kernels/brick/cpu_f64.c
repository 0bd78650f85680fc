#include <stdint.h>

typedef double real;
typedef int64_t real_bits;
#define STENCIL_ENTRY(name) KERNEL_CPU(brick_##name##_f64)

#include "kernels/brick/cpu_stencil.h"
