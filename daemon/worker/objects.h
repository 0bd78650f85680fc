/* The worker's table of objects, which follows the supervisor's. */
#pragma once

#include <sys/queue.h>

#include "daemon/control.h"
#include "daemon/poison.h"
#include "proto/link.h"

struct queue;

/* A released object lives until each queue that had unfinished jobs then has committed them. */
struct hold {
	STAILQ_ENTRY(hold) link; /* in the queue, by rising count */
	struct object *object;
	uint64_t queue, count;
};

struct object {
	struct memory memory; /* first, so that an operand leads back to its object */
	struct object_spec spec;
	struct link_fds fds;
	struct error error; /* of its creation */

	struct ring *ring;             /* of any queue, or of a subscription to one here */
	struct queue *queue;           /* of one that this worker serves */
	struct subscriber *subscriber; /* of a subscription, while its queue runs */
	struct kept *kept;             /* of a constant or durable buffer here */

	bool released;
	struct hold *holds;
	unsigned hold_count, holds_left;

	struct poison poison; /* of a buffer */
};

static inline struct object *object_of(struct memory *memory)
{
	return (struct object *)memory;
}

/* These answer the supervisor, at once or later. Creating takes the descriptors. */
void object_create(const struct object_spec *spec, const struct link_fds *fds);
void object_update(const struct object_spec *spec);
void object_release(uint64_t handle);

void object_drop_hold(struct hold *hold);
void objects_destroy_all(void);

/* NULL if there is no such object. */
struct object *object_at(uint64_t handle);

/* The object, if job `number` of `queue` may name it. Errors start with `field`. */
int object_for_job(uint64_t handle, const struct queue *queue, uint64_t number, const char *field,
		   struct object **out, struct error *err);

/* Fails once the owner has shrunk a region's segment. */
int object_check_intact(const struct object *object, const char *field, struct error *err);
