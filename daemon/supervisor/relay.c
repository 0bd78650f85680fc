#include "daemon/supervisor/relay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/log.h"
#include "daemon/supervisor/requests.h"
#include "proto/job_json.h"
#include "proto/minmax.h"
#include "proto/print.h"
#include "proto/ring.h"

enum { COMPLETIONS_PER_MESSAGE = 128, MESSAGES_PER_TURN = 8 };

/* A ROUTER cannot tell when one peer has room again, so we try: soon at first, then less often. */
#define FIRST_RETRY MILLISECOND
#define LAST_RETRY (250 * MILLISECOND)
#define FLUSH_TIMEOUT SECOND
#define GATHERING_TIME (200 * MICROSECOND)

struct relay {
	struct object *queue;
	struct peer peer;
	uint64_t submitted, reaped;
	bool hung_up, told_closed;
	sd_event_source *bell_source, *retry_source;
	uint64_t retry_delay;
};

struct event_text {
	FILE *out;
	char *chars;
	size_t size;
};

/* The value of `key` comes next. */
static void begin_event(struct event_text *text, const struct relay *relay, const char *name, const char *key)
{
	text->out = open_memstream(&text->chars, &text->size);
	if (!text->out)
		log_fatal("out of memory");
	fprintf(text->out, "{\"event\":\"%s\"", name);
	print_count(text->out, "queue", relay->queue->spec.handle);
	print_key(text->out, key);
}

static int send_event(struct event_text *text, const struct relay *relay)
{
	if (fputc('}', text->out) == EOF || fclose(text->out) == EOF)
		log_fatal("out of memory");
	int rc = router_send(&relay->peer, text->chars);
	free(text->chars);
	return rc;
}

static int send_completions(struct relay *relay, uint64_t count)
{
	const struct object *queue = relay->queue;
	struct event_text text;
	begin_event(&text, relay, "completions", "jobs");
	for (uint64_t number = relay->reaped; number < count; number++) {
		print_text(text.out, number == relay->reaped ? "[" : ",");
		verdict_print(text.out, ring_slot(queue->ring, queue->spec.depth, number));
	}
	fputc(']', text.out);
	int rc = send_event(&text, relay);
	if (rc == 0)
		relay->reaped = count;
	return rc;
}

static int send_closed(struct relay *relay)
{
	struct error why = { -EIO, "the queue was closed" };
	ring_closed(relay->queue->ring, &why);
	struct event_text text;
	begin_event(&text, relay, "closed", "error");
	print_json(text.out, error_to_json(&why));
	int rc = send_event(&text, relay);
	relay->told_closed = rc == 0;
	return rc;
}

/* -EAGAIN means that there is more to send later. A peer that has gone is replaced by the next submit. */
static int send_events(struct relay *relay)
{
	struct ring *ring = relay->queue->ring;
	ring->wake_at = 0;
	ring_arm(&ring->client_asleep);
	uint64_t completed = atomic_load_explicit(&ring->completed, memory_order_acquire);
	int rc = 0;
	for (unsigned sent = 0; rc == 0 && relay->reaped < completed; sent++)
		rc = sent == MESSAGES_PER_TURN
			     ? -EAGAIN
			     : send_completions(relay,
						MIN(completed, relay->reaped + COMPLETIONS_PER_MESSAGE));
	return rc == 0 && relay->hung_up && !relay->told_closed ? send_closed(relay) : rc;
}

static int on_retry(sd_event_source *timer, uint64_t time, void *relay);

static void send_or_retry(struct relay *relay)
{
	uint64_t reaped = relay->reaped;
	relay->retry_source = sd_event_source_disable_unref(relay->retry_source);
	if (send_events(relay) != -EAGAIN)
		return;
	relay->retry_delay =
		relay->reaped > reaped ? 0 : MIN(2 * relay->retry_delay + FIRST_RETRY, LAST_RETRY);
	supervisor_after(&relay->retry_source, relay->retry_delay, on_retry, relay);
}

static int on_retry(sd_event_source *timer, uint64_t time, void *relay)
{
	send_or_retry(relay);
	return 0;
}

static int on_bell(sd_event_source *source, int bell, uint32_t events, void *data)
{
	struct relay *relay = data;
	relay->hung_up = !bell_drain(bell);
	if (relay->hung_up)
		sd_event_source_set_enabled(source, SD_EVENT_OFF);
	send_or_retry(relay);
	return 0;
}

