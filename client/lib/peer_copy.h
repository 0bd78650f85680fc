/* Copies that involve a buffer on another device than the queue's. Each device has its own worker, so
 * the bytes cross a region. The copy is one host task, whose ferry downloads each piece while the one
 * before is being uploaded. */
#pragma once

#include "client/lib/queue.h"

int peer_copy(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const gpujob_view *from,
	      gpujob_error *err);

/* Frees the ferry's queues and region, leaving it to free(). NULL is fine. */
void ferry_unload(struct ferry *ferry);
