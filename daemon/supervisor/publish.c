#include "daemon/supervisor/publish.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/supervisor/queues.h"
#include "daemon/supervisor/requests.h"
#include "proto/minmax.h"

/* The worker looks through a subscriber's frames for each job, so they are not many. */
enum { MAX_SUBSCRIPTION_DEPTH = 1024 };

struct publication {
	TAILQ_ENTRY(publication) link;
	char name[PROTOCOL_NAME_SIZE];
	const struct user *user;
	bool shared;
	uint64_t producer, queue_handle, region_handle;
	struct object *queue;     /* NULL once it is freed */
	struct object *unclaimed; /* the subscription that is kept for a writer */
};

static TAILQ_HEAD(, publication) publications = TAILQ_HEAD_INITIALIZER(publications); /* oldest first */

static void free_if_over(struct publication *publication)
{
	if (publication->queue || publication->unclaimed)
		return;
	TAILQ_REMOVE(&publications, publication, link);
	free(publication);
}

void publication_end(struct object *queue)
{
	if (!queue->publication)
		return;
	queue->publication->queue = NULL;
	free_if_over(queue->publication);
	queue->publication = NULL;
}

static void stop_keeping(struct object *subscription)
{
	if (!subscription->publication)
		return;
	subscription->publication->unclaimed = NULL;
	free_if_over(subscription->publication);
	subscription->publication = NULL;
}

void publications_drop_unclaimed(void)
{
	for (struct publication *publication = TAILQ_FIRST(&publications), *next; publication;
	     publication = next) {
		next = TAILQ_NEXT(publication, link);
		if (publication->unclaimed)
			object_free(publication->unclaimed);
	}
}

/* ---- subscriptions ---- */

static int deliver_subscription(struct object *subscription, json_t *reply, struct error *err)
{
	if (!subscription->client) { /* this answers the producer's request to publish */
		json_object_del(reply, "handle");
		return 0;
	}
	json_object_set_new(reply, "depth", json_integer(subscription->spec.depth));
	json_object_set_new(reply, "size", json_integer((json_int_t)subscription->spec.size));
	struct link_fds fds = {
		3, { subscription->fds.fd[RING_FD], subscription->region_fd, subscription->client_bell }
	};
	int rc = client_give(subscription->client, subscription->spec.handle, &fds, err);
	ring_hand_over(subscription);
	return rc;
}

static void destroy_subscription(struct object *subscription)
{
	ring_destroy(subscription);
	supervisor_close(subscription->region_fd);
}

static const struct object_ops subscription_ops = {
	.deliver = deliver_subscription,
	.lose = ring_lose,
	.disown = stop_keeping,
	.destroy = destroy_subscription,
};

static int subscription_new(const struct publication *publication, struct client *client, bool is_writer,
			    struct object **out, struct error *err)
{
	const struct object *queue = publication->queue;
	struct object *region;
	if (object_find(queue->client, publication->region_handle, "region", &region, NULL) < 0)
		return fail(err, -ENOENT, "name: the producer has freed the region of \"%s\"",
			    publication->name);
	struct object *subscription;
	int rc = object_new(
		&(struct object_order){ &subscription_ops, OBJECT_SUBSCRIPTION, 4, client, { { 0 } } },
		&subscription, err);
	if (rc < 0)
		return rc;

	subscription->producer = publication->producer;
	subscription->spec.device = queue->spec.device;
	subscription->spec.depth = MIN(queue->spec.depth, MAX_SUBSCRIPTION_DEPTH);
	subscription->spec.is_writer = is_writer;
	subscription->spec.queue = queue->spec.handle;
	subscription->spec.region = region->spec.handle;
	subscription->spec.size = region->spec.size;

	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", region->fds.fd[0]);
	subscription->region_fd = open(path, O_RDONLY | O_CLOEXEC);
	if (subscription->region_fd < 0)
		rc = fail(err, last_error(),
			  "region: the daemon cannot open it read-only (%m); let the daemon's user read the "
			  "segment");
	else if (queue->spec.lost)
		rc = fail(err, -EIO, "name: the device of \"%s\" is down", publication->name);
	else
		rc = ring_create(subscription, err);
	if (rc < 0)
		object_free(subscription);
	else
		*out = subscription;
	return rc;
}

