#include "daemon/supervisor/objects.h"

#include <stdlib.h>

#include "daemon/handle.h"
#include "daemon/log.h"
#include "daemon/supervisor/events.h"

struct object_list objects = TAILQ_HEAD_INITIALIZER(objects);
static struct object *table[MAX_OBJECTS];
static uint32_t generations[MAX_OBJECTS];
static uint32_t first_maybe_free;

/* ---- ownership ---- */

static int admit(const struct client *client, struct amounts *cost, struct error *err)
{
	cost->of[OBJECTS] = 1;
	if (supervisor.stopping)
		return fail(err, -ESHUTDOWN, "the daemon is stopping");
	return client ? account_admit(client->user, &client->held, cost, err) : 0;
}

static void charge(struct object *object, struct client *client, const struct amounts *cost)
{
	if (object->user)
		amounts_subtract(&object->user->held, &object->cost);
	object->client = client;
	object->user = client->user;
	object->cost = *cost;
	object->spec.owner = client->number;
	object->spec.uid = client->user->uid;
	amounts_add(&client->held, cost);
	amounts_add(&client->user->held, cost);
	TAILQ_INSERT_TAIL(&client->objects, object, client_link);
}

int object_new(const struct object_order *order, struct object **out, struct error *err)
{
	struct amounts cost = order->cost;
	int rc = admit(order->client, &cost, err);
	if (rc < 0)
		return rc;
	if (order->descriptors > supervisor.descriptor_budget)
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
	object->spec.kind = order->kind;
	object->ops = order->ops;
	object->descriptors = order->descriptors;
	object->client_bell = object->region_fd = -1;
	object->releasing = true; /* until it is announced, no worker has to let go of it */
	supervisor.descriptor_budget -= order->descriptors;
	TAILQ_INSERT_TAIL(&objects, object, link);
	if (order->client)
		charge(object, order->client, &cost);
	*out = object;
	return 0;
}

int object_assign(struct object *object, struct client *client, struct amounts cost, struct error *err)
{
	int rc = admit(client, &cost, err);
	if (rc == 0)
		charge(object, client, &cost);
	return rc;
}

static void leave_client(struct object *object)
{
	amounts_subtract(&object->client->held, &object->cost);
	TAILQ_REMOVE(&object->client->objects, object, client_link);
	object->client = NULL;
}

void object_keep(struct object *object)
{
	leave_client(object);
	object->spec.owner = 0;
}

int object_find(const struct client *client, uint64_t handle, const char *field, struct object **out,
		struct error *err)
{
	struct object *object = table[handle_index(handle)];
	if (!object || object->spec.handle != handle || object->doomed ||
	    (object->client && object->requested))
		return handle_unknown(handle, supervisor.instance, field, err);
	if (object->client != client)
		return handle_foreign(handle, field, err);
	*out = object;
	return 0;
}

/* ---- which devices must know ---- */

static bool lives_on(const struct object *object, uint32_t device)
{
	return object->spec.kind != OBJECT_REGION && object->spec.device == device;
}

static int health(const struct device *device)
{
	return device->state == DEVICE_UP ? 2 : !device->given_up;
}

static bool is_told(const struct object *object, const struct device *device)
{
	return !(object->untold >> device->index & 1) && (device->pid || !device->given_up);
}

static bool can_spare(const struct object *object, const struct device *device)
{
	if (device->state == DEVICE_UP || object->named_on >> device->index & 1 ||
	    lives_on(object, device->index))
		return false;
	/* Some worker has to make a new one. */
	for (const struct device *other = devices; other < devices + device_count; other++)
		if (health(other) > health(device) && is_told(object, other))
			return true;
	return object->spec.established;
}

static bool is_told_elsewhere(const struct object *object, uint32_t device)
{
	for (unsigned i = 0; i < device_count; i++)
		if (i != device && is_told(object, &devices[i]))
			return true;
	return false;
}

/* ---- settling ---- */

