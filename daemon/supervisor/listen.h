/* The two listening sockets, and the lock that keeps a second daemon off them. */
#pragma once

#include "proto/error.h"

struct listeners {
	int lock;   /* -1 if the sockets are systemd's, and so are not ours to remove */
	int zeromq; /* the router takes this over */
	int link;
};

/* Takes the sockets that systemd passed, and sets *path to theirs; or else makes them at *path. */
int listeners_open(const char **path, struct listeners *listeners, struct error *err);
void listeners_close(const char *path, const struct listeners *listeners);
