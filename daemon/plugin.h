/* A site's own kernels: a shared object with one family, built as the built-in ones are. */
#pragma once

#include "proto/error.h"

/* Adds the family to the table of kernels. `fd` must stay open. */
int plugin_load(int fd, struct error *err);
