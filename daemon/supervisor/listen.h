/* The two listening sockets, and the lock that keeps a second daemon off them. */
#pragma once

#include "proto/error.h"

struct listeners {
	int lock;
	int zeromq; /* the router takes this over */
	int link;
};

int listeners_open(const char *path, struct listeners *listeners, struct error *err);
void listeners_close(const char *path, const struct listeners *listeners);
