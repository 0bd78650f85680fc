/* Connects to the daemon's sockets. */
#pragma once

#include "client/include/gpujob.h"

/* Connects to `path` plus `suffix`, and says what to do if nobody is there. Returns the descriptor. */
int unix_connect(const char *path, const char *suffix, int type, gpujob_error *err);

/* A DEALER that the daemon has accepted, and whose sends never block. `context` may be the NULL of a failed
 * zmq_ctx_new(). */
int channel_open(void *context, const char *path, int timeout_ms, void **out, gpujob_error *err);
