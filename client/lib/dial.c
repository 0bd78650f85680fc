#include "client/lib/dial.h"

#include <grp.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/channel.h"
#include "client/lib/waiter.h"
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
		rc = channel_poll(&item, 1, deadline, timeout_ms, err);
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