/* A writer gets what a producer that has gone left for it, before any successor's frames. */
static struct publication *publication_named(const char *name, bool for_writer)
{
	struct publication *publication;
	TAILQ_FOREACH(publication, &publications, link)
		if ((publication->queue || for_writer) && strcmp(publication->name, name) == 0)
			break;
	return publication;
}

int handle_subscribe(struct request *request)
{
	const char *name = request_name(request);
	const char *role = field_string(&request->fields, "role");
	bool is_writer = strcmp(role, "writer") == 0;
	if (!is_writer && strcmp(role, "viewer") != 0)
		fields_refuse(&request->fields, "role", "must be writer or viewer");
	if (fields_end(&request->fields) < 0)
		return request->error.code;

	struct publication *publication = publication_named(name, is_writer);
	if (!publication || (publication->unclaimed && publication->unclaimed->requested))
		return fail(&request->error, -ENOENT,
			    "name: nothing is published as \"%s\"; `gpuctl status` lists what is", name);
	if (!publication->shared && publication->user != request->client->user)
		return fail(&request->error, -EPERM, "name: \"%s\" is user %u's, and is not shared", name,
			    publication->user->uid);

	struct object *subscription = is_writer ? publication->unclaimed : NULL;
	int rc = subscription ? object_assign(subscription, request->client, (struct amounts){ { 0 } },
					      &request->error)
			      : subscription_new(publication, request->client, is_writer, &subscription,
						 &request->error);
	if (rc < 0)
		return rc;
	stop_keeping(subscription);
	object_announce(subscription, &request->from);
	return 0;
}

static int check_publishable(struct request *request, const char *name, const struct object *queue,
			     uint64_t region_handle)
{
	struct object *region;
	int rc = object_find(request->client, region_handle, "region", &region, &request->error);
	if (rc < 0)
		return rc;
	if (region->spec.kind != OBJECT_REGION)
		return fail(&request->error, -EINVAL, "region: only a region can be published, not a buffer");
	if (queue->spec.kind != OBJECT_QUEUE || queue->publication)
		return fail(&request->error, -EINVAL, "queue: is not a queue, or is published already");
	const struct publication *earlier = publication_named(name, true);
	if (publication_named(name, false) || (earlier && earlier->user != request->client->user))
		return fail(&request->error, -EEXIST, "name: something is published as \"%s\" already", name);
	return 0;
}

int handle_publish(struct request *request)
{
	const char *name = request_name(request);
	uint64_t region_handle = field_count(&request->fields, "region");
	bool shared = field_flag(&request->fields, "shared");
	bool await_writer = field_flag(&request->fields, "await_writer");
	struct object *queue;
	int rc = request_end_with_object(request, "queue", &queue);
	if (rc == 0)
		rc = check_publishable(request, name, queue, region_handle);
	if (rc < 0)
		return rc;

	struct publication *publication = queue->publication = allocate(sizeof *publication);
	*publication = (struct publication){ .user = queue->user,
					     .shared = shared,
					     .producer = queue->spec.owner,
					     .queue_handle = queue->spec.handle,
					     .region_handle = region_handle,
					     .queue = queue };
	snprintf(publication->name, sizeof publication->name, "%s", name);
	TAILQ_INSERT_TAIL(&publications, publication, link);
	if (!await_writer) {
		request->reply = json_object();
		return 0;
	}
	rc = subscription_new(publication, request->client, true, &publication->unclaimed, &request->error);
	if (rc < 0) {
		publication_end(queue);
		return rc;
	}
	publication->unclaimed->publication = publication;
	object_keep(publication->unclaimed);
	object_announce(publication->unclaimed, &request->from);
	return 0;
}

json_t *publications_to_json(void)
{
	json_t *list = json_array();
	const struct publication *publication;
	TAILQ_FOREACH(publication, &publications, link) {
		int viewers_and_writers[2] = { 0 };
		const struct object *object;
		TAILQ_FOREACH(object, &objects, link)
			if (object->client && object->spec.queue == publication->queue_handle)
				viewers_and_writers[object->spec.is_writer]++;
		json_array_append_new(
			list, json_pack("{s:s, s:I, s:i, s:i, s:b, s:b}", "name", publication->name, "client",
					(json_int_t)publication->producer, "writers", viewers_and_writers[1],
					"viewers", viewers_and_writers[0], "awaits_writer",
					publication->unclaimed != NULL, "ended", !publication->queue));
	}
	return list;
}
