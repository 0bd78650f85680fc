#pragma once

#include "client/lib/client.h"

struct gpujob_memory {
	LIST_ENTRY(gpujob_memory) link;
	gpujob *client;
	unsigned references; /* under the client's objects_lock */
	gpujob_view view;    /* of the whole */
	uint64_t size;
	char type[8];
	bool mapped;
	void *data;
};

/* Adds a reference to the client's memory with this handle. NULL if it has none. */
gpujob_memory *memory_retain_handle(gpujob *client, uint64_t handle);

/* Maps a region's segment, of which nothing is mapped if it is empty. */
int region_map(int fd, uint64_t size, int protection, void **data, gpujob_error *err);