static void tell(struct object *object, struct device *device, enum control_kind change, bool in_turn)
{
	object->awaited |= (uint32_t)(change != CONTROL_RESUME) << device->index;
	if (device->pid)
		device_send(device,
			    &(struct control){ .kind = change, .in_turn = in_turn, .object = object->spec },
			    change == CONTROL_CREATE ? &object->fds : NULL);
}

/* A new worker can release an object only once it knows every queue whose jobs may name it. */
static void tell_all(struct object *object, enum control_kind change)
{
	for (struct device *device = devices; device < devices + device_count; device++) {
		if (change == CONTROL_CREATE && can_spare(object, device))
			object->untold |= 1U << device->index;
		if (is_told(object, device))
			tell(object, device, change, change == CONTROL_RELEASE && device->state != DEVICE_UP);
	}
}

static void catch_up(struct object *object, struct device *device)
{
	if (!(object->untold >> device->index & 1) || object->doomed)
		return;
	object->untold &= ~(1U << device->index);
	tell(object, device, CONTROL_CREATE, false);
}

/* A device where a client has a queue needs all its objects, before any job can name them. */
static void follow_queues(struct object *object)
{
	struct object *sibling;
	TAILQ_FOREACH(sibling, &object->client->objects, client_link) {
		if (sibling->spec.kind == OBJECT_QUEUE && !sibling->spec.lost) {
			object->named_on |= 1U << sibling->spec.device;
			catch_up(object, &devices[sibling->spec.device]);
		}
		if (object->spec.kind == OBJECT_QUEUE) {
			sibling->named_on |= 1U << object->spec.device;
			catch_up(sibling, &devices[object->spec.device]);
		}
	}
}

static void destroy(struct object *object)
{
	uint32_t index = handle_index(object->spec.handle);
	table[index] = NULL;
	if (index < first_maybe_free)
		first_maybe_free = index;
	TAILQ_REMOVE(&objects, object, link);
	if (object->user)
		amounts_subtract(&object->user->lingering, &object->cost);
	supervisor.descriptor_budget += object->descriptors;
	if (object->ops->destroy)
		object->ops->destroy(object);
	while (object->fds.count)
		supervisor_close(object->fds.fd[--object->fds.count]);
	free(object);
}

static void doom(struct object *object)
{
	if (object->doomed)
		return;
	object->doomed = true;
	if (object->ops->disown)
		object->ops->disown(object);
	if (object->user) {
		amounts_subtract(&object->user->held, &object->cost);
		amounts_add(&object->user->lingering, &object->cost);
	}
	if (object->client) {
		leave_client(object);
		object->requested = false;
	}
}

static void answer_request(struct object *object)
{
	json_t *reply = json_pack("{s:I}", "handle", (json_int_t)object->spec.handle);
	if (object->doomed)
		fail(&object->failure, -ECANCELED, "it was freed meanwhile");
	if (!object->failure.code && object->ops->deliver(object, reply, &object->failure) == 0) {
		router_reply(&object->requester, reply);
	} else {
		json_decref(reply);
		router_refuse(&object->requester, &object->failure);
		event_refusal(object->client, &object->failure);
	}
	object->requested = false;
}

static void settle(struct object *object)
{
	if (!object->awaited && object->update_due && !object->doomed) {
		object->update_due = false;
		tell_all(object, CONTROL_UPDATE);
	}
	if (object->awaited)
		return;
	if (object->requested)
		answer_request(object);
	object->spec.established = true;
	if (object->failure.code)
		doom(object);

	if (object->doomed && !object->releasing) {
		object->releasing = true;
		tell_all(object, CONTROL_RELEASE);
	}
	if (object->doomed && !object->awaited)
		destroy(object);
}

void object_announce(struct object *object, const struct return_address *requester)
{
	object->requested = requester;
	if (requester)
		object->requester = *requester;
	object->update_due = !object->releasing;
	if (object->client)
		follow_queues(object);
	if (object->releasing) {
		object->releasing = false;
		tell_all(object, CONTROL_CREATE);
		if (!object->awaited)
			fail(&object->failure, -EIO, "every device is down: %s", devices[0].reason.message);
	}
	settle(object);
}

