/* JSON messages over a ZeroMQ socket, and plain connections to the daemon's unix sockets. */
#pragma once

#include <jansson.h>

#include "client/include/gpujob.h"
#include "proto/fields.h"

/* Copies an error between the public type and ours, and gives its code. */
#define pass_on(err, cause) fail(err, (cause).code, "%s", (cause).message)

#define DAEMON_GONE "the daemon has gone or has dropped this client; see `gpuctl status`, and connect again"

/* Connects to `path` plus `suffix`, and says what to do if nobody is there. Returns the descriptor. */
int unix_connect(const char *path, const char *suffix, int type, gpujob_error *err);

/* A DEALER that the daemon has accepted, and whose sends never block. `context` may be the NULL of a failed
 * zmq_ctx_new(). */
int channel_open(void *context, const char *path, int timeout_ms, void **out, gpujob_error *err);

/* These take over `message` and `text`, which are NULL if there was no memory for them. */
int channel_send_text(void *channel, char *text, gpujob_error *err);
int channel_send(void *channel, json_t *message, gpujob_error *err);

/* Waits for the next message, but not past the end of `link`, which may be -1. The caller frees it. */
int channel_await_text(void *channel, int link, int timeout_ms, char **text, gpujob_error *err);
int channel_await(void *channel, int link, int timeout_ms, json_t **message, gpujob_error *err);

/* 0, or the error in a reply. */
int reply_error(const json_t *reply, gpujob_error *err);

/* As text that the caller frees. */
int reply_text(const json_t *reply, char **text, gpujob_error *err);

/* "" if there is none. */
static inline const char *reply_string(const json_t *reply, const char *key)
{
	const char *string = json_string_value(json_object_get(reply, key));
	return string ? string : "";
}
