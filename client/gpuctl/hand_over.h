#pragma once

#include "client/gpuctl/command.h"

/* Becomes the program that is installed beside this one, with the arguments `first`, unless it is NULL, and
 * `rest`. If it cannot, says so and returns the exit status. */
int hand_over(const char *name, const char *first, struct words rest);
