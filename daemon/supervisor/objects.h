/* The table of regions, buffers and queues, and how each change to it reaches every worker.
 *
 * An object is *settled* when every worker has answered. Only then is its request answered, and only then
 * does its next change go out. */
#pragma once

#include "daemon/supervisor/devices.h"

struct object;

/* What differs between the kinds of object. Any may be NULL. */
struct object_ops {
	/* The request succeeded: passes descriptors to the client and adds to the reply. */
	int (*deliver)(struct object *object, json_t *reply, struct error *err);
	/* Its device's worker has gone. */
	void (*lose)(struct object *object, const struct error *why);
	/* Its client is leaving, or has freed it. */
	void (*disown)(struct object *object);
	/* No worker knows it any more. */
	void (*destroy)(struct object *object);
};

struct object {
	struct object_spec spec;
	const struct object_ops *ops;
	TAILQ_ENTRY(object) link, client_link;
	struct client *client; /* NULL in the pool, and once it is freed */
	struct link_fds fds;   /* for the workers, present and future */
	unsigned descriptors;  /* taken from the budget */

	uint32_t awaited; /* a bit for each device that has yet to answer */
	struct error failure;
	bool requested; /* `requester` gets a reply when it settles */
	struct return_address requester;
	bool doomed, releasing;

	struct pool *pool; /* of a region from one */
	struct ring *ring; /* of a queue, and: */
	int client_bell;
	struct relay *relay;
	uint64_t created_ns;
};

extern TAILQ_HEAD(object_list, object) objects;

/* An object that nobody knows of yet. Either announce it or free it. */
int object_new(const struct object_ops *ops, enum object_kind kind, unsigned descriptors, struct object **out,
	       struct error *err);

/* Gives it to a client, whose request is answered when it settles. */
void object_assign(struct object *object, struct client *client, const struct return_address *requester);

/* `change` is CONTROL_CREATE or CONTROL_UPDATE. */
void object_announce(struct object *object, enum control_kind change);

/* The handle is dead at once; the object goes when the workers have let go of it. */
void object_free(struct object *object);
void objects_abandon(struct client *client);

/* The client's own object with this handle. Errors start with `field`. */
int object_find(const struct client *client, uint64_t handle, const char *field, struct object **out,
		struct error *err);

/* What the workers do. */
void object_answered(uint32_t device, const struct control *answer);
void objects_lose_device(uint32_t device, const struct error *why);
void objects_replay(struct device *device);
