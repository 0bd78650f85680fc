#include "client/gpuctl/interrupt.h"

#include "proto/error.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_int caught;

static void note(int number)
{
	atomic_store(&caught, number);
}

void interrupt_catch(void)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	const struct sigaction action = { .sa_handler = note, .sa_flags = SA_RESETHAND };
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		struct sigaction old;
		if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) /* respect nohup */
			sigaction(signals[i], &action, NULL);
	}
	signal(SIGXFSZ, SIG_IGN); /* the write fails instead, with a message */
}

int interrupt_check(gpujob_error *err)
{
	return atomic_load(&caught) ? fail(err, -EINTR, "interrupted; no output was written") : 0;
}

void interrupt_resume(void)
{
	int number = atomic_load(&caught);
	if (number)
		raise(number);
}
