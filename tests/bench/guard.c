#include "tests/bench/guard.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/support/private_daemon.h"
#include "proto/error.h"

/* Waits for the child, and passes on to it every watched signal but SIGCHLD. Returns its wait status. */
static int watch(pid_t child, const sigset_t *watched)
{
	int status = 0;
	while (waitpid(child, &status, WNOHANG) == 0) {
		int signal_number = sigwaitinfo(watched, NULL);
		if (signal_number > 0 && signal_number != SIGCHLD)
			kill(child, signal_number);
	}
	return status;
}

int guard_run(const char *const *daemon_args, guarded *body, void *context, gpujob_error *err)
{
	sigset_t watched, before;
	sigemptyset(&watched);
	for (const int *number = (const int[]){ SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, 0 }; *number;
	     number++)
		sigaddset(&watched, *number);
	sigprocmask(SIG_BLOCK, &watched, &before);

	struct private_daemon daemon;
	int rc = private_daemon_start(&(struct private_daemon_options){ .args = daemon_args }, &daemon, err);
	if (rc < 0)
		return rc;
	fflush(stdout);
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sigprocmask(SIG_SETMASK, &before, NULL);
		exit(body(context, daemon.socket));
	}
	if (child < 0)
		rc = fail(err, last_error(), "cannot start a process: %s", strerror(errno));
	int status = child < 0 ? 0 : watch(child, &watched);
	bool clean = private_daemon_stop(&daemon);
	sigprocmask(SIG_SETMASK, &before, NULL);

	if (WIFSIGNALED(status)) {
		if (sigismember(&watched, WTERMSIG(status)))
			raise(WTERMSIG(status));
		return fail(err, -ECHILD, "ended by a signal: %s", strsignal(WTERMSIG(status)));
	}
	if (rc >= 0 && !clean)
		rc = fail(err, -EIO, "the private daemon did not exit cleanly");
	return rc < 0 ? rc : WEXITSTATUS(status);
}
