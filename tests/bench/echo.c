#include "tests/bench/echo.h"

#include <inttypes.h>
#include <unistd.h>
#include <zmq.h>

struct body {
	uint64_t number;
	char rest[56];
};

int echo_failed(const struct echo *echo, gpujob_error *err)
{
	return fail(err, last_error(), "the ZeroMQ echo on %s failed: %s", echo->endpoint,
		    zmq_strerror(errno));
}

static int open_socket(struct echo *echo, int type, int (*attach)(void *, const char *), gpujob_error *err)
{
	int zero = 0;
	echo->zmq = zmq_ctx_new();
	echo->socket = echo->zmq ? zmq_socket(echo->zmq, type) : NULL;
	if (!echo->socket || zmq_setsockopt(echo->socket, ZMQ_LINGER, &zero, sizeof zero) < 0 ||
	    zmq_setsockopt(echo->socket, ZMQ_SNDHWM, &zero, sizeof zero) < 0 ||
	    zmq_setsockopt(echo->socket, ZMQ_RCVHWM, &zero, sizeof zero) < 0 ||
	    attach(echo->socket, echo->endpoint) < 0)
		return echo_failed(echo, err);
	return 0;
}

static int peer_open(void *context, unsigned member, gpujob_error *err)
{
	(void)member;
	return open_socket(context, ZMQ_ROUTER, zmq_bind, err);
}

static int peer_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct echo *echo = context;
	for (uint64_t number = first; number - first < count; number++) {
		char sender[256];
		struct body body;
		int length = zmq_recv(echo->socket, sender, sizeof sender, 0);
		if (length < 0 || zmq_recv(echo->socket, &body, sizeof body, 0) < 0 ||
		    zmq_send(echo->socket, sender, (size_t)length, ZMQ_SNDMORE) < 0 ||
		    zmq_send(echo->socket, &body, sizeof body, 0) < 0)
			return echo_failed(echo, err);
	}
	return 0;
}

int echo_start(struct echo *echo, gpujob_error *err)
{
	/* An abstract name leaves no file behind. */
	snprintf(echo->endpoint, sizeof echo->endpoint, "ipc://@gpujob-bench-%d", (int)getpid());
	echo->peer = (struct crew){ .open = peer_open,
				    .run = echo->answer ? echo->answer : peer_run,
				    .context = echo };
	int rc = crew_start(&echo->peer, 1, err);
	if (rc >= 0)
		rc = open_socket(echo, ZMQ_DEALER, zmq_connect, err);
	if (rc < 0)
		return rc;
	int patience = PATIENCE_MS;
	if (zmq_setsockopt(echo->socket, ZMQ_RCVTIMEO, &patience, sizeof patience) < 0)
		return echo_failed(echo, err);
	return crew_order(&echo->peer, 0, UINT64_MAX, err);
}

void echo_stop(struct echo *echo)
{
	crew_stop(&echo->peer);
	if (echo->socket)
		zmq_close(echo->socket);
	if (echo->zmq)
		zmq_ctx_term(echo->zmq);
}

int echo_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct echo *echo = context;
	uint64_t sent = first, end = first + count;
	struct body reply;
	for (uint64_t due = first; due < end; due++) {
		for (; sent < end && sent - due < echo->window; sent++)
			if (zmq_send(echo->socket, &(struct body){ .number = sent }, sizeof(struct body), 0) <
			    0)
				return echo_failed(echo, err);
		if (zmq_recv(echo->socket, &reply, sizeof reply, 0) < 0)
			return echo_failed(echo, err);
		if (reply.number != due)
			return fail(err, -EPROTO, "the ZeroMQ echo lost message %" PRIu64, due);
	}
	return 0;
}
