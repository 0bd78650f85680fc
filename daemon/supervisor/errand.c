#include "daemon/supervisor/errand.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/log.h"

static void *run_errands(void *subject)
{
	const struct errand *errand = subject;
	alignas(max_align_t) char data[ERRAND_MAX_SIZE];
	while (TEMP_FAILURE_RETRY(read(errand->pipe[0], data, sizeof data)) > 0)
		errand->run(data);
	return NULL;
}

void errand_start(struct errand *errand)
{
	pthread_t thread;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, errand->pipe) < 0 ||
	    pthread_create(&thread, NULL, run_errands, errand) != 0)
		log_fatal("cannot start a thread");
	pthread_setname_np(thread, errand->name);
	pthread_detach(thread);
}

bool errand_send(struct errand *errand, const void *data, size_t size)
{
	return send(errand->pipe[1], data, size, MSG_DONTWAIT) > 0;
}
