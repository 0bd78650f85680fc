#include "client/lib/channel.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/lib/waiter.h"
#include "proto/fields.h"
#include "proto/protocol.h"

int channel_send_text(void *channel, char *text, gpujob_error *err)
{
	int rc = 0;
	if (!text)
		rc = fail(err, -ENOMEM, "no memory for a request");
	else if (strlen(text) > PROTOCOL_MAX_MESSAGE) /* the daemon might hang up in silence */
		rc = fail(err, -EMSGSIZE, "the request has %zu bytes and the limit is %d", strlen(text),
			  PROTOCOL_MAX_MESSAGE);
	else if (TEMP_FAILURE_RETRY(zmq_send(channel, text, strlen(text), ZMQ_DONTWAIT)) < 0)
		rc = fail(err, -ECONNRESET, DAEMON_GONE);
	free(text);
	return rc;
}

int channel_send(void *channel, json_t *message, gpujob_error *err)
{
	char *text = json_dumps(message, JSON_COMPACT);
	json_decref(message);
	return channel_send_text(channel, text, err);
}

static char *receive_text(void *channel)
{
	zmq_msg_t frame;
	zmq_msg_init(&frame);
	char *text = TEMP_FAILURE_RETRY(zmq_msg_recv(&frame, channel, ZMQ_DONTWAIT)) < 0
			     ? NULL
			     : strndup(zmq_msg_data(&frame), zmq_msg_size(&frame));
	zmq_msg_close(&frame);
	return text;
}

int channel_poll(zmq_pollitem_t *items, int count, uint64_t deadline, int timeout_ms, gpujob_error *err)
{
	if (timeout_until(deadline) == 0)
		return fail(err, -ETIMEDOUT, "the daemon did not answer within %d ms", timeout_ms);
	if (zmq_poll(items, count, timeout_until(deadline)) < 0 && errno != EINTR)
		return fail(err, last_error(), "cannot wait for the daemon: %s", zmq_strerror(errno));
	return 0;
}

int channel_await_text(void *channel, int link, int timeout_ms, char **text, gpujob_error *err)
{
	/* With no events asked for, the link reports only a hang-up. */
	zmq_pollitem_t items[] = { { .socket = channel, .events = ZMQ_POLLIN }, { .fd = link } };
	uint64_t deadline = deadline_after(timeout_ms);
	while (!(*text = receive_text(channel))) {
		if (items[1].revents)
			return fail(err, -ECONNRESET, DAEMON_GONE);
		int rc = channel_poll(items, link < 0 ? 1 : 2, deadline, timeout_ms, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int channel_await(void *channel, int link, int timeout_ms, json_t **message, gpujob_error *err)
{
	char *text;
	int rc = channel_await_text(channel, link, timeout_ms, &text, err);
	if (rc < 0)
		return rc;
	*message = json_loads(text, 0, NULL);
	free(text);
	return *message ? 0 : fail(err, -EPROTO, "the daemon's message is not JSON");
}

int reply_error(const json_t *reply, gpujob_error *err)
{
	const json_t *json = json_object_get(reply, "error");
	if (!json)
		return 0;
	struct error cause;
	error_from_json(json, &cause);
	return pass_on(err, cause);
}

int reply_text(const json_t *reply, char **text, gpujob_error *err)
{
	char *dumped = json_dumps(reply, JSON_COMPACT);
	if (!dumped)
		return fail(err, -ENOMEM, "no memory for the reply");
	*text = dumped;
	return 0;
}
