#include "daemon/supervisor/router.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <zmq.h>

#include "daemon/log.h"
#include "daemon/supervisor/config.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/zmq_guard.h"
#include "proto/clock.h"
#include "proto/fields.h"
#include "proto/minmax.h"
#include "proto/protocol.h"

enum {
	MESSAGES_PER_TURN = 32,
	QUEUED_PER_PEER = 64, /* in each direction; bounds what a peer can make ZeroMQ hold */
	LINGER_MS = 1000,
	MAX_KEPT_BYTES = 16 << 20,
	LONG_MESSAGE = 48 << 10,
};
#define RETRY_INTERVAL (10 * MILLISECOND)

struct kept {
	STAILQ_ENTRY(kept) link;
	char text[];
};

/* The replies for a peer that is not reading, in order. */
struct backlog {
	LIST_ENTRY(backlog) link;
	struct peer peer;
	STAILQ_HEAD(, kept) replies;
};

static void *context, *router;
static LIST_HEAD(, backlog) backlogs;
static size_t kept_bytes;
static bool retry_is_due;

static void set_option(int option, int value)
{
	if (zmq_setsockopt(router, option, &value, sizeof value) < 0)
		log_fatal("cannot set up ZeroMQ: %s", zmq_strerror(errno));
}

static int wake_up(sd_event_source *source, int fd, uint32_t events, void *data)
{
	/* Only asking for the events silences the descriptor. */
	int pending;
	zmq_getsockopt(router, ZMQ_EVENTS, &pending, &(size_t){ sizeof pending });
	return 0;
}

void router_start(int listener)
{
	/* So that a burst of long messages does not leave the heap at its peak. */
	mallopt(M_MMAP_THRESHOLD, LONG_MESSAGE);
	zmq_guard_start(listener);
	context = zmq_ctx_new();
	router = context ? zmq_socket(context, ZMQ_ROUTER) : NULL;
	if (!router)
		log_fatal("cannot set up ZeroMQ: %s", zmq_strerror(errno));
	set_option(ZMQ_ROUTER_MANDATORY, 1);
	set_option(ZMQ_LINGER, LINGER_MS);
	set_option(ZMQ_SNDHWM, QUEUED_PER_PEER);
	set_option(ZMQ_RCVHWM, QUEUED_PER_PEER);
	set_option(ZMQ_USE_FD, listener);

	/* Above our own limit, so that a message a little too long gets an answer. */
	int64_t hang_up_above = INT64_C(4) * PROTOCOL_MAX_MESSAGE;
	char endpoint[sizeof "ipc://" + PROTOCOL_MAX_PATH];
	snprintf(endpoint, sizeof endpoint, "ipc://%s", config.socket);
	int fd;
	if (zmq_setsockopt(router, ZMQ_MAXMSGSIZE, &hang_up_above, sizeof hang_up_above) < 0 ||
	    zmq_bind(router, endpoint) < 0 || zmq_getsockopt(router, ZMQ_FD, &fd, &(size_t){ sizeof fd }) < 0)
		log_fatal("cannot serve %s: %s", endpoint, zmq_strerror(errno));
	sd_event_source *source = supervisor_watch(fd, wake_up, NULL);
	sd_event_source_set_floating(source, true);
	sd_event_source_unref(source);
}

