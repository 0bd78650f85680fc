/* Fortified headers define recv() themselves. */
#undef _FORTIFY_SOURCE

#include "daemon/supervisor/zmq_guard.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

#include "daemon/supervisor/supervisor.h"
#include "daemon/supervisor/zmtp.h"
#include "proto/minmax.h"

#define SEEN_BY_LIBZMQ __attribute__((visibility("default")))

enum { MAX_CONNECTIONS = 1 << 16, SPARE_DESCRIPTORS = 32 };

static _Atomic int guarded_listener = -1;
static struct zmtp_stream streams[MAX_CONNECTIONS]; /* by descriptor */
static thread_local bool is_zmq_thread;

void zmq_guard_start(int listener)
{
	guarded_listener = listener;
}

SEEN_BY_LIBZMQ int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *restrict addr_len, int flags)
{
	int accepted = (int)syscall(SYS_accept4, fd, addr, addr_len, flags);
	if (fd != guarded_listener)
		return accepted;
	is_zmq_thread = true;
	/* Descriptors are handed out from the lowest, so this one tells how many are open. */
	long most = MIN((long)supervisor.descriptor_limit - supervisor.descriptor_budget - SPARE_DESCRIPTORS,
			MAX_CONNECTIONS);
	if (accepted >= 0 && accepted < most) {
		streams[accepted] = (struct zmtp_stream){ 0 };
		return accepted;
	}
	if (accepted >= 0)
		close(accepted);
	errno = ECONNABORTED;
	return -1;
}

SEEN_BY_LIBZMQ ssize_t recv(int fd, void *buf, size_t n, int flags)
{
	ssize_t got = recvfrom(fd, buf, n, flags, NULL, NULL);
	if (got <= 0 || !is_zmq_thread || fd >= MAX_CONNECTIONS ||
	    zmtp_accepts(&streams[fd], buf, (size_t)got))
		return got;
	errno = ECONNRESET;
	return -1;
}
