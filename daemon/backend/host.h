/* What Linux says about this machine. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void host_processor_name(char *name, size_t size);
uint64_t host_memory_total(void);

/* The bytes that this process can take now without swapping or meeting a control group's limit. */
uint64_t host_memory_available(void);
