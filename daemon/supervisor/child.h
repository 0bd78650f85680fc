/* The supervisor's child processes. Each is this very program, even if a newer one has been installed over
 * it. */
#pragma once

#include <sys/wait.h>

#include "daemon/control.h"
#include "daemon/supervisor/supervisor.h"

enum { CHILD_FD = WORKER_CONTROL_FD };

/* Runs `gpujobd FLAG` with `input` as its standard input, unless that is -1, and `fd` as CHILD_FD. Returns
 * the pid, or a negative errno. */
pid_t child_spawn(const char *flag, int input, int fd);

/* Calls `handler` for each of the `changes`, as waitid() names them. At the exit, it releases its source. */
void child_watch(pid_t pid, int changes, sd_event_child_handler_t handler, void *data);

/* Such as "was killed by SIGSEGV". */
struct child_fate {
	char text[40];
} child_fate(const siginfo_t *info);
