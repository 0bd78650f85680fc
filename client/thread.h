#pragma once

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "client/include/gpujob.h"
#include "proto/error.h"

/* Starts one of the library's threads, which leave signals to the program's. */
static inline int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data,
			       gpujob_error *err)
{
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int cause = pthread_create(thread, NULL, run, data);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (cause)
		return fail(err, -cause, "cannot start a thread: %s", strerror(cause));
	pthread_setname_np(*thread, name);
	return 0;
}