struct relay *relay_new(struct object *queue, const struct peer *peer)
{
	struct relay *relay = allocate(sizeof *relay);
	relay->queue = queue;
	relay->peer = *peer;
	relay->bell_source = supervisor_watch(queue->client_bell, on_bell, relay);
	return relay;
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	sd_event_source_disable_unref(relay->bell_source);
	sd_event_source_disable_unref(relay->retry_source);
	free(relay);
}

/* Jobs that came together go back together, if they are quick. Otherwise a batch crumbles as it goes round,
 * until each short job pays for two messages. */
static void gather_completions(struct relay *relay)
{
	if (relay->retry_source)
		return;
	relay->queue->ring->wake_at = MIN(relay->submitted, relay->reaped + COMPLETIONS_PER_MESSAGE);
	supervisor_after(&relay->retry_source, GATHERING_TIME, on_retry, relay);
}

/* Takes all of the jobs or none. */
static int submit(struct relay *relay, const struct peer *peer, struct message *message, struct error *err)
{
	const struct object *queue = relay->queue;
	struct ring *ring = queue->ring;
	relay->peer = *peer;
	send_or_retry(relay);
	if (ring_closed(ring, err) < 0)
		return err->code;
	if (supervisor.stopping)
		return fail(err, -ESHUTDOWN, "the daemon is stopping");

	uint64_t room = queue->spec.depth - (relay->submitted - relay->reaped);
	if (message->job_count > room) {
		ledger_add(ring->refused, message->job_count);
		return fail(err, -EAGAIN,
			    "jobs: none of the %zu was taken, as the queue has room for %" PRIu64
			    " of its %u; read completions first, or make a deeper queue",
			    message->job_count, room, queue->spec.depth);
	}

	uint64_t now = clock_now();
	for (size_t i = 0; i < message->job_count; i++) {
		struct job *job = &ring_slot(ring, queue->spec.depth, relay->submitted + i)->job;
		json_t *json = message_next_job(message, err);
		if (!json)
			return err->code;
		job_from_json(json, supervisor.kernels_by_name, job);
		json_decref(json);
		job->submitted_ns = now;
	}
	relay->submitted += message->job_count;
	if (message->job_count > 1)
		gather_completions(relay);
	ring_advance(&ring->submitted, relay->submitted, &ring->worker_asleep, queue->client_bell);
	return 0;
}

static int end_with_relay(struct request *request, struct relay **relay)
{
	struct object *queue;
	int rc = request_end_with_object(request, "queue", &queue);
	if (rc < 0)
		return rc;
	*relay = queue->relay;
	return *relay ? 0 : fail(&request->error, -EINVAL, "queue: is not a queue with the zeromq transport");
}

int handle_submit(struct request *request)
{
	if (!json_is_array(field_any(&request->fields, "jobs", true)))
		fields_refuse(&request->fields, "jobs", "must be a list");
	uint64_t refused = field_count_or(&request->fields, "refused", 0);
	struct relay *relay;
	int rc = end_with_relay(request, &relay);
	if (rc < 0)
		return rc;
	ledger_add(relay->queue->ring->refused, refused);
	rc = submit(relay, &request->from.peer, request->message, &request->error);
	if (rc == 0 && request->from.has_id)
		request->reply = json_pack("{s:I}", "submitted", (json_int_t)relay->submitted);
	return rc;
}

int handle_open(struct request *request)
{
	uint64_t count = field_count(&request->fields, "count");
	struct relay *relay;
	int rc = end_with_relay(request, &relay);
	if (rc < 0)
		return rc;
	struct ring *ring = relay->queue->ring;
	ring_advance(&ring->opened, MAX(count, ring->opened), &ring->worker_asleep,
		     relay->queue->client_bell);
	request->reply = request->from.has_id ? json_object() : NULL;
	return 0;
}

int relay_hang_up(struct relay *relay)
{
	relay->hung_up = true;
	return send_events(relay);
}

void relays_flush(void)
{
	uint64_t deadline = clock_now() + FLUSH_TIMEOUT;
	const struct timespec pause = clock_timespec(FIRST_RETRY);
	for (bool more = true; more && clock_now() < deadline; nanosleep(&pause, NULL)) {
		more = false;
		const struct object *object;
		TAILQ_FOREACH(object, &objects, link)
			more |= object->relay && relay_hang_up(object->relay) == -EAGAIN;
	}
}
