#include "client/lib/pump.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include "client/lib/dial.h"
#include "client/thread.h"
#include "proto/fields.h"
#include "proto/job_json.h"
#include "proto/minmax.h"
#include "proto/print.h"

/* The daemon closes the link after its last message, which may still be crossing ZeroMQ's threads. */
enum { JOBS_PER_MESSAGE = 128, LAST_WORDS_MS = 100 };

/* Once the daemon has so many jobs, the next lose nothing by waiting a moment for company. */
enum { BACKLOG = 8 };
#define MESSAGE_INTERVAL (50 * MICROSECOND)

struct pump {
	const gpujob_queue *queue;
	struct ring *ring;
	void *channel;
	int bell, queue_bell;
	pthread_t thread;
	uint64_t sent, asked, opened, refused, completed;
	uint64_t sent_ns;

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

static void print_request(FILE *out, const struct pump *pump, const char *name)
{
	fprintf(out, "{\"request\":\"%s\",\"token\":\"%s\"", name, pump->queue->client->token);
	print_count(out, "queue", pump->queue->handle);
}

static void print_submit(FILE *out, struct pump *pump)
{
	uint64_t wanted = pump->wanted; /* first, as it never runs ahead of the ring */
	uint64_t submitted = atomic_load_explicit(&pump->ring->submitted, memory_order_acquire);
	uint64_t end = MIN(submitted, pump->sent + JOBS_PER_MESSAGE), refused = pump->ring->refused;
	print_request(out, pump, "submit");
	if (wanted > pump->asked && end >= wanted) {
		print_count(out, "id", 0);
		pump->asked = end;
	}
	if (refused > pump->refused)
		print_count(out, "refused", refused - pump->refused);
	pump->refused = refused;
	fputs(",\"jobs\":[", out);
	for (; pump->sent < end; pump->sent++) {
		job_print(out, &ring_slot(pump->ring, pump->queue->depth, pump->sent)->job,
			  pump->queue->client->manifests);
		if (pump->sent + 1 < end)
			print_text(out, ",");
	}
	fputs("]}", out);
}

static void print_open(FILE *out, struct pump *pump)
{
	pump->opened = atomic_load_explicit(&pump->ring->opened, memory_order_acquire);
	print_request(out, pump, "open");
	print_count(out, "count", pump->opened);
	fputc('}', out);
}

static void send_request(struct pump *pump, void (*print)(FILE *, struct pump *))
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (out) {
		print(out, pump);
		fclose(out);
	}
	gpujob_error err;
	if (channel_send_text(pump->channel, text, &err) < 0) {
		struct error why;
		pass_on(&why, err);
		ring_close(pump->ring, &why);
		shutdown(pump->bell, SHUT_RDWR);
	}
}

static void send_jobs(struct pump *pump)
{
	struct timespec due = clock_timespec(pump->sent_ns + MESSAGE_INTERVAL);
	if (pump->sent - pump->completed >= BACKLOG && pump->ring->submitted - pump->sent < JOBS_PER_MESSAGE)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	send_request(pump, print_submit);
	pump->sent_ns = clock_now();
}

/* Returns whether there was anything to send. */
static bool send_news(struct pump *pump)
{
	const struct ring *ring = pump->ring;
	if (ring->submitted > pump->sent || pump->wanted > pump->asked || ring->refused > pump->refused)
		send_jobs(pump);
	else if (ring->opened > pump->opened)
		send_request(pump, print_open);
	else
		return false;
	return true;
}

/* `list` is at the opening bracket of the verdicts. */
static void complete(struct pump *pump, const char *list)
{
	while ((*list == '[' || *list == ',') && pump->completed < pump->sent &&
	       (list = verdict_scan(list + 1, ring_slot(pump->ring, pump->queue->depth, pump->completed))))
		pump->completed++;
	ring_complete(pump->ring, pump->completed, pump->bell);
}

/* Returns false if it was the queue's last message. */
static bool handle_reply(struct pump *pump, json_t *message)
{
	const json_t *error = json_object_get(message, "error");
	bool goes_on = true;
	if (error) {
		struct error why;
		error_from_json(error, &why);
		ring_close(pump->ring, &why);
		confirm(pump, UINT64_MAX);
		/* A queue that is closing refuses jobs, but still completes those it has. */
		goes_on = !json_object_get(message, "event") &&
			  (why.code == -ESHUTDOWN || why.code == -EIO || why.code == -EPERM);
	} else {
		confirm(pump, count_at(message, "submitted"));
	}
	json_decref(message);
	return goes_on;
}

/* The same, and frees the text. */
static bool handle_message(struct pump *pump, char *text)
{
	static const char completions[] = "{\"event\":\"completions\"";
	const char *list = strncmp(text, completions, sizeof completions - 1) == 0 ? strchr(text, '[') : NULL;
	if (list)
		complete(pump, list);
	bool goes_on = list || handle_reply(pump, json_loads(text, 0, NULL));
	free(text);
	return goes_on;
}

/* Unless the queue is being freed, which hangs the bell up. */
static void hear_last_words(struct pump *pump)
{
	char *message;
	while (channel_await_text(pump->channel, pump->bell, LAST_WORDS_MS, &message, NULL) == 0 &&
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
		char *message;
		while (channel_await_text(pump->channel, -1, 0, &message, NULL) == 0)
			if (!handle_message(pump, message))
				return;
		if (send_news(pump))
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
	int rc = pump ? channel_open(queue->client->context, queue->client->path, -1, &channel, err)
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
		send_request(pump, print_submit);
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
