/* The ZeroMQ socket: JSON in, JSON out, and never a wait. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "daemon/supervisor/message.h"

struct peer {
	uint8_t length;
	bool delimited; /* a REQ socket, which puts an empty frame before each message */
	unsigned char id[UINT8_MAX];
};

/* Where the reply to a request goes. */
struct return_address {
	struct peer peer;
	bool has_id;
	int64_t id;
};

typedef void request_handler(const struct peer *peer, struct message *message);

void router_start(int listener);

/* Gives what is still unsent a moment to leave. */
void router_stop(void);

/* Handles some of the waiting messages, and returns whether there are more. ZeroMQ's descriptor does not
 * tell, so this must be the last use of the socket before each sleep. */
bool router_serve(request_handler *handle);

/* Spends some of the peer's allowance, which grows by a second each second, up to one. */
bool router_afford(const struct peer *peer, uint64_t price_ns);

/* Fails with -EAGAIN while the peer is not reading, and with -EHOSTUNREACH once it has gone. */
int router_send(const struct peer *peer, const char *text);

/* A reply takes over the reference to `message`. Both are kept for a peer that is not reading. */
void router_reply(const struct return_address *to, json_t *message);
void router_refuse(const struct return_address *to, const struct error *why);

/* `member`, if it is not NULL, is one more as text: "key":value. */
void router_reply_with(const struct return_address *to, json_t *message, const char *member);
