/* What happens when the daemon idles, stops or dies, and when a worker dies. */
#include "tests/system/harness/harness.h"

#include <poll.h>
#include <pthread.h>

/* The window is longer than a second, so that a timer for the rates in the status would show. */
static bool daemon_sleeps(void)
{
	struct usage before = daemon_usage();
	sleep_ms(1200);
	struct usage after = daemon_usage();
	require_that(before.wakeups > 0, "this kernel does not count context switches");
	return after.wakeups == before.wakeups && after.ticks == before.ticks;
}

SystemTest(lifetime, an_idle_daemon_does_not_wake)
{
	skip_unless(!on_cuda() || on_simulator(), "a real driver has threads that wake by themselves");
	daemon_start(.args = "--pool 1x1M");
	gpujob *client = client_new("idle");
	gpujob_queue *queue = queue_new(client);
	require_service(client);
	nop(queue, 0);
	reap_ok(queue, 0);

	eventually(daemon_sleeps());
	nop(queue, 1);
	reap_ok(queue, 1);
}

static void require_jobs_finished_after(int signal)
{
	enum { JOBS = 100, WORDS = 5000 };
	daemon_start(.args = "--pool 2x1M");
	gpujob *client = client_new("busy");
	gpujob_memory *in = region_new(client, WORDS * 4), *totals = region_new(client, WORDS * 4);
	const gpujob_kernel *accumulate = kernel_named(client, "memory.accumulate");
	gpujob_queue *queue = queue_new(client);
	fill_pattern(in, 1);

	worker_pause();
	for (int job = 0; job < JOBS; job++)
		run(queue, job, accumulate, gpujob_all(in), gpujob_all(totals));
	eventually(status_number("clients.0.queue_depth") == JOBS);
	/* Shared memory without a name goes with the last process that has it. */
	require(daemon_usage().shared_bytes > 0);
	require_eq(daemon_usage().named_shared, 0);

	require(kill(daemon_pid(), signal) == 0);
	eventually(!status_number("healthy"));
	gpujob_memory *late;
	refused(gpujob_region_new(client, 4096, &late, &err), -ESHUTDOWN, "stopping");
	worker_resume();
	daemon_wait();

	for (int job = 0; job < JOBS; job++)
		reap_ok(queue, job);
	const uint32_t *total = gpujob_data(totals);
	require_each(total, WORDS, pattern(1, i) * JOBS);
	gpujob_completion done;
	refused(gpujob_reap(queue, &done, 1, PATIENCE_MS, &err), -ESHUTDOWN, "");
}

SystemTest(lifetime, sigterm_finishes_the_jobs_in_flight)
{
	require_jobs_finished_after(SIGTERM);
}

SystemTest(lifetime, sigint_finishes_the_jobs_in_flight)
{
	require_jobs_finished_after(SIGINT);
}

/* A thread in each of the calls that can wait for a job. */
enum { IN_REAP, IN_WAIT, IN_FULL_BLOCKS, IN_FULL_REAPS, WAITERS };

static struct waiter {
	pthread_t thread;
	gpujob_queue *queue;
	int result;
	gpujob_error error;
} waiters[WAITERS];

static void *wait_in_call(void *argument)
{
	struct waiter *waiter = argument;
	gpujob_completion done;
	if (waiter == &waiters[IN_REAP])
		waiter->result = gpujob_reap(waiter->queue, &done, 1, GPUJOB_FOREVER, &waiter->error);
	else if (waiter == &waiters[IN_WAIT])
		waiter->result = gpujob_queue_wait(waiter->queue, GPUJOB_FOREVER, &waiter->error);
	else
		waiter->result = gpujob_nop(waiter->queue, 1, &waiter->error);
	return NULL;
}

static void start_waiters(gpujob *client)
{
	for (int i = 0; i < WAITERS; i++)
		waiters[i].queue =
			queue_new(client, .depth = 1,
				  .when_full = i == IN_FULL_REAPS ? GPUJOB_FULL_REAPS : GPUJOB_FULL_BLOCKS);
	worker_pause();
	for (int i = 0; i < WAITERS; i++) {
		nop(waiters[i].queue, 0);
		require(pthread_create(&waiters[i].thread, NULL, wait_in_call, &waiters[i]) == 0);
	}
	sleep_ms(50); /* The test holds either way, but asleep is the harder case. */
}

static void require_waiters_told(const char *cause)
{
	for (int i = 0; i < WAITERS; i++) {
		eventually(pthread_tryjoin_np(waiters[i].thread, NULL) == 0);
		require_that(waiters[i].result < 0, "waiter %d returned %d", i, waiters[i].result);
		require_error(&waiters[i].error, waiters[i].result, cause);
		gpujob_queue_free(waiters[i].queue);
	}
}

SystemTest(lifetime, waiting_calls_fail_when_the_daemon_dies)
{
	daemon_start();
	gpujob *client = client_new("orphan");
	gpujob_queue *polled = queue_new(client);
	gpujob_memory *region = region_new(client, 4096);
	const uint32_t *data = fill_pattern(region, 2);
	struct pollfd event = { .fd = gpujob_queue_fd(polled), .events = POLLIN };
	gpujob_completion done;
	require_eq(ok(gpujob_reap(polled, &done, 1, 0, &err)), 0);
	start_waiters(client);

	daemon_kill();
	require_waiters_told("daemon");
	require_eq(poll(&event, 1, PATIENCE_MS), 1);
	require(gpujob_reap(polled, &done, 1, 0, NULL) < 0);
	require_each(data, 1024, pattern(2, i));

	daemon_start();
	/* Either the closed link or the new daemon is the first to tell. */
	gpujob_error error;
	int code = gpujob_region_new(client, 4096, &region, &error);
	require(code == -ECONNRESET || code == -ESTALE);
	require_error(&error, code, "daemon");
	require_service(client_new("again"));
}

SystemTest(lifetime, waiting_calls_ride_out_the_death_of_the_worker)
{
	daemon_start();
	gpujob *client = client_new("survivor");
	gpujob_memory *region = region_new(client, 8192);
	const uint32_t *data = fill_pattern(region, 3);
	start_waiters(client);

	require(kill(worker_pid(), SIGKILL) == 0);
	gpujob_completion done;
	require_eq(ok(gpujob_reap(waiters[IN_FULL_BLOCKS].queue, &done, 1, PATIENCE_MS, &err)), 1);
	for (int i = 0; i < WAITERS; i++) {
		eventually(pthread_tryjoin_np(waiters[i].thread, NULL) == 0);
		require_eq(waiters[i].result, i == IN_REAP);
	}
	eventually(status_number("devices.0.restarts") == 1 && status_number("healthy"));
	require_each(data, 2048, pattern(3, i));
	require_service(client);
}
