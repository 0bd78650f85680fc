/* The connection of a command that processes files. */
#pragma once

#include "client/support/private_daemon.h"

struct session {
	gpujob *client;
	struct private_daemon daemon;
};

/* Connects to the daemon that was named, or else the system's. If there is neither, starts a private one
 * and says so. Call session_close() whatever the result. */
int session_open(struct session *session, const char *socket, const char *name, gpujob_error *err);

void session_close(struct session *session); /* all zeros is fine */
