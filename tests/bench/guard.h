/* Runs a program's work beside a private daemon, and removes the daemon however the work ends. */
#pragma once

#include "gpujob.h"

/* Returns the program's exit status. */
typedef int guarded(void *context, const char *socket);

/* Starts gpujobd with `daemon_args` and runs `body` in a child process. Returns the body's exit status, or a
 * negative errno if something else went wrong. On Ctrl-C or the like, it cleans up and dies of it. */
int guard_run(const char *const *daemon_args, guarded *body, void *context, gpujob_error *err);
