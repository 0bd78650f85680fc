/* The table of objects, and how each change to it reaches every worker.
 *
 * An object is *settled* when every worker has answered. Only then is its request answered, and only then
 * does its next change go out. A device that is not up is waited for only by its own clients' objects. It is
 * told of the others once it is up, so that a sick device holds up nobody else. */
#pragma once

#include "daemon/supervisor/devices.h"
#include "daemon/supervisor/layout.h"

struct object;

/* What differs between the kinds of object. All but the first may be NULL. */
struct object_ops {
	/* The request succeeded: passes descriptors to the client and adds to the reply. */
	int (*deliver)(struct object *object, json_t *reply, struct error *err);
	/* Its device stays down. */
	void (*lose)(struct object *object, const struct error *why);
	/* It is being freed. Its client, if it has one, is still there. */
	void (*disown)(struct object *object);
	/* No worker knows it any more. */
	void (*destroy)(struct object *object);
};

struct object {
	struct object_spec spec;
	const struct object_ops *ops;
	TAILQ_ENTRY(object) link, client_link;
	struct client *client; /* NULL while the daemon keeps it, and once it is freed */
	struct user *user;     /* who pays `cost`; NULL in the pool */
	struct amounts cost;
	struct link_fds fds;  /* for the workers, present and future */
	unsigned descriptors; /* taken from the budget */

	/* a bit for each device... */
	uint32_t awaited;  /* that has yet to answer */
	uint32_t named_on; /* where its client has had a queue, whose jobs may name it */
	uint32_t untold;   /* that is not up, and is spared it until then */
	struct error failure;
	bool requested; /* `requester` gets a reply when it settles */
	struct return_address requester;
	bool update_due, doomed, releasing;

	/* regions and buffers */
	struct layout layout;
	struct pool *pool;
	char name[PROTOCOL_NAME_SIZE];
	unsigned openings;

	/* queues and subscriptions */
	struct ring *ring;
	int client_bell;
	struct relay *relay;
	struct publication *publication;
	uint64_t created_ns;
	uint64_t producer; /* the owner of a subscription's queue */
	int region_fd;     /* read-only, for the subscriber */
};

extern TAILQ_HEAD(object_list, object) objects;

struct object_order {
	const struct object_ops *ops;
	enum object_kind kind;
	unsigned descriptors;
	struct client *client; /* NULL for the pool */
	struct amounts cost;   /* besides being one more object */
};

/* An object that no worker knows of yet, if the limits allow it. Either announce it or free it. */
int object_new(const struct object_order *order, struct object **out, struct error *err);

/* Gives an object that the daemon keeps to a client, if the limits allow it. */
int object_assign(struct object *object, struct client *client, struct amounts cost, struct error *err);

/* The daemon keeps it from now on, at its user's expense. */
void object_keep(struct object *object);

/* Tells the workers of a new or changed object. `requester`, if not NULL, is answered when it settles. */
void object_announce(struct object *object, const struct return_address *requester);

/* The handle is dead at once; the object goes when the workers have let go of it. */
void object_free(struct object *object);
void objects_abandon(struct client *client);

/* The client's own object with this handle. Errors start with `field`. */
int object_find(const struct client *client, uint64_t handle, const char *field, struct object **out,
		struct error *err);

/* What the workers do. */
void object_answered(uint32_t device, const struct control *answer);
void objects_spare(uint32_t device); /* its worker has gone */
void objects_replay(struct device *device);
void objects_catch_up(struct device *device); /* it is up again */
void objects_lose_device(uint32_t device, const struct error *why);
