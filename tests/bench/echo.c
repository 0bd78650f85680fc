#include "tests/bench/echo.h"

#include <inttypes.h>
#include <unistd.h>
#include <zmq.h>

static int zeromq_failed(const struct echo *echo, gpujob_error *err)
{
	return fail(err, last_error(), "the ZeroMQ echo on %s failed: %s", echo->endpoint,
		    zmq_strerror(errno));
}

/* A DEALER on both sides and eight bytes in one frame: nothing that ZeroMQ does is cheaper. */
static int open_socket(struct echo *echo, int (*attach)(void *, const char *), gpujob_error *err)
{
	int zero = 0;
	echo->zmq = zmq_ctx_new();
	echo->socket = echo->zmq ? zmq_socket(echo->zmq, ZMQ_DEALER) : NULL;
	if (!echo->socket || zmq_setsockopt(echo->socket, ZMQ_LINGER, &zero, sizeof zero) < 0 ||
	    zmq_setsockopt(echo->socket, ZMQ_SNDHWM, &zero, sizeof zero) < 0 ||
	    zmq_setsockopt(echo->socket, ZMQ_RCVHWM, &zero, sizeof zero) < 0 ||
	    attach(echo->socket, echo->endpoint) < 0)
		return zeromq_failed(echo, err);
	return 0;
}

static int peer_open(void *context, unsigned member, gpujob_error *err)
{
	(void)member;
	return open_socket(context, zmq_bind, err);
}

static int peer_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct echo *echo = context;
	for (uint64_t i = 0, number = first; i < count; i++)
		if (zmq_recv(echo->socket, &number, sizeof number, 0) < 0 ||
		    zmq_send(echo->socket, &number, sizeof number, 0) < 0)
			return zeromq_failed(echo, err);
	return 0;
}

int echo_start(struct echo *echo, gpujob_error *err)
{
	/* An abstract name leaves no file behind. */
	snprintf(echo->endpoint, sizeof echo->endpoint, "ipc://@gpujob-bench-%d", (int)getpid());
	echo->peer = (struct crew){ .open = peer_open, .run = peer_run, .context = echo };
	int rc = crew_start(&echo->peer, 1, err);
	if (rc >= 0)
		rc = open_socket(echo, zmq_connect, err);
	if (rc < 0)
		return rc;
	int patience = PATIENCE_MS;
	if (zmq_setsockopt(echo->socket, ZMQ_RCVTIMEO, &patience, sizeof patience) < 0)
		return zeromq_failed(echo, err);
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
	uint64_t sent = first, end = first + count, number;
	for (uint64_t due = first; due < end; due++) {
		for (; sent < end && sent - due < echo->window; sent++)
			if (zmq_send(echo->socket, &sent, sizeof sent, 0) < 0)
				return zeromq_failed(echo, err);
		if (zmq_recv(echo->socket, &number, sizeof number, 0) < 0)
			return zeromq_failed(echo, err);
		if (number != due)
			return fail(err, -EPROTO, "the ZeroMQ echo lost message %" PRIu64, due);
	}
	return 0;
}
