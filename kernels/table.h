/* The built-in kernels, numbered from 0 in the order of their families. */
#pragma once

#include "kernels/kernel.h"

extern const struct kernel_family *const kernel_families[];
extern const size_t kernel_family_count;

/* NULL past the last kernel. */
const struct kernel *kernel_at(size_t number);
const struct kernel *kernel_named(const char *name);
