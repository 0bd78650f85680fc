/* Regions and buffers, as the supervisor makes them. */
#pragma once

#include "daemon/supervisor/objects.h"

/* A segment for the pool, not yet announced. The workers give it its `capacity` bytes. */
int region_new_pooled(uint64_t capacity, struct object **out, struct error *err);

void buffer_to_json(const struct object *buffer, json_t *json);
void buffer_destroy(struct object *buffer);

/* The worker has died: decides which copy in the buffer's mirror is the committed one. */
void buffer_settle_mirror(const struct object *buffer);
