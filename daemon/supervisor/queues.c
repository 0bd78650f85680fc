#include "daemon/supervisor/queues.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/supervisor/publish.h"
#include "daemon/supervisor/relay.h"
#include "daemon/supervisor/requests.h"
#include "proto/ring.h"
#include "proto/shm.h"

int ring_create(struct object *object, struct error *err)
{
	int ring = shm_sealed("gpujob-ring", ring_size(object->spec.depth));
	if (ring < 0)
		return fail(err, ring, "cannot create a ring: %s", strerror(-ring));
	object->fds.fd[object->fds.count++] = ring;

	int bell[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, bell) < 0)
		return fail(err, last_error(), "cannot create a doorbell: %m");
	object->fds.fd[object->fds.count++] = bell[0];
	object->client_bell = bell[1];
	object->ring = shm_map(ring, ring_size(object->spec.depth), PROT_READ | PROT_WRITE);
	return object->ring ? 0 : fail(err, last_error(), "cannot map a ring: %m");
}

void ring_hand_over(struct object *object)
{
	if (object->client_bell >= 0)
		close(object->client_bell);
	object->client_bell = -1;
}

void ring_lose(struct object *object, const struct error *why)
{
	struct error closed = *why;
	if (why->code != -ESHUTDOWN)
		fail(&closed, -EIO, "device %u is down: %s", object->spec.device, why->message);
	ring_close(object->ring, &closed);
	shutdown(object->fds.fd[BELL_FD], SHUT_RDWR);
}

void ring_destroy(struct object *object)
{
	ring_hand_over(object);
	if (object->ring)
		munmap(object->ring, ring_size(object->spec.depth));
}

static bool ledger_entry_taken[MAX_QUEUES];

void queue_add_totals(const struct object *queue, struct job_totals *totals)
{
	if (!queue->ring)
		return;
	totals->jobs += ledger_get(queue_ledger(queue)->committed);
	totals->errors += ledger_get(queue_ledger(queue)->errors);
	totals->refused += ledger_get(queue->ring->refused) & UINT32_MAX; /* the client writes it */
}

static int deliver_queue(struct object *queue, json_t *reply, struct error *err)
{
	json_object_set_new(reply, "device", json_integer(queue->spec.device));
	json_object_set_new(reply, "depth", json_integer(queue->spec.depth));
	if (queue->relay)
		return 0;
	struct link_fds fds = { 2, { queue->fds.fd[RING_FD], queue->client_bell } };
	int rc = client_give(queue->client, queue->spec.handle, &fds, err);
	ring_hand_over(queue);
	return rc;
}

static void lose_queue(struct object *queue, const struct error *why)
{
	/* The worker may have died between its two counters. */
	atomic_store(&queue->ring->completed, queue_ledger(queue)->committed);
	atomic_store(&queue_ledger(queue)->ended, 1);
	eventfd_write(supervisor.nudge, 1);
	ring_lose(queue, why);
}

static void disown_queue(struct object *queue)
{
	queue_add_totals(queue, &queue->client->past);
	publication_end(queue);
	relay_free(queue->relay);
	queue->relay = NULL;
}

static void destroy_queue(struct object *queue)
{
	ledger_entry_taken[queue->spec.ledger_entry] = false;
	queue_add_totals(queue, &devices[queue->spec.device].past);
	ring_destroy(queue);
}

static const struct object_ops queue_ops = {
	.deliver = deliver_queue,
	.lose = lose_queue,
	.disown = disown_queue,
	.destroy = destroy_queue,
};

static int read_request(struct request *request, struct object_spec *spec, bool *relayed)
{
	struct fields *fields = &request->fields;
	const char *transport = field_string_or(fields, "transport", "zeromq");
	uint64_t depth = field_count_or(fields, "depth", PROTOCOL_DEFAULT_DEPTH);
	int64_t priority = field_integer_or(fields, "priority", 0);
	*relayed = strcmp(transport, "zeromq") == 0;
	if (!*relayed && strcmp(transport, "ring") != 0)
		fields_refuse(fields, "transport", "must be zeromq or ring");
	if (depth < 1 || depth > PROTOCOL_MAX_DEPTH)
		fields_refuse(fields, "depth", "must be from 1 to 65536");
	if (priority < -1 || priority > 1)
		fields_refuse(fields, "priority", "must be -1, 0 or 1");

	*spec = (struct object_spec){ .depth = 1,
				      .priority = (int)priority,
				      .timed = field_flag(fields, "timed") };
	while (spec->depth < depth && spec->depth < PROTOCOL_MAX_DEPTH)
		spec->depth *= 2;
	return request_end_with_device(request, &spec->device);
}

int handle_queue(struct request *request)
{
	struct object_spec wanted;
	bool relayed;
	int rc = read_request(request, &wanted, &relayed);
	if (rc < 0)
		return rc;
	const bool *entry = memchr(ledger_entry_taken, false, sizeof ledger_entry_taken);
	if (!entry)
		return fail(&request->error, -EDQUOT, "the daemon holds its limit of %d queues: free some",
			    MAX_QUEUES);
	struct object *queue;
	rc = object_new(
		&(struct object_order){ &queue_ops, OBJECT_QUEUE, 3, request->client, { { [QUEUES] = 1 } } },
		&queue, &request->error);
	if (rc < 0)
		return rc;

	queue->created_ns = clock_now();
	queue->spec.device = wanted.device;
	queue->spec.depth = wanted.depth;
	queue->spec.priority = wanted.priority;
	queue->spec.timed = wanted.timed;
	queue->spec.ledger_entry = (uint32_t)(entry - ledger_entry_taken);
	ledger_entry_taken[queue->spec.ledger_entry] = true;
	memset(queue_ledger(queue), 0, sizeof(struct ledger_queue));
	rc = ring_create(queue, &request->error);
	if (rc < 0) {
		object_free(queue);
		return rc;
	}
	if (relayed)
		queue->relay = relay_new(queue, &request->from.peer);
	object_announce(queue, &request->from);
	return 0;
}
