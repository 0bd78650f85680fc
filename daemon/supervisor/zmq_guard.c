/* Fortified headers define recv() themselves. */
#undef _FORTIFY_SOURCE

#include "daemon/supervisor/zmq_guard.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

#include "daemon/supervisor/supervisor.h"

#define SEEN_BY_LIBZMQ __attribute__((visibility("default")))

/* ZMTP 3: a greeting, and then frames of flags, a size of one or eight bytes, and a body. */
enum { GREETING_SIZE = 64, FLAG_MORE = 1, FLAG_LONG = 2, FLAG_COMMAND = 4 };
enum { MAX_PARTS = 8, MAX_CONNECTIONS = 1 << 16, SPARE_DESCRIPTORS = 32 };

struct stream {
	uint64_t to_skip, size;
	uint8_t size_bytes_left, parts, greeted;
};

static _Atomic int guarded_listener = -1;
static struct stream streams[MAX_CONNECTIONS]; /* by descriptor */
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
		streams[accepted] = (struct stream){ 0 };
		return accepted;
	}
	if (accepted >= 0)
		close(accepted);
	errno = ECONNABORTED;
	return -1;
}

/* Older versions frame their messages in another way, and libzmq would follow them. */
static bool is_zmtp_3(uint8_t position, unsigned char byte)
{
	return (position != 0 || byte == 0xff) && (position != 9 || byte & 1) &&
	       (position != 10 || byte >= 3);
}

static bool is_acceptable(struct stream *stream, const unsigned char *byte, const unsigned char *end)
{
	while (byte < end) {
		if (stream->greeted < GREETING_SIZE) {
			if (!is_zmtp_3(stream->greeted++, *byte++))
				return false;
		} else if (stream->to_skip) {
			uint64_t skipped = MIN(stream->to_skip, (uint64_t)(end - byte));
			stream->to_skip -= skipped;
			byte += skipped;
		} else if (stream->size_bytes_left) {
			stream->size = stream->size << 8 | *byte++;
			stream->to_skip = --stream->size_bytes_left ? 0 : stream->size;
		} else {
			if (*byte & FLAG_MORE)
				stream->parts++;
			else if (!(*byte & FLAG_COMMAND))
				stream->parts = 0;
			if (stream->parts == MAX_PARTS)
				return false;
			stream->size = 0;
			stream->size_bytes_left = *byte++ & FLAG_LONG ? 8 : 1;
		}
	}
	return true;
}

SEEN_BY_LIBZMQ ssize_t recv(int fd, void *buf, size_t n, int flags)
{
	ssize_t got = recvfrom(fd, buf, n, flags, NULL, NULL);
	if (got <= 0 || !is_zmq_thread || fd >= MAX_CONNECTIONS ||
	    is_acceptable(&streams[fd], buf, (unsigned char *)buf + got))
		return got;
	errno = ECONNRESET;
	return -1;
}
