/* Order, back-pressure and the ways to wait. */
#include "tests/system/harness/harness.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

SystemTest(queues, completions_keep_their_order_tags_and_times_over_many_laps)
{
	enum { DEPTH = 8 };
	daemon_start();
	gpujob_queue *queue = queue_new(client_new("laps"), .depth = DEPTH);
	for (uint64_t lap = 0; lap < 100; lap++) {
		const uint64_t jobs = 1 + lap % DEPTH, first_tag = UINT64_MAX / 99 * lap;
		int64_t start_ms = now_ms();
		for (uint64_t job = 0; job < jobs; job++)
			nop(queue, first_tag + job);
		for (uint64_t job = 0; job < jobs; job++) {
			gpujob_completion done = reap_ok(queue, first_tag + job);
			require(start_ms <= (int64_t)(done.submitted_ns / 1000000));
			require(done.submitted_ns <= done.started_ns && done.started_ns <= done.finished_ns);
			require((int64_t)(done.finished_ns / 1000000) <= now_ms());
		}
	}
	gpujob_completion extra;
	require_eq(ok(gpujob_reap(queue, &extra, 1, 10, &err)), 0);
}

SystemTest(queues, a_full_queue_fails_until_a_job_is_reaped)
{
	daemon_start();
	gpujob_queue *queue = queue_new(client_new("fails"), .depth = 3); /* rounded up to 4 */
	for (int job = 0; job < 4; job++)
		nop(queue, job);
	eventually(status_number("clients.0.jobs") == 4);
	refused(gpujob_nop(queue, 99, &err), -EAGAIN, "full");
	reap_ok(queue, 0);
	nop(queue, 4);
	refused(gpujob_nop(queue, 99, &err), -EAGAIN, "full");
	for (int job = 1; job <= 4; job++)
		reap_ok(queue, job);
}

enum { BLOCKED_JOBS = 200 };
static atomic_int submitted;

static void *submit_blocking(void *queue)
{
	for (int job = 0; job < BLOCKED_JOBS; job++) {
		nop(queue, job);
		submitted++;
	}
	return NULL;
}

SystemTest(queues, a_full_queue_blocks_until_another_thread_reaps)
{
	daemon_start();
	gpujob_queue *queue = queue_new(client_new("blocks"), .depth = 4, .when_full = GPUJOB_FULL_BLOCKS);
	pthread_t thread;
	require(pthread_create(&thread, NULL, submit_blocking, queue) == 0);
	eventually(status_number("clients.0.jobs") == 4 && submitted == 4);
	for (int job = 0; job < BLOCKED_JOBS; job++) {
		require(submitted <= job + 4);
		reap_ok(queue, job);
	}
	require(pthread_join(thread, NULL) == 0);
}

SystemTest(queues, a_full_queue_reaps_for_itself_and_keeps_the_first_failure)
{
	enum { JOBS = 100 };
	daemon_start();
	gpujob *client = client_new("reaps");
	gpujob_queue *queue = queue_new(client, .depth = 4, .when_full = GPUJOB_FULL_REAPS);
	gpujob_memory *in = region_new(client, 64), *totals = region_new(client, 64);
	const gpujob_kernel *accumulate = kernel_named(client, "memory.accumulate");
	fill_pattern(in, 5);
	for (int job = 0; job < JOBS; job++) {
		run(queue, job, accumulate, gpujob_all(in), gpujob_all(totals));
		if (job == 10)
			run(queue, 1000, accumulate, gpujob_all(in), words(totals, 1, 16));
		if (job == 20)
			run(queue, 1001, accumulate, gpujob_all(in));
	}
	refused(gpujob_queue_wait(queue, PATIENCE_MS, &err), -ERANGE, "total");
	const uint32_t *total = gpujob_data(totals);
	require_each(total, 16, pattern(5, i) * JOBS);
	finish(queue); /* The failure was reported once. */
}

SystemTest(queues, waits_time_out_and_lose_nothing)
{
	daemon_start();
	gpujob_queue *queue = queue_new(client_new("impatient"));
	worker_pause();
	nop(queue, 7);
	gpujob_completion done;
	require_eq(ok(gpujob_reap(queue, &done, 1, 0, &err)), 0);
	require_eq(ok(gpujob_reap(queue, &done, 1, 20, &err)), 0);
	refused(gpujob_queue_wait(queue, 20, &err), -ETIMEDOUT, "");
	worker_resume();
	reap_ok(queue, 7);
}

static bool readable(gpujob_queue *queue, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = gpujob_queue_fd(queue), .events = POLLIN }, 1, timeout_ms) == 1;
}

static bool quiet_after_reaping(gpujob_queue *queue)
{
	gpujob_completion done;
	require_eq(ok(gpujob_reap(queue, &done, 1, 0, &err)), 0);
	return !readable(queue, 10);
}

SystemTest(queues, the_descriptor_drives_an_event_loop)
{
	daemon_start();
	gpujob *client = client_new("poller");
	gpujob_queue *queue = queue_new(client), *other = queue_new(client);
	require(!readable(queue, 0));
	for (uint64_t job = 0; job < 300; job++) {
		gpujob_completion done;
		require_eq(ok(gpujob_reap(queue, &done, 1, 0, &err)), 0);
		nop(queue, job);
		if (job % 3 == 0) { /* Other traffic of the connection must not swallow the wake-up. */
			nop(other, job);
			reap_ok(other, job);
		}
		do
			require(readable(queue, PATIENCE_MS));
		while (ok(gpujob_reap(queue, &done, 1, 0, &err)) == 0);
		require_eq(done.tag, job);
	}
	eventually(quiet_after_reaping(queue));
}

SystemTest(queues, freeing_a_queue_waits_for_its_jobs)
{
	enum { JOBS = 50, WORDS = 20000 };
	daemon_start();
	gpujob *client = client_new("leaver");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *in = region_new(client, WORDS * 4), *totals = region_new(client, WORDS * 4);
	const gpujob_kernel *accumulate = kernel_named(client, "memory.accumulate");
	fill_pattern(in, 6);
	for (int job = 0; job < JOBS; job++)
		run(queue, job, accumulate, gpujob_all(in), gpujob_all(totals));
	gpujob_queue_free(queue);
	const uint32_t *total = gpujob_data(totals);
	require_each(total, WORDS, pattern(6, i) * JOBS);
}

SystemTest(queues, the_deepest_queue_holds_its_depth_and_a_deeper_one_is_refused)
{
	enum { DEEPEST = 65536 };
	daemon_start();
	gpujob *client = client_new("deep");
	gpujob_queue_options options = { .depth = DEEPEST + 1, .transport = test_transport() };
	gpujob_queue *queue;
	refused(gpujob_queue_new(client, 0, &options, &queue, &err), -EINVAL, "depth");

	queue = queue_new(client, .depth = DEEPEST);
	for (int job = 0; job < DEEPEST; job++)
		nop(queue, job);
	refused(gpujob_nop(queue, 0, &err), -EAGAIN, "full");
	for (int job = 0; job < DEEPEST; job++)
		reap_ok(queue, job);
}

/* A program of its own, because ThreadSanitizer does not work inside Criterion. */
SystemTest(queues, threads_share_a_queue_and_a_connection)
{
	daemon_start(.args = "--pool 2x1M", .simulator = "--defer 0");
	require_eq(program(built("tests/stress")), 0);
}