int router_send(const struct peer *peer, const char *text)
{
	if (!router)
		return -EHOSTUNREACH;
	if (zmq_send(router, peer->id, peer->length, ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0)
		return errno == EHOSTUNREACH ? -EHOSTUNREACH : -EAGAIN;
	if (peer->delimited)
		zmq_send(router, "", 0, ZMQ_SNDMORE | ZMQ_DONTWAIT);
	zmq_send(router, text, strlen(text), ZMQ_DONTWAIT);
	return 0;
}

static char *to_text(json_t *message, const char *member)
{
	char *text = json_dumps(message, JSON_COMPACT), *longer = NULL;
	if (text && member) {
		if (asprintf(&longer, "{%s%s%s", member, json_object_size(message) ? "," : "", text + 1) < 0)
			longer = NULL;
		free(text);
		text = longer;
	}
	if (!text)
		log_fatal("out of memory");
	json_decref(message);
	return text;
}

/* Returns NULL once the backlog is gone. */
static struct backlog *resend(struct backlog *backlog, bool last_chance)
{
	struct kept *kept;
	while ((kept = STAILQ_FIRST(&backlog->replies))) {
		if (router_send(&backlog->peer, kept->text) == -EAGAIN && !last_chance)
			return backlog;
		STAILQ_REMOVE_HEAD(&backlog->replies, link);
		kept_bytes -= sizeof *kept + strlen(kept->text);
		free(kept);
	}
	LIST_REMOVE(backlog, link);
	free(backlog);
	return NULL;
}

static void resend_kept(bool last_chance)
{
	for (struct backlog *backlog = LIST_FIRST(&backlogs), *next; backlog; backlog = next) {
		next = LIST_NEXT(backlog, link);
		resend(backlog, last_chance);
	}
}

static int retry(sd_event_source *timer, uint64_t time, void *data)
{
	resend_kept(false);
	retry_is_due = kept_bytes;
	if (retry_is_due)
		supervisor_after(NULL, RETRY_INTERVAL, retry, NULL);
	return 0;
}

static struct backlog *backlog_of(const struct peer *peer)
{
	struct backlog *backlog;
	LIST_FOREACH(backlog, &backlogs, link)
		if (backlog->peer.length == peer->length &&
		    memcmp(backlog->peer.id, peer->id, peer->length) == 0)
			break;
	return backlog;
}

static void keep(struct backlog *backlog, const struct peer *peer, const char *text)
{
	if (!retry_is_due)
		supervisor_after(NULL, RETRY_INTERVAL, retry, NULL);
	retry_is_due = true;
	if (!backlog) {
		backlog = allocate(sizeof *backlog);
		backlog->peer = *peer;
		STAILQ_INIT(&backlog->replies);
		LIST_INSERT_HEAD(&backlogs, backlog, link);
	}
	size_t length = strlen(text);
	struct kept *kept = allocate(sizeof *kept + length + 1);
	memcpy(kept->text, text, length + 1);
	kept_bytes += sizeof *kept + length;
	STAILQ_INSERT_TAIL(&backlog->replies, kept, link);
}

static void post(const struct peer *peer, char *text)
{
	struct backlog *backlog = backlog_of(peer);
	if (backlog)
		backlog = resend(backlog, false);
	if ((backlog || router_send(peer, text) == -EAGAIN) && kept_bytes <= MAX_KEPT_BYTES)
		keep(backlog, peer, text);
	free(text);
}

void router_reply_with(const struct return_address *to, json_t *message, const char *member)
{
	if (to->has_id)
		json_object_set_new(message, "id", json_integer(to->id));
	post(&to->peer, to_text(message, member));
}

void router_reply(const struct return_address *to, json_t *message)
{
	router_reply_with(to, message, NULL);
}

void router_refuse(const struct return_address *to, const struct error *why)
{
	router_reply(to, json_pack("{s:o}", "error", error_to_json(why)));
}

void router_stop(void)
{
	resend_kept(true);
	zmq_close(router);
	router = NULL;
	zmq_ctx_term(context);
}

bool router_afford(const struct peer *peer, uint64_t price_ns)
{
	/* Peers that share an entry share an allowance; ZeroMQ's own ids count up, so they seldom do. */
	static uint64_t spent_until[1 << 12];
	uint32_t hash = 0;
	for (unsigned i = 0; i < peer->length; i++)
		hash = hash * 257 + peer->id[i];
	uint64_t *until = &spent_until[hash % (sizeof spent_until / sizeof *spent_until)];
	uint64_t now = clock_now();
	if (*until > now + SECOND)
		return false;
	*until = MAX(*until, now) + price_ns;
	return true;
}

static bool serve_one(request_handler *handle)
{
	struct return_address from = { 0 };
	int length = zmq_recv(router, from.peer.id, sizeof from.peer.id, ZMQ_DONTWAIT);
	if (length < 0)
		return errno == EINTR;
	from.peer.length = (uint8_t)length;

	zmq_msg_t body;
	zmq_msg_init(&body);
	zmq_msg_recv(&body, router, ZMQ_DONTWAIT);
	from.peer.delimited = zmq_msg_size(&body) == 0 && zmq_msg_more(&body);
	if (from.peer.delimited)
		zmq_msg_recv(&body, router, ZMQ_DONTWAIT);
	struct error err;
	struct message message;
	int rc = zmq_msg_more(&body)
			 ? fail(&err, -EINVAL, "message: must be one frame")
			 : message_parse(zmq_msg_data(&body), zmq_msg_size(&body), &message, &err);
	while (zmq_msg_more(&body) && zmq_msg_recv(&body, router, ZMQ_DONTWAIT) >= 0)
		continue;
	if (rc < 0) {
		router_refuse(&from, &err);
	} else {
		handle(&from.peer, &message);
		json_decref(message.tree);
	}
	zmq_msg_close(&body);
	return true;
}

bool router_serve(request_handler *handle)
{
	for (unsigned i = 0; i < MESSAGES_PER_TURN && serve_one(handle); i++)
		continue;
	int events = ZMQ_POLLIN;
	zmq_getsockopt(router, ZMQ_EVENTS, &events, &(size_t){ sizeof events });
	return events & ZMQ_POLLIN;
}
