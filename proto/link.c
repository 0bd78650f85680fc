#include "proto/link.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/error.h"

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(LINK_MAX_FDS * sizeof(int))];
};

int link_address(struct sockaddr_un *address, const char *path, const char *suffix)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	int length = snprintf(address->sun_path, sizeof address->sun_path, "%s%s", path, suffix);
	return (size_t)length < sizeof address->sun_path ? 0 : -ENAMETOOLONG;
}

int link_send(int socket, const void *data, size_t size, const struct link_fds *fds, int flags)
{
	struct iovec body = { (void *)data, size };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };
	union rights rights = { .bytes = { 0 } };
	if (fds && fds->count) {
		size_t bytes = fds->count * sizeof(int);
		rights.header.cmsg_len = CMSG_LEN(bytes);
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&rights.header), fds->fd, bytes);
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(bytes);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL)) < 0 ? last_error() : 0;
}

ssize_t link_receive(int socket, void *data, size_t size, struct link_fds *fds, int flags)
{
	struct iovec body = { data, size };
	union rights rights;
	struct msghdr message = {
		.msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights
	};
	fds->count = 0;
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
	if (got < 0)
		return last_error();

	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		fds->count = (unsigned)((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
		memcpy(fds->fd, CMSG_DATA(header), fds->count * sizeof(int));
	}
	if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
		got = message.msg_flags & MSG_TRUNC ? -EMSGSIZE : -EMFILE;
	if (got <= 0)
		link_fds_close(fds);
	return got;
}

void link_fds_close(struct link_fds *fds)
{
	while (fds->count)
		close(fds->fd[--fds->count]);
}
