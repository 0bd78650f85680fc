/* Making and freeing queues. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/lib/peer_copy.h"
#include "client/lib/pump.h"
#include "client/lib/tasks.h"

static int attach_ring(gpujob_queue *queue, struct link_fds *fds, gpujob_error *err)
{
	bool shared = queue->transport == GPUJOB_RING;
	size_t size = ring_size(queue->depth);
	void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_POPULATE | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS),
			  shared ? fds->fd[0] : -1, 0);
	if (ring == MAP_FAILED)
		return fail(err, last_error(), "cannot map the queue's ring: %m");

	int bell = shared ? fds->fd[--fds->count] : pump_start(queue, ring, err);
	if (bell < 0) {
		munmap(ring, size);
		return bell;
	}
	queue->ring = ring;
	waiter_init(&queue->waiter, ring, bell);
	return 0;
}

static int request_queue(gpujob_queue *queue, int device, const gpujob_queue_options *options,
			 gpujob_error *err)
{
	struct exchange made = { .wants_fds = options->transport == GPUJOB_RING };
	json_t *fields =
		json_pack("{s:I, s:s, s:i, s:b, s:o*}", "depth",
			  (json_int_t)(options->depth ? options->depth : PROTOCOL_DEFAULT_DEPTH), "transport",
			  made.wants_fds ? "ring" : "zeromq", "priority", options->priority, "timed",
			  options->timed, "device", device_to_json(device));
	int rc = client_request(queue->client, "queue", fields, &made, err);
	if (rc < 0)
		return rc;
	queue->handle = count_at(made.reply, "handle");
	queue->depth = (uint32_t)count_at(made.reply, "depth");
	queue->device = (int)count_at(made.reply, "device");
	rc = attach_ring(queue, &made.fds, err);
	exchange_end(&made);
	if (rc < 0)
		client_free_handle(queue->client, queue->handle);
	return rc;
}

static int queue_new(gpujob *client, int device, const gpujob_queue_options *options, bool hidden,
		     gpujob_queue **out, gpujob_error *err)
{
	if ((unsigned)options->when_full > GPUJOB_FULL_REAPS || (unsigned)options->transport > GPUJOB_ZEROMQ)
		return fail(err, -EINVAL, "options: when_full or transport is not one of its values");
	gpujob_queue *queue = aligned_alloc(alignof(gpujob_queue), sizeof *queue);
	if (!queue)
		return fail(err, -ENOMEM, "no memory for a queue");
	*queue = (gpujob_queue){
		.client = client,
		.when_full = options->blocking ? GPUJOB_FULL_REAPS : options->when_full,
		.transport = options->transport,
		.blocking = options->blocking,
		.hidden = hidden,
		.references = 1,
		.naming = PTHREAD_RWLOCK_INITIALIZER,
		.submit_lock = PTHREAD_MUTEX_INITIALIZER,
		.reap_lock = PTHREAD_MUTEX_INITIALIZER,
		.reaped_more = PTHREAD_COND_INITIALIZER,
	};
	int rc = request_queue(queue, device, options, err);
	if (rc < 0) {
		free(queue);
		return rc;
	}
	client_adopt(client, queues, queue);
	*out = queue;
	return 0;
}

int gpujob_queue_new(gpujob *client, int device, const gpujob_queue_options *options, gpujob_queue **out,
		     gpujob_error *err)
{
	static const gpujob_queue_options defaults;
	return queue_new(client, device, options ? options : &defaults, false, out, err);
}

int queue_new_hidden(gpujob *client, int device, uint32_t depth, gpujob_queue **out, gpujob_error *err)
{
	const gpujob_queue_options options = { .depth = depth, .when_full = GPUJOB_FULL_REAPS };
	return queue_new(client, device, &options, true, out, err);
}

int gpujob_queue_device(const gpujob_queue *queue)
{
	return queue->device;
}

uint64_t gpujob_queue_handle(const gpujob_queue *queue)
{
	return queue->handle;
}

void queues_flush(gpujob *client)
{
	gpujob_queue *queue;
	pthread_mutex_lock(&client->objects_lock);
	LIST_FOREACH(queue, &client->queues, link)
		if (queue->pump)
			pump_flush(queue->pump, queue_count(queue));
	pthread_mutex_unlock(&client->objects_lock);
}

gpujob_queue *queue_ref(gpujob_queue *queue)
{
	if (queue)
		queue->references++;
	return queue;
}

void queue_unref(gpujob_queue *queue)
{
	if (!queue || --queue->references)
		return;
	close(queue->waiter.bell);
	munmap(queue->ring, ring_size(queue->depth));
	free(queue);
}

/* After its tasks have stopped. */
static void discard(gpujob_queue *queue)
{
	client_forget(queue);
	pthread_rwlock_wrlock(&queue->naming);
	pump_stop(queue->pump);
	queue->pump = NULL;
	pthread_rwlock_unlock(&queue->naming);
	free(queue->tasks);
	free(queue->ferry);
	queue_unref(queue);
}

static void finish_and_free(gpujob_queue *queue)
{
	gpujob *client = queue->client;
	uint64_t handle = queue->handle;
	queue_await(queue, queue->submitted, NEVER, NULL);
	tasks_stop(queue->tasks);
	ferry_unload(queue->ferry);
	discard(queue);
	queues_flush(client);
	client_free_handle(client, handle);
}

void gpujob_queue_free(gpujob_queue *queue)
{
	if (!queue || queue->client->inherited)
		return;
	if (queue->deferred)
		finish_and_free(queue->deferred);
	finish_and_free(queue);
}

void queues_hang_up(gpujob *client)
{
	gpujob_queue *queue;
	LIST_FOREACH(queue, &client->queues, link) {
		ring_close(queue->ring, &(struct error){ -ECONNRESET, "the connection was closed" });
		shutdown(queue->waiter.bell, SHUT_RDWR);
	}
}

void queues_discard(gpujob *client)
{
	/* A task may be using any queue, or making one. With the link and the bells shut, it soon returns. */
	shutdown(client->link, SHUT_RDWR);
	for (bool stopped_one = true; stopped_one;) {
		struct tasks *running = NULL;
		gpujob_queue *queue;
		pthread_mutex_lock(&client->objects_lock);
		LIST_FOREACH(queue, &client->queues, link) {
			shutdown(queue->waiter.bell, SHUT_RDWR);
			running = tasks_are_running(queue->tasks) ? queue->tasks : running;
		}
		pthread_mutex_unlock(&client->objects_lock);
		tasks_stop(running);
		stopped_one = running;
	}
	for (gpujob_queue *queue = LIST_FIRST(&client->queues), *next; queue; queue = next) {
		next = LIST_NEXT(queue, link);
		discard(queue);
	}
}
