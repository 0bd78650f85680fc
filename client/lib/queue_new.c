/* Making and freeing queues. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/lib/pump.h"
#include "client/lib/queue.h"
#include "proto/shm.h"

static int attach_ring(gpujob_queue *queue, struct link_fds *fds, gpujob_error *err)
{
	size_t size = ring_size(queue->depth);
	void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_POPULATE | (fds->count ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS),
			  fds->count ? fds->fd[0] : -1, 0);
	if (ring == MAP_FAILED)
		return fail(err, last_error(), "cannot map the queue's ring: %m");

	int bell = fds->count ? fds->fd[--fds->count] : pump_start(queue, ring, err);
	if (bell < 0) {
		munmap(ring, size);
		return bell;
	}
	queue->ring = ring;
	waiter_init(&queue->waiter, ring, bell);
	return 0;
}

int gpujob_queue_new(gpujob *client, int device, const gpujob_queue_options *options, gpujob_queue **out,
		     gpujob_error *err)
{
	const gpujob_queue_options chosen = options ? *options : (gpujob_queue_options){ 0 };
	if ((unsigned)chosen.when_full > GPUJOB_FULL_REAPS || (unsigned)chosen.transport > GPUJOB_ZEROMQ)
		return fail(err, -EINVAL, "options: when_full or transport is not one of its values");
	gpujob_queue *queue = aligned_alloc(alignof(gpujob_queue), sizeof *queue);
	if (!queue)
		return fail(err, -ENOMEM, "no memory for a queue");
	memset(queue, 0, sizeof *queue);

	bool is_ring = chosen.transport == GPUJOB_RING;
	json_t *fields =
		json_pack("{s:I, s:s, s:o*}", "depth",
			  (json_int_t)(chosen.depth ? chosen.depth : PROTOCOL_DEFAULT_DEPTH), "transport",
			  is_ring ? "ring" : "zeromq", "device", device_to_json(device));
	json_t *reply;
	struct link_fds fds = { 0 };
	int rc = client_request(client, "queue", fields, &reply, is_ring ? &fds : NULL, err);
	if (rc == 0) {
		queue->client = client;
		queue->handle = reply_count(reply, "handle");
		queue->depth = (uint32_t)reply_count(reply, "depth");
		queue->when_full = chosen.when_full;
		json_decref(reply);
		rc = attach_ring(queue, &fds, err);
		link_fds_close(&fds);
		if (rc < 0)
			client_free_handle(client, queue->handle);
	}
	if (rc < 0) {
		free(queue);
		return rc;
	}

	pthread_mutex_init(&queue->submit_lock, NULL);
	pthread_mutex_init(&queue->reap_lock, NULL);
	pthread_cond_init(&queue->reaped_more, NULL);
	pthread_mutex_lock(&client->objects_lock);
	LIST_INSERT_HEAD(&client->queues, queue, link);
	pthread_mutex_unlock(&client->objects_lock);
	*out = queue;
	return 0;
}

void queues_flush(gpujob *client)
{
	gpujob_queue *queue;
	pthread_mutex_lock(&client->objects_lock);
	LIST_FOREACH(queue, &client->queues, link)
		if (queue->pump)
			pump_flush(queue->pump, queue->submitted);
	pthread_mutex_unlock(&client->objects_lock);
}

void queue_discard(gpujob_queue *queue)
{
	pthread_mutex_lock(&queue->client->objects_lock);
	LIST_REMOVE(queue, link);
	pthread_mutex_unlock(&queue->client->objects_lock);
	pump_stop(queue->pump);
	close(queue->waiter.bell);
	munmap(queue->ring, ring_size(queue->depth));
	free(queue);
}

void gpujob_queue_free(gpujob_queue *queue)
{
	if (!queue || queue->client->inherited)
		return;
	gpujob *client = queue->client;
	uint64_t handle = queue->handle;
	queue_await(queue, queue->submitted, NEVER, NULL);
	queue_discard(queue);
	queues_flush(client);
	client_free_handle(client, handle);
}
