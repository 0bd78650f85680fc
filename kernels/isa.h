/* Which of the instruction sets that CPU entries are compiled for this processor can run. */
#pragma once

#include "kernels/kernel.h"

extern const char *const kernel_isa_names[KERNEL_ISA_COUNT];

/* Every earlier one in enum kernel_isa runs too. */
enum kernel_isa kernel_isa_best(void);
