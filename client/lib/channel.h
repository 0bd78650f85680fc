/* JSON messages over a ZeroMQ socket. */
#pragma once

#include <jansson.h>
#include <zmq.h>

#include "client/include/gpujob.h"
#include "proto/fields.h"

/* Copies an error between the public type and ours, and gives its code. */
#define pass_on(err, cause) fail(err, (cause).code, "%s", (cause).message)

#define DAEMON_GONE "the daemon has gone or has dropped this client; see `gpuctl status`, and connect again"

/* These take over `message` and `text`, which are NULL if there was no memory for them. */
int channel_send_text(void *channel, char *text, gpujob_error *err);
int channel_send(void *channel, json_t *message, gpujob_error *err);

/* Returns 0 when it is worth looking again. `timeout_ms` is for the message. */
int channel_poll(zmq_pollitem_t *items, int count, uint64_t deadline, int timeout_ms, gpujob_error *err);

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