void object_free(struct object *object)
{
	doom(object);
	settle(object);
}

void objects_abandon(struct client *client)
{
	/* Subscriptions first, so that they keep none of its queues going; then queues, so that the jobs
	 * which they drop hold no memory. */
	for (int kind = OBJECT_KIND_COUNT; kind-- > 0;) {
		for (struct object *object = TAILQ_FIRST(&client->objects), *next; object; object = next) {
			next = TAILQ_NEXT(object, client_link);
			if ((int)object->spec.kind == kind)
				object_free(object);
		}
	}
}

void object_answered(uint32_t device, const struct control *answer)
{
	struct object *object = table[handle_index(answer->object.handle)];
	if (object->releasing && answer->kind != CONTROL_RELEASE)
		return;
	/* If a new worker cannot take up an object that is in use, the jobs that name it say so. */
	if (answer->error.code && (!object->spec.established || !object->user))
		object->failure = answer->error;
	object->awaited &= ~(1U << device);
	settle(object);
}

/* ---- a new worker ---- */

/* By the table, as settling one object may destroy another. */
void objects_spare(uint32_t device)
{
	for (uint32_t index = 0; index < MAX_OBJECTS; index++) {
		struct object *object = table[index];
		if (!object || !can_spare(object, &devices[device]))
			continue;
		object->untold |= 1U << device;
		if (object->awaited >> device & 1) {
			object->awaited &= ~(1U << device);
			settle(object);
		}
	}
}

void objects_catch_up(struct device *device)
{
	struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		catch_up(object, device);
}

/* Named buffers come first and the pool last. Between them, each client's objects are together. */
static uint64_t replay_group(const struct object *object)
{
	if (object->spec.kind == OBJECT_SUBSCRIPTION)
		return object->producer;
	return object->user ? object->spec.owner : UINT64_MAX;
}

static int compare_for_replay(const void *left, const void *right)
{
	const struct object *a = *(struct object *const *)left;
	const struct object *b = *(struct object *const *)right;
	if (replay_group(a) != replay_group(b))
		return replay_group(a) < replay_group(b) ? -1 : 1;
	return (int)a->spec.kind - (int)b->spec.kind;
}

/* What has been freed comes back too, as unfinished jobs may name it, and is then released again. */
void objects_replay(struct device *device)
{
	size_t count = 0;
	struct object **sorted = allocate(sizeof table);
	struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		if (object->releasing ? object->awaited >> device->index & 1 : is_told(object, device))
			sorted[count++] = object;
	qsort(sorted, count, sizeof(struct object *), compare_for_replay);

	for (size_t i = 0, resumed = 0; i < count; i++) {
		tell(sorted[i], device, CONTROL_CREATE, false);
		bool group_ends = i + 1 == count || replay_group(sorted[i + 1]) != replay_group(sorted[i]);
		for (; group_ends && resumed <= i; resumed++)
			if (sorted[resumed]->spec.kind == OBJECT_QUEUE && sorted[resumed]->spec.established &&
			    !sorted[resumed]->releasing)
				tell(sorted[resumed], device, CONTROL_RESUME, true);
	}
	for (size_t i = 0; i < count; i++)
		if (sorted[i]->releasing)
			tell(sorted[i], device, CONTROL_RELEASE, true);
	free(sorted);
}

void objects_lose_device(uint32_t device, const struct error *why)
{
	for (uint32_t index = 0; index < MAX_OBJECTS; index++) {
		struct object *object = table[index];
		if (!object)
			continue;
		bool was_there = lives_on(object, device);
		object->named_on &= ~(1U << device);
		if (was_there && object->ops->lose && !object->spec.lost) {
			object->spec.lost = true;
			object->ops->lose(object, why);
		}
		if (object->awaited >> device & 1) {
			object->awaited &= ~(1U << device);
			if (!object->spec.established && (was_there || !is_told_elsewhere(object, device)))
				object->failure = *why;
			settle(object);
		}
	}
	objects_spare(device);
}
