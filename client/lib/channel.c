#include "client/lib/channel.h"

#include <grp.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#include "client/lib/waiter.h"
#include "proto/fields.h"
#include "proto/link.h"
#include "proto/protocol.h"

static int not_permitted(const char *path, gpujob_error *err)
{
	struct stat file;
	if (stat(path, &file) < 0)
		return fail(err, -EACCES,
			    "no permission to use %s: a folder on the way to it is closed to you", path);

	char members[1 << 16], number[16];
	struct group entry, *group = NULL;
	getgrgid_r(file.st_gid, &entry, members, sizeof members, &group);
	snprintf(number, sizeof number, "%u", file.st_gid);
	const char *name = group ? group->gr_name : number;
	if (!(file.st_mode & S_IWGRP) || group_member(file.st_gid))
		return fail(err, -EACCES, "no permission to use %s, which has mode %04o and the group %s",
			    path, file.st_mode & 07777, name);
	return fail(err, -EACCES,
		    "no permission to use %s: join the group %s (usermod -aG %s USER), then log in again",
		    path, name, name);
}

int unix_connect(const char *path, const char *suffix, int type, gpujob_error *err)
{
	struct sockaddr_un address;
	if (strlen(path) > PROTOCOL_MAX_PATH || link_address(&address, path, suffix) < 0)
		return fail(err, -ENAMETOOLONG, "a socket's path can have %d bytes at most: %s",
			    PROTOCOL_MAX_PATH, path);
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
		return fd;

	int code = last_error();
	if (fd >= 0)
		close(fd);
	if (code == -ENOENT && strstr(path, "://"))
		return fail(err, code, "%s is not a path: name the daemon's socket file, without ipc://",
			    path);
	if (code == -ENOENT || code == -ECONNREFUSED)
		return fail(err, code,
			    "no daemon is running on %s: start gpujobd, or name its socket with --socket "
			    "or " PROTOCOL_SOCKET_VARIABLE,
			    path);
	if (code == -EACCES)
		return not_permitted(path, err);
	return fail(err, code, "cannot connect to %s: %s", path, strerror(-code));
}

static int open_failure(gpujob_error *err)
{
	return fail(err, last_error(), "cannot open a ZeroMQ socket: %s", zmq_strerror(errno));
}

/* Returns 0 when it is worth looking again. `timeout_ms` is for the message. */
static int await_input(zmq_pollitem_t *items, int count, uint64_t deadline, int timeout_ms, gpujob_error *err)
{
	if (timeout_until(deadline) == 0)
		return fail(err, -ETIMEDOUT, "the daemon did not answer within %d ms", timeout_ms);
	if (zmq_poll(items, count, timeout_until(deadline)) < 0 && errno != EINTR)
		return fail(err, last_error(), "cannot wait for the daemon: %s", zmq_strerror(errno));
	return 0;
}

/* A socket that hears how the channel's one attempt to connect ends, or NULL. */
static void *watch_attempt(void *context, void *channel)
{
	static _Atomic unsigned serial;
	char endpoint[32];
	snprintf(endpoint, sizeof endpoint, "inproc://attempt-%u", serial++);
	const int ends = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_CONNECT_RETRIED;
	if (TEMP_FAILURE_RETRY(zmq_socket_monitor(channel, endpoint, ends)) < 0)
		return NULL;
	void *watcher = zmq_socket(context, ZMQ_PAIR);
	if (watcher && TEMP_FAILURE_RETRY(zmq_connect(watcher, endpoint)) < 0) {
		zmq_close(watcher);
		return NULL;
	}
	return watcher;
}

static int await_attempt(void *watcher, int timeout_ms, gpujob_error *err)
{
	zmq_pollitem_t item = { .socket = watcher, .events = ZMQ_POLLIN };
	uint64_t deadline = deadline_after(timeout_ms);
	uint16_t event = 0;
	int rc = 0;
	while (rc == 0 && zmq_recv(watcher, &event, sizeof event, ZMQ_DONTWAIT) < 0)
		rc = await_input(&item, 1, deadline, timeout_ms, err);
	if (rc < 0 || event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
		return rc;
	return fail(err, -ECONNRESET,
		    "the daemon did not take the connection: it has gone, or has too many for its "
		    "RLIMIT_NOFILE; try again");
}

static int connect_once(void *context, void *channel, const char *path, int timeout_ms, gpujob_error *err)
{
	/* ZeroMQ never says why a connection fails. */
	int probe = unix_connect(path, "", SOCK_STREAM, err);
	if (probe < 0)
		return probe;
	close(probe);

	/* It takes a leading @ for the abstract namespace, where the daemon is not. */
	char endpoint[sizeof "ipc://./" + PROTOCOL_MAX_PATH];
	snprintf(endpoint, sizeof endpoint, "ipc://%s%s", path[0] == '@' ? "./" : "", path);
	/* Reconnecting would start a stopped service again, and -1 would drop the daemon's last messages. */
	const int none = 0, never_ms = INT_MAX / 2;
	void *watcher = watch_attempt(context, channel);
	bool failed = !watcher || zmq_setsockopt(channel, ZMQ_LINGER, &none, sizeof none) < 0 ||
		      zmq_setsockopt(channel, ZMQ_SNDHWM, &none, sizeof none) < 0 ||
		      zmq_setsockopt(channel, ZMQ_RECONNECT_IVL, &never_ms, sizeof never_ms) < 0 ||
		      TEMP_FAILURE_RETRY(zmq_connect(channel, endpoint)) < 0;
	int rc = failed ? open_failure(err) : await_attempt(watcher, timeout_ms, err);
	zmq_socket_monitor(channel, NULL, 0); /* first, as an event that nobody takes blocks ZeroMQ */
	if (watcher)
		zmq_close(watcher);
	return rc;
}

int channel_open(void *context, const char *path, int timeout_ms, void **out, gpujob_error *err)
{
	void *channel = context ? zmq_socket(context, ZMQ_DEALER) : NULL;
	if (!channel)
		return open_failure(err);
	int rc = connect_once(context, channel, path, timeout_ms, err);
	if (rc < 0)
		zmq_close(channel);
	else
		*out = channel;
	return rc;
}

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

int channel_await_text(void *channel, int link, int timeout_ms, char **text, gpujob_error *err)
{
	/* With no events asked for, the link reports only a hang-up. */
	zmq_pollitem_t items[] = { { .socket = channel, .events = ZMQ_POLLIN }, { .fd = link } };
	uint64_t deadline = deadline_after(timeout_ms);
	while (!(*text = receive_text(channel))) {
		if (items[1].revents)
			return fail(err, -ECONNRESET, DAEMON_GONE);
		int rc = await_input(items, link < 0 ? 1 : 2, deadline, timeout_ms, err);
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
