#include "daemon/worker/objects.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "daemon/handle.h"
#include "daemon/log.h"
#include "daemon/worker/chores.h"
#include "daemon/worker/feed.h"
#include "daemon/worker/guard.h"
#include "daemon/worker/keep.h"
#include "daemon/worker/segment.h"
#include "daemon/worker/worker.h"
#include "proto/shm.h"

static struct object *table[MAX_OBJECTS];

static void answer(enum control_kind kind, const struct object_spec *spec, const struct error *error)
{
	struct control message = { .kind = kind, .object = *spec };
	if (error)
		message.error = *error;
	worker_answer(&message);
}

static bool is_here(const struct object_spec *spec)
{
	return spec->device == worker.device && !spec->lost;
}

static int build_buffer(struct object *buffer, struct error *err)
{
	const struct object_spec *spec = &buffer->spec;
	buffer->memory.size = spec->size;
	if (spec->keep != KEEP_SCRATCH)
		return keep_open(buffer, err);
	if (spec->established)
		poison_add(&buffer->poison, (struct range){ 0, spec->size }, POISON_RESTART);
	return worker.backend->allocate(&buffer->memory, NULL, err);
}

static void build(void *subject)
{
	struct object *object = subject;
	const struct object_spec *spec = &object->spec;
	if (spec->kind == OBJECT_QUEUE || (spec->kind == OBJECT_SUBSCRIPTION && is_here(spec))) {
		object->ring =
			shm_map(object->fds.fd[RING_FD], ring_size(spec->depth), PROT_READ | PROT_WRITE);
		if (!object->ring)
			fail(&object->error, last_error(), "cannot map a ring: %m");
	} else if (spec->kind == OBJECT_REGION && spec->capacity) {
		object->memory.size = spec->capacity;
		object->memory.in_place = spec->mapped;
		segment_open(&object->memory, object->fds.fd[0], spec, &object->error);
	} else if (spec->kind == OBJECT_BUFFER && spec->size && is_here(spec)) {
		build_buffer(object, &object->error);
	}
}

static void install(void *subject)
{
	struct object *object = subject;
	/* After some job's fault every call fails. The next worker will make this object. */
	struct error fault;
	if (object->error.code && worker.backend->check(&fault) < 0)
		worker_fail(&fault);

	if (object->ring && is_here(&object->spec) && object->spec.kind == OBJECT_QUEUE)
		object->queue = queue_open(object);
	else if (object->ring && object->spec.kind == OBJECT_SUBSCRIPTION)
		feed_attach(object);
	table[handle_index(object->spec.handle)] = object;
	answer(CONTROL_CREATE, &object->spec, &object->error);
}

void object_create(const struct object_spec *spec, const struct link_fds *fds)
{
	struct object *object = allocate(sizeof *object);
	object->spec = *spec;
	object->fds = *fds;
	chore_add(build, install, object);
}

void object_update(const struct object_spec *spec)
{
	struct object *object = object_at(spec->handle);
	object->spec = *spec;
	object->memory.in_place = spec->mapped;
	answer(CONTROL_UPDATE, spec, NULL);
}

static void dismantle(void *subject)
{
	struct object *object = subject;
	if (object->ring)
		munmap(object->ring, ring_size(object->spec.depth));
	else if (object->memory.host)
		segment_close(&object->memory, &object->spec);
	else if (object->memory.size && !object->error.code)
		worker.backend->free(&object->memory);
	if (object->kept)
		keep_close(object);
	link_fds_close(&object->fds);
}

static void forget(void *subject)
{
	struct object *object = subject;
	if (object->released)
		answer(CONTROL_RELEASE, &object->spec, NULL);
	free(object->queue);
	free(object->holds);
	free(object);
}

static void destroy(struct object *object)
{
	table[handle_index(object->spec.handle)] = NULL;
	chore_add(dismantle, forget, object);
}

static bool may_name(const struct queue *queue, const struct object *object)
{
	const struct object_spec *spec = &object->spec;
	if (spec->named)
		return spec->shared || spec->uid == queue->object->spec.uid;
	return spec->owner == queue->object->spec.owner && spec->kind != OBJECT_SUBSCRIPTION;
}

void object_release(uint64_t handle)
{
	struct object *object = object_at(handle);
	if (object->queue)
		queue_abandon(object->queue);
	if (object->subscriber)
		feed_detach(object);
	object->released = true;

	unsigned candidates = 0;
	struct queue *queue;
	TAILQ_FOREACH(queue, &open_queues, open_link)
		candidates += may_name(queue, object);
	object->holds = allocate((candidates + 1) * sizeof *object->holds);
	TAILQ_FOREACH(queue, &open_queues, open_link) {
		struct hold *hold = &object->holds[object->hold_count];
		hold->object = object;
		object->hold_count += may_name(queue, object) && queue_hold(queue, hold);
	}
	object->holds_left = object->hold_count;
	if (!object->holds_left)
		destroy(object);
}

void object_drop_hold(struct hold *hold)
{
	if (--hold->object->holds_left == 0)
		destroy(hold->object);
}

void objects_destroy_all(void)
{
	for (uint32_t i = 0; i < MAX_OBJECTS; i++)
		if (table[i])
			destroy(table[i]);
}

struct object *object_at(uint64_t handle)
{
	struct object *object = table[handle_index(handle)];
	return object && object->spec.handle == handle ? object : NULL;
}

static bool submitted_before_release(const struct object *object, const struct queue *queue, uint64_t number)
{
	for (unsigned i = 0; i < object->hold_count; i++)
		if (object->holds[i].queue == queue->object->spec.handle)
			return number < object->holds[i].count;
	return false;
}

int object_for_job(uint64_t handle, const struct queue *queue, uint64_t number, const char *field,
		   struct object **out, struct error *err)
{
	struct object *object = object_at(handle);
	if (!object || (object->released && !submitted_before_release(object, queue, number)))
		return handle_unknown(handle, worker.instance, field, err);
	if (!may_name(queue, object))
		return handle_foreign(handle, field, err);
	if (object->error.code)
		return fail(err, object->error.code, "%s: %s", field, object->error.message);
	*out = object;
	return object_check_intact(object, field, err);
}

int object_check_intact(const struct object *object, const char *field, struct error *err)
{
	if (object->memory.host && guard_torn(handle_index(object->spec.handle)))
		return fail(err, -EFAULT, "%s: " GUARD_TORN_MESSAGE, field);
	return 0;
}
