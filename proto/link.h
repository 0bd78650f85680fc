/* Packets with descriptors, over a unix SEQPACKET socket. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

enum { LINK_MAX_FDS = 4, LINK_MAX_MESSAGE = 1024 };

struct link_fds {
	unsigned count;
	int fd[LINK_MAX_FDS];
};

/* `path` followed by `suffix`; -ENAMETOOLONG if they do not fit. */
int link_address(struct sockaddr_un *address, const char *path, const char *suffix);

/* `fds` may be NULL, and `flags` are those of sendmsg(). Returns 0 or a negative errno. */
int link_send(int socket, const void *data, size_t size, const struct link_fds *fds, int flags);

/* Returns the packet's size, 0 at end-of-file, or a negative errno with no descriptor received. */
ssize_t link_receive(int socket, void *data, size_t size, struct link_fds *fds, int flags);

void link_fds_close(struct link_fds *fds);
