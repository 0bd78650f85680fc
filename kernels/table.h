/* The built-in kernels and then those of plugins, numbered from 0 in the order of their families. */
#pragma once

#include "kernels/kernel.h"

enum { KERNEL_MAX_PLUGINS = 64 };

size_t kernel_family_count(void);
const struct kernel_family *kernel_family_at(size_t index);

/* For plugins, at start-up. Returns false if there are too many. */
bool kernel_family_add(const struct kernel_family *family);

/* NULL past the last kernel. */
const struct kernel *kernel_at(size_t number);
const struct kernel *kernel_named(const char *name);
