#include "client/lib/pump.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include "client/lib/thread.h"
#include "proto/fields.h"
#include "proto/job_json.h"

/* The daemon closes the link after its last message, which may still be crossing ZeroMQ's threads. */
enum { JOBS_PER_MESSAGE = 128, LAST_WORDS_MS = 100 };

struct pump {
	const gpujob_queue *queue;
	struct ring *ring;
	void *channel;
	int bell, queue_bell;
	pthread_t thread;
	uint64_t sent, asked, opened, completed;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	_Atomic uint64_t wanted; /* the count that somebody needs the daemon to confirm */
	uint64_t confirmed;
};

static void confirm(struct pump *pump, uint64_t count)
{
	pthread_mutex_lock(&pump->lock);
	pump->confirmed = MAX(pump->confirmed, count);
	pthread_cond_broadcast(&pump->changed);
	pthread_mutex_unlock(&pump->lock);
}

static void send_request(struct pump *pump, const char *name, const char *key, json_t *value,
			 bool wants_reply)
{
	json_t *request = json_pack("{s:s, s:s, s:I, s:o, s:o*}", "request", name, "token",
				    pump->queue->client->token, "queue", (json_int_t)pump->queue->handle, key,
				    value, "id", wants_reply ? json_integer(0) : NULL);
	gpujob_error err;
	if (channel_send(pump->channel, request, &err) < 0) {
		struct error why;
		pass_on(&why, err);
		ring_close(pump->ring, &why);
		shutdown(pump->bell, SHUT_RDWR);
	}
}

/* Returns whether there was anything to send. */
static bool send_news(struct pump *pump)
{
	uint64_t wanted = pump->wanted; /* first, as it never runs ahead of the ring */
	uint64_t submitted = atomic_load_explicit(&pump->ring->submitted, memory_order_acquire);
	uint64_t opened = atomic_load_explicit(&pump->ring->opened, memory_order_acquire);
	uint64_t end = MIN(submitted, pump->sent + JOBS_PER_MESSAGE);
	bool ask = wanted > pump->asked && end >= wanted;
	if (end > pump->sent || ask) {
		json_t *jobs = json_array();
		for (; pump->sent < end; pump->sent++)
			json_array_append_new(
				jobs, job_to_json(&ring_slot(pump->ring, pump->queue->depth, pump->sent)->job,
						  pump->queue->client->manifests));
		send_request(pump, "submit", "jobs", jobs, ask);
		pump->asked = ask ? end : pump->asked;
		return true;
	}
	if (opened == pump->opened)
		return false;
	pump->opened = opened;
	send_request(pump, "open", "count", json_integer((json_int_t)opened), false);
	return true;
}

static void complete(struct pump *pump, const json_t *jobs)
{
	for (size_t i = 0; i < json_array_size(jobs) && pump->completed < pump->sent; i++)
		verdict_from_json(json_array_get(jobs, i),
				  ring_slot(pump->ring, pump->queue->depth, pump->completed++));
	ring_advance(&pump->ring->completed, pump->completed, &pump->ring->client_asleep, pump->bell);
}

/* Returns false if it was the queue's last message. */
static bool handle_message(struct pump *pump, json_t *message)
{
	const json_t *error = json_object_get(message, "error");
	const json_t *jobs = json_object_get(message, "jobs");
	bool goes_on = true;
	if (error) {
		struct error why;
		error_from_json(error, &why);
		ring_close(pump->ring, &why);
		confirm(pump, UINT64_MAX);
		/* A queue that is closing refuses jobs, but still completes those it has. */
		goes_on = !json_object_get(message, "event") &&
			  (why.code == -ESHUTDOWN || why.code == -EIO || why.code == -EPERM);
	} else if (jobs) {
		complete(pump, jobs);
	} else {
		confirm(pump, reply_count(message, "submitted"));
	}
	json_decref(message);
	return goes_on;
}

/* Unless the queue is being freed, which hangs the bell up. */
static void hear_last_words(struct pump *pump)
{
	json_t *message;
	while (channel_await(pump->channel, pump->bell, LAST_WORDS_MS, &message, NULL) == 0 &&
	       handle_message(pump, message))
		continue;
}

static void serve(struct pump *pump)
{
	zmq_pollitem_t items[] = {
		{ .socket = pump->channel, .events = ZMQ_POLLIN },
		{ .fd = pump->bell, .events = ZMQ_POLLIN },
		{ .fd = pump->queue->client->link },
	};
	while (!items[2].revents) {
		json_t *message = channel_receive(pump->channel);
		if (message && !handle_message(pump, message))
			return;
		if (send_news(pump) || message)
			continue;
		if (!bell_drain(pump->bell))
			return;
		ring_arm(&pump->ring->worker_asleep);
		if (!send_news(pump))
			zmq_poll(items, 3, -1);
	}
	hear_last_words(pump);
}

static void *run(void *data)
{
	struct pump *pump = data;
	serve(pump);
	confirm(pump, UINT64_MAX);
	shutdown(pump->bell, SHUT_RDWR);
	return NULL;
}

int pump_start(gpujob_queue *queue, struct ring *ring, gpujob_error *err)
{
	int bells[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, bells) < 0)
		return fail(err, last_error(), "cannot create a doorbell: %m");
	void *channel = NULL;
	struct pump *pump = calloc(1, sizeof *pump);
	int rc = pump ? channel_open(queue->client->context, queue->client->path, &channel, err)
		      : fail(err, -ENOMEM, "no memory for a queue");
	if (rc == 0) {
		*pump = (struct pump){ .queue = queue,
				       .ring = ring,
				       .channel = channel,
				       .bell = bells[0],
				       .queue_bell = bells[1] };
		pthread_mutex_init(&pump->lock, NULL);
		pthread_cond_init(&pump->changed, NULL);
		/* An empty submit makes this socket the one that the queue's events go to. */
		send_request(pump, "submit", "jobs", json_array(), false);
		rc = thread_start(&pump->thread, "gpujob-pump", run, pump, err);
	}
	if (rc < 0) {
		if (channel)
			zmq_close(channel);
		close(bells[0]);
		close(bells[1]);
		free(pump);
		return rc;
	}
	queue->pump = pump;
	return bells[1];
}

void pump_flush(struct pump *pump, uint64_t count)
{
	if (atomic_load(&pump->ring->completed) >= count)
		return;
	pthread_mutex_lock(&pump->lock);
	pump->wanted = MAX(pump->wanted, count);
	bell_ring(pump->queue_bell);
	while (pump->confirmed < count)
		pthread_cond_wait(&pump->changed, &pump->lock);
	pthread_mutex_unlock(&pump->lock);
}

void pump_stop(struct pump *pump)
{
	if (!pump)
		return;
	shutdown(pump->queue_bell, SHUT_RDWR);
	pthread_join(pump->thread, NULL);
	zmq_close(pump->channel);
	close(pump->bell);
	free(pump);
}
