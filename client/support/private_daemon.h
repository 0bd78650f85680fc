/* A gpujobd of the caller's own, on a socket in a private temporary folder. */
#pragma once

#include "gpujob.h"

#include <sys/types.h>

struct private_daemon {
	pid_t pid; /* 0 when none is running */
	char folder[64];
	char socket[80];
};

struct private_daemon_options {
	const char *program;         /* gpujobd's path; NULL finds it as program_find() does */
	const char *const *args;     /* more arguments for gpujobd, up to a NULL */
	const char *const *launcher; /* a command to run it under, up to a NULL */
	bool show_log;               /* on our stderr; otherwise the log only explains a failed start */
};

/* Returns once the daemon is ready. `options` may be NULL. The daemon does not see the terminal's Ctrl-C,
 * and stops by itself if the calling thread ends first. */
int private_daemon_start(const struct private_daemon_options *options, struct private_daemon *out,
			 gpujob_error *err);

/* Stops the daemon and removes its folder. Returns whether it exited with status 0.
 * Harmless on one that is all zeros or already stopped. */
bool private_daemon_stop(struct private_daemon *daemon);
