/* Regions and buffers, as the supervisor makes them. */
#pragma once

#include "daemon/supervisor/objects.h"

/* An empty segment in /dev/shm, not yet announced. The workers give it its `capacity` bytes. */
int region_new(uint64_t capacity, struct object **out, struct error *err);

/* On success these answer `requester` themselves, when the workers have done their part. */
int region_create(struct client *client, uint64_t size, const struct return_address *requester,
		  struct error *err);
int buffer_create(struct client *client, uint32_t device, uint64_t size,
		  const struct return_address *requester, struct error *err);
