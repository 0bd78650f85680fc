/* Memory together with a plain model of what it should hold. */
#pragma once

#include "tests/system/harness/rig.h"

struct mirror {
	gpujob *client;
	gpujob_memory *memory;
	gpujob_view view; /* the whole */
	unsigned char *bytes;
};

/* Makes the memory, and gives it and its model the same bytes, padding included. */
struct mirror mirror_new(gpujob *client, gpujob_queue *queue, gpujob_memory_options options);
void mirror_free(struct mirror *mirror);

/* These change the model alone. */
void mirror_copy(struct mirror *to, const gpujob_view *to_view, const struct mirror *from,
		 const gpujob_view *from_view);
void mirror_fill(struct mirror *to, const gpujob_view *view, const void *item);

/* Finishes the queue, and compares every byte. `when` goes into the message. */
#define require_mirrored(mirror, queue, when) require_mirrored_at(HERE, mirror, queue, when)
void require_mirrored_at(struct place place, const struct mirror *mirror, gpujob_queue *queue,
			 const char *when);
