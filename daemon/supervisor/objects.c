#include "daemon/supervisor/objects.h"

#include <stdlib.h>

#include "daemon/handle.h"
#include "daemon/log.h"

struct object_list objects = TAILQ_HEAD_INITIALIZER(objects);
static struct object *table[MAX_OBJECTS];
static uint32_t generations[MAX_OBJECTS];
static uint32_t first_maybe_free;

int object_new(const struct object_ops *ops, enum object_kind kind, unsigned descriptors, struct object **out,
	       struct error *err)
{
	if (supervisor.stopping)
		return fail(err, -ESHUTDOWN, "the daemon is stopping");
	if (descriptors > supervisor.descriptor_budget)
		return fail(err, -EDQUOT,
			    "the daemon is out of descriptors: free regions or queues, or raise its "
			    "RLIMIT_NOFILE");
	while (first_maybe_free < MAX_OBJECTS && table[first_maybe_free])
		first_maybe_free++;
	if (first_maybe_free == MAX_OBJECTS)
		return fail(err, -EDQUOT, "the daemon holds its limit of %d objects: free some", MAX_OBJECTS);

	uint32_t index = first_maybe_free;
	struct object *object = table[index] = allocate(sizeof *object);
	object->spec.handle = handle_make(supervisor.instance, generations[index]++, index);
	object->spec.kind = kind;
	object->ops = ops;
	object->descriptors = descriptors;
	object->releasing = true; /* until it is announced, no worker has to let go of it */
	supervisor.descriptor_budget -= descriptors;
	TAILQ_INSERT_TAIL(&objects, object, link);
	*out = object;
	return 0;
}

void object_assign(struct object *object, struct client *client, const struct return_address *requester)
{
	object->client = client;
	object->spec.owner = client->number;
	object->requested = true;
	object->requester = *requester;
	TAILQ_INSERT_TAIL(&client->objects, object, client_link);
}

static void tell(struct object *object, struct device *device, enum control_kind change)
{
	object->awaited |= 1U << device->index;
	device_send(device, &(struct control){ .kind = change, .object = object->spec },
		    change == CONTROL_CREATE ? &object->fds : NULL);
}

static void tell_all(struct object *object, enum control_kind change)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].pid)
			tell(object, &devices[i], change);
}

static void destroy(struct object *object)
{
	uint32_t index = handle_index(object->spec.handle);
	table[index] = NULL;
	if (index < first_maybe_free)
		first_maybe_free = index;
	TAILQ_REMOVE(&objects, object, link);
	link_fds_close(&object->fds);
	supervisor.descriptor_budget += object->descriptors;
	if (object->ops->destroy)
		object->ops->destroy(object);
	free(object);
}

static void doom(struct object *object)
{
	object->doomed = true;
	if (!object->client)
		return;
	if (object->ops->disown)
		object->ops->disown(object);
	TAILQ_REMOVE(&object->client->objects, object, client_link);
	object->client = NULL;
	object->requested = false;
}

static void answer_request(struct object *object)
{
	json_t *reply = json_pack("{s:I}", "handle", (json_int_t)object->spec.handle);
	if (!object->failure.code && object->ops->deliver(object, reply, &object->failure) == 0) {
		router_reply(&object->requester, reply);
	} else {
		json_decref(reply);
		router_refuse(&object->requester, &object->failure);
		doom(object);
	}
	object->requested = false;
}

static void settle(struct object *object)
{
	if (object->awaited)
		return;
	if (object->requested)
		answer_request(object);
	else if (object->failure.code && !object->client)
		doom(object);

	if (object->doomed && !object->releasing) {
		object->releasing = true;
		/* Freeing pages is slow, so the last descriptor to be closed must not be ours. */
		if (object->spec.kind == OBJECT_REGION)
			link_fds_close(&object->fds);
		tell_all(object, CONTROL_RELEASE);
	}
	if (object->doomed && !object->awaited)
		destroy(object);
}

void object_announce(struct object *object, enum control_kind change)
{
	object->releasing = false;
	tell_all(object, change);
	if (!object->awaited)
		fail(&object->failure, -EIO, "every device is down: %s", devices[0].reason.message);
	settle(object);
}

void object_free(struct object *object)
{
	doom(object);
	settle(object);
}

void objects_abandon(struct client *client)
{
	/* Queues first, so that the jobs that they drop do not hold the memory. */
	for (int queues_only = 1; queues_only >= 0; queues_only--) {
		for (struct object *object = TAILQ_FIRST(&client->objects), *next; object; object = next) {
			next = TAILQ_NEXT(object, client_link);
			if (!queues_only || object->spec.kind == OBJECT_QUEUE)
				object_free(object);
		}
	}
}

int object_find(const struct client *client, uint64_t handle, const char *field, struct object **out,
		struct error *err)
{
	struct object *object = table[handle_index(handle)];
	if (!object || object->spec.handle != handle || object->doomed || object->requested)
		return handle_unknown(handle, supervisor.instance, field, err);
	if (object->client != client)
		return handle_foreign(handle, field, err);
	*out = object;
	return 0;
}

void object_answered(uint32_t device, const struct control *answer)
{
	struct object *object = table[handle_index(answer->object.handle)];
	object->awaited &= ~(1U << device);
	if (answer->error.code)
		object->failure = answer->error;
	settle(object);
}

void objects_lose_device(uint32_t device, const struct error *why)
{
	for (struct object *object = TAILQ_FIRST(&objects), *next; object; object = next) {
		next = TAILQ_NEXT(object, link);
		if (object->spec.kind != OBJECT_REGION && object->spec.device == device &&
		    !object->spec.lost) {
			object->spec.lost = true;
			object->failure = *why;
			if (object->ops->lose)
				object->ops->lose(object, why);
		}
		if (object->awaited >> device & 1) {
			object->awaited &= ~(1U << device);
			if (!devices_any_running())
				object->failure = *why;
			settle(object);
		}
	}
}

void objects_replay(struct device *device)
{
	struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		if (!object->releasing)
			tell(object, device, CONTROL_CREATE);
}
