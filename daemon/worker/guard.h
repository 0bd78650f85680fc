/* A client can shrink its segment, and touching the lost pages raises SIGBUS. The guard then maps private
 * zeros over that region so that the access resumes, and marks it as torn so that its jobs fail. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GUARD_TORN_MESSAGE "the region's segment was shrunk; free it and make a new one"

void guard_install(void);

/* `index` is the index of the region's handle. */
void guard_add(uint32_t index, void *base, uint64_t size);
void guard_remove(uint32_t index);
bool guard_torn(uint32_t index);
