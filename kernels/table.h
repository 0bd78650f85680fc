/* The built-in kernels and then those of plugins, numbered from 0 in the order of their families. */
#pragma once

#include "kernels/kernel.h"

enum { KERNEL_MAX_COUNT = 1024 };

size_t kernel_family_count(void);
const struct kernel_family *kernel_family_at(size_t index);

/* For a plugin that has been checked. */
void kernel_family_add(const struct kernel_family *family);

size_t kernel_count(void);
const struct kernel *kernel_at(size_t number);       /* NULL past the last */
const struct kernel *kernel_named(const char *name); /* the latest of that name, or NULL */
bool kernel_is_built_in(const char *name);
