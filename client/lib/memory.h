#pragma once

#include "client/lib/client.h"

struct gpujob_memory {
	LIST_ENTRY(gpujob_memory) link;
	gpujob *client;
	uint64_t handle, size;
	void *data;
};

/* Frees this process's side only. */
void memory_discard(gpujob_memory *memory);
