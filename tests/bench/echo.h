/* The baseline for empty jobs: a second process that sends each ZeroMQ message straight back, over ipc.
 * As in a plain ZeroMQ service, a DEALER asks and a ROUTER answers. A message has 64 bytes. */
#pragma once

#include "tests/bench/crew.h"

struct echo {
	uint32_t window; /* messages in flight */
	work *answer;    /* optional: what the second process does with the struct echo instead */
	struct crew peer;
	char endpoint[64];
	void *zmq, *socket;
};

/* Call echo_stop() whether or not it succeeds. */
int echo_start(struct echo *echo, gpujob_error *err);
void echo_stop(struct echo *echo);

/* After a ZeroMQ call that failed. */
int echo_failed(const struct echo *echo, gpujob_error *err);

/* Sends numbered messages and checks that each comes back. The context is a struct echo. */
work echo_run;
