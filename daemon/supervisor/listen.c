#include "daemon/supervisor/listen.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/link.h"
#include "proto/protocol.h"

#define LOCK_SUFFIX ".lock"

static struct sockaddr_un name_of(const char *path, const char *suffix)
{
	struct sockaddr_un address;
	link_address(&address, path, suffix); /* the configuration has checked the length */
	return address;
}

static bool is_at(int fd, const char *path)
{
	struct stat held;
	struct stat named;
	return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino;
}

static int take_lock(const char *path, struct error *err)
{
	struct sockaddr_un folder = name_of(path, "");
	mkdir(dirname(folder.sun_path), 0755);

	const struct sockaddr_un name = name_of(path, LOCK_SUFFIX);
	for (;;) {
		int lock = open(name.sun_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
		if (lock < 0)
			return fail(err, last_error(),
				    "cannot create %s: %m; name another path with --socket", name.sun_path);
		bool locked = flock(lock, LOCK_EX | LOCK_NB) == 0;
		/* A daemon that was stopping may have removed the file that we opened. */
		if (locked && is_at(lock, name.sun_path))
			return lock;
		close(lock);
		if (!locked)
			return fail(
				err, -EADDRINUSE,
				"another gpujobd is already running on %s; stop it, or name another --socket",
				path);
	}
}

/* Someone may have deleted the lock file of a live daemon, or the socket may be another program's. */
static int remove_if_stale(const struct sockaddr_un *address, int type, struct error *err)
{
	struct stat old;
	if (lstat(address->sun_path, &old) < 0)
		return 0;
	if (!S_ISSOCK(old.st_mode))
		return fail(err, -EEXIST, "%s exists and is not a socket; name another --socket",
			    address->sun_path);

	int probe = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool stale = connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
		     errno == ECONNREFUSED;
	close(probe);
	if (!stale)
		return fail(err, -EADDRINUSE,
			    "a program is already running on %s; stop it, or name another --socket",
			    address->sun_path);
	unlink(address->sun_path);
	return 0;
}

static int listen_at(struct sockaddr_un address, int type, struct error *err)
{
	int rc = remove_if_stale(&address, type, err);
	if (rc < 0)
		return rc;

	/* Whoever may write to the socket may use the devices: the daemon's user and group. */
	mode_t mask = umask(0117);
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool bound = fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof address) == 0;
	umask(mask);
	if (!bound || listen(fd, SOMAXCONN) < 0)
		return fail(err, last_error(), "cannot listen on %s: %m", address.sun_path);
	return fd;
}

static int make_listeners(const char *path, struct listeners *listeners, struct error *err)
{
	listeners->lock = take_lock(path, err);
	if (listeners->lock < 0)
		return listeners->lock;
	listeners->link = listen_at(name_of(path, PROTOCOL_LINK_SUFFIX), SOCK_SEQPACKET, err);
	listeners->zeromq =
		listeners->link < 0 ? listeners->link : listen_at(name_of(path, ""), SOCK_STREAM, err);
	if (listeners->zeromq >= 0)
		return 0;
	if (listeners->link >= 0)
		unlink(name_of(path, PROTOCOL_LINK_SUFFIX).sun_path);
	unlink(name_of(path, LOCK_SUFFIX).sun_path);
	return listeners->zeromq;
}

int listeners_open(const char **path, struct listeners *listeners, struct error *err)
{
	/* The environment stays, as other threads are reading it. Its LISTEN_PID keeps children off the
	 * sockets. */
	int passed = sd_listen_fds(false);
	if (passed < 0)
		return fail(err, passed, "cannot take the sockets that LISTEN_FDS names: %s",
			    strerror(-passed));
	if (passed == 0)
		return make_listeners(*path, listeners, err);

	*listeners = (struct listeners){ -1, -1, -1 };
	for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + passed; fd++) {
		fcntl(fd, F_SETFL, O_NONBLOCK);
		if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) > 0)
			listeners->zeromq = fd;
		else if (sd_is_socket_unix(fd, SOCK_SEQPACKET, true, NULL, 0) > 0)
			listeners->link = fd;
	}
	static struct sockaddr_un address;
	getsockname(listeners->zeromq, (struct sockaddr *)&address, &(socklen_t){ sizeof address - 1 });
	const struct sockaddr_un link = name_of(address.sun_path, PROTOCOL_LINK_SUFFIX);
	if (passed != 2 || !*address.sun_path ||
	    sd_is_socket_unix(listeners->link, SOCK_SEQPACKET, true, link.sun_path, 0) <= 0)
		return fail(err, -EINVAL,
			    "the socket unit must have ListenStream=PATH and "
			    "ListenSequentialPacket=PATH" PROTOCOL_LINK_SUFFIX ", and no more");
	*path = address.sun_path;
	return 0;
}

void listeners_close(const char *path, const struct listeners *listeners)
{
	close(listeners->link);
	if (listeners->lock < 0)
		return;
	unlink(path);
	unlink(name_of(path, PROTOCOL_LINK_SUFFIX).sun_path);
	unlink(name_of(path, LOCK_SUFFIX).sun_path);
	close(listeners->lock);
}
