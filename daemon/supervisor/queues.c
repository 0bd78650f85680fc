#include "daemon/supervisor/queues.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/supervisor/relay.h"
#include "proto/ring.h"
#include "proto/shm.h"

enum { RING_FD, WORKER_BELL_FD };

static bool ledger_entry_taken[MAX_QUEUES];

void queue_add_totals(const struct object *queue, struct job_totals *totals)
{
	totals->jobs += ledger_get(queue_ledger(queue)->committed);
	totals->errors += ledger_get(queue_ledger(queue)->errors);
	totals->refused += ledger_get(queue->ring->refused) & UINT32_MAX; /* the client writes it */
}

static void close_client_bell(struct object *queue)
{
	if (queue->client_bell >= 0)
		close(queue->client_bell);
	queue->client_bell = -1;
}

static int deliver_queue(struct object *queue, json_t *reply, struct error *err)
{
	json_object_set_new(reply, "device", json_integer(queue->spec.device));
	json_object_set_new(reply, "depth", json_integer(queue->spec.depth));
	if (queue->relay)
		return 0;
	struct link_fds fds = { 2, { queue->fds.fd[RING_FD], queue->client_bell } };
	int rc = client_give(queue->client, queue->spec.handle, &fds, err);
	close_client_bell(queue);
	return rc;
}

static void lose_queue(struct object *queue, const struct error *why)
{
	struct error closed;
	if (why->code == -ESHUTDOWN)
		closed = *why;
	else
		fail(&closed, -EIO, "device %u failed, so make a new queue: %s", queue->spec.device,
		     why->message);
	ring_close(queue->ring, &closed);
	/* The worker may have died between its two counters. */
	atomic_store(&queue->ring->completed, queue_ledger(queue)->committed);
	atomic_store(&queue_ledger(queue)->ended, 1);
	eventfd_write(supervisor.nudge, 1);
	shutdown(queue->fds.fd[WORKER_BELL_FD], SHUT_RDWR);
}

static void disown_queue(struct object *queue)
{
	queue_add_totals(queue, &queue->client->past);
	relay_free(queue->relay);
	queue->relay = NULL;
}

static void destroy_queue(struct object *queue)
{
	close_client_bell(queue);
	ledger_entry_taken[queue->spec.ledger_entry] = false;
	if (queue->ring) {
		queue_add_totals(queue, &devices[queue->spec.device].past);
		munmap(queue->ring, ring_size(queue->spec.depth));
	}
}

static const struct object_ops queue_ops = {
	.deliver = deliver_queue,
	.lose = lose_queue,
	.disown = disown_queue,
	.destroy = destroy_queue,
};

static int make_ring(struct object *queue, struct error *err)
{
	int ring = shm_sealed("gpujob-ring", ring_size(queue->spec.depth));
	if (ring < 0)
		return fail(err, ring, "cannot create a ring: %s", strerror(-ring));
	queue->fds.fd[queue->fds.count++] = ring;

	int bell[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, bell) < 0)
		return fail(err, last_error(), "cannot create a doorbell: %m");
	queue->fds.fd[queue->fds.count++] = bell[0];
	queue->client_bell = bell[1];
	queue->ring = shm_map(ring, ring_size(queue->spec.depth), PROT_READ | PROT_WRITE);
	return queue->ring ? 0 : fail(err, last_error(), "cannot map a ring: %m");
}

int queue_create(struct client *client, const struct queue_request *request,
		 const struct return_address *requester, struct error *err)
{
	if (request->depth < 1 || request->depth > PROTOCOL_MAX_DEPTH)
		return fail(err, -EINVAL, "depth: must be from 1 to %d", PROTOCOL_MAX_DEPTH);
	const bool *entry = memchr(ledger_entry_taken, false, sizeof ledger_entry_taken);
	if (!entry)
		return fail(err, -EDQUOT, "the daemon holds its limit of %d queues: free some", MAX_QUEUES);
	struct object *queue;
	int rc = object_new(&queue_ops, OBJECT_QUEUE, 3, &queue, err);
	if (rc < 0)
		return rc;

	queue->client_bell = -1;
	queue->created_ns = clock_now();
	queue->spec.device = request->device;
	queue->spec.timed = request->timed;
	for (queue->spec.depth = 1; queue->spec.depth < request->depth;)
		queue->spec.depth *= 2;
	queue->spec.ledger_entry = (uint32_t)(entry - ledger_entry_taken);
	ledger_entry_taken[queue->spec.ledger_entry] = true;
	memset(queue_ledger(queue), 0, sizeof(struct ledger_queue));
	rc = make_ring(queue, err);
	if (rc < 0) {
		object_free(queue);
		return rc;
	}
	if (request->relayed)
		queue->relay = relay_new(queue, &requester->peer);
	object_assign(queue, client, requester);
	object_announce(queue, CONTROL_CREATE);
	return 0;
}
