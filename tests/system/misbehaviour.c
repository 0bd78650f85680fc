/* Buggy clients harm only themselves. */
#include "tests/system/harness/innocents.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "client/lib/queue.h"

enum { WORDS = 1000 };

static void start_with_innocents(void)
{
	daemon_start(.simulator = "--defer=0");
	innocents_start();
}

static void require_no_harm(void)
{
	innocents_await_progress();
	innocents_finish();
	require_eq(status_number("devices.0.restarts"), 0);
}

static void scribble(void *memory, size_t size, unsigned *seed)
{
	for (size_t i = 0; i < size; i++)
		((volatile unsigned char *)memory)[i] = (unsigned char)rand_r(seed);
}

/* Odd seeds spare the counters, so that the worker takes the garbage for jobs. */
static void overwrite_ring(int number)
{
	unsigned seed = (unsigned)number;
	gpujob *client = client_new("scribbler");
	gpujob_queue *queue = queue_with(client, (gpujob_queue_options){ .depth = 64 });
	struct ring *ring = queue->ring;
	scribble(ring->slots, 64 * sizeof *ring->slots, &seed);
	for (unsigned i = 0; i < 64; i++)
		ring->slots[i].job.op %= JOB_GATE;
	ring->submitted = 64;
	if (number % 2 == 0)
		scribble(ring, ring_size(64), &seed);
	bell_ring(queue->waiter.bell);
	if (number % 2)
		eventually(ring->completed == 64);
	else
		eventually(!bell_drain(queue->waiter.bell));
}

SystemTest(misbehaviour, garbage_over_a_ring)
{
	start_with_innocents();
	for (int seed = 0; seed < 10; seed++)
		require_eq(child_wait(child_start(overwrite_ring, seed)), 0);
	require_no_harm();
}

SystemTest(misbehaviour, a_ring_whose_count_goes_back_is_closed_and_says_why)
{
	daemon_start();
	gpujob_queue *queue = queue_with(client_new("scribbler"), (gpujob_queue_options){ 0 });
	nop(queue, 0);
	reap_ok(queue, 0);
	queue->ring->submitted = 0;
	bell_ring(queue->waiter.bell);
	gpujob_completion done;
	refused(gpujob_reap(queue, &done, 1, PATIENCE_MS, &err), -EPROTO, "overwritten");
}

SystemTest(misbehaviour, a_job_that_is_changed_after_it_was_submitted)
{
	start_with_innocents();
	gpujob *client = client_new("fidget");
	gpujob_queue *queue = queue_with(client, (gpujob_queue_options){ .depth = 1 });
	gpujob_memory *region = region_new(client, WORDS * 8);
	volatile struct job_box *box = &queue->ring->slots[0].job.box;
	for (uint64_t job = 0; job < 100; job++) {
		copy(queue, job, words(region, 0, WORDS), words(region, WORDS, WORDS));
		for (uint64_t flip = 0; !gpujob_queue_is_empty(queue); flip++) {
			box->to.offset = flip % 2 << 40;
			box->shape[0] = flip % 3 ? WORDS * 4 : 1 << 30;
			if (flip % 1024 == 1023)
				sched_yield();
		}
		int code = reap(queue, job).error.code;
		require(code == 0 || code == -ERANGE);
	}
	require_no_harm();
}

SystemTest(misbehaviour, a_segment_that_is_unlinked_keeps_working_and_one_that_is_shrunk_fails_its_jobs)
{
	start_with_innocents();
	gpujob *client = client_new("shrinker");
	const char *name = format("/gpujob-test-%d", getpid());
	int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
	require(fd >= 0 && ftruncate(fd, MIB) == 0);
	gpujob_memory *region, *buffer = buffer_new(client, MIB), *spare = buffer_new(client, MIB);
	int registered = gpujob_region_register(client, fd, GPUJOB_REGION, &region, NULL);
	require(shm_unlink(name) == 0 && registered == 0);
	gpujob_queue *queue = queue_new(client);
	copy(queue, 0, gpujob_all(buffer), gpujob_all(region));
	reap_ok(queue, 0);

	require(ftruncate(fd, 100) == 0);
	for (int job = 0; job < 2; job++) {
		copy(queue, job, gpujob_all(job ? region : buffer), gpujob_all(job ? spare : region));
		gpujob_completion done = reap(queue, job);
		/* A GPU goes on with the pages that it pinned, which are nobody else's. */
		if (done.error.code || !on_cuda())
			require_error(&done.error, -EFAULT, "shrunk");
	}
	copy(queue, 0, gpujob_all(spare), gpujob_all(buffer));
	require(reap(queue, 0).error.code == -ENOTRECOVERABLE || on_cuda());
	require_no_harm();

	worker_replace();
	copy(queue, 2, gpujob_all(buffer), gpujob_all(region));
	gpujob_completion done = reap(queue, 2);
	require_error(&done.error, -EFAULT, "shrunk");
	require_service(client);
}

static void leave_with_jobs_pending(int forks)
{
	gpujob *client = client_new("leaver");
	gpujob_memory *region = region_new(client, 2 * MIB);
	gpujob_queue *queue = queue_new(client);
	for (int job = 0; job < 50; job++)
		copy(queue, job, gpujob_slice(region, 0, MIB), gpujob_slice(region, MIB, MIB));
	gpujob_memory_free(region);
	if (forks && fork() == 0)
		gpujob_close(client);
}

SystemTest(misbehaviour, a_client_that_frees_its_region_with_jobs_pending_and_exits_or_forks_and_exits)
{
	start_with_innocents();
	for (int round = 0; round < 6; round++)
		require_eq(child_wait(child_start(leave_with_jobs_pending, round % 2)), 0);
	require_no_harm();
	eventually(status_number("clients") == 0 && status_number("region_bytes") == 0);
}

enum { DEEP = 16384 }; /* more completions than ZeroMQ and the socket hold */

static void stop_with_a_full_queue(int unused)
{
	gpujob *client = client_new("sleeper");
	gpujob_queue *queue = queue_new(client, .depth = DEEP);
	raise(SIGSTOP);
	for (int job = 0; job < DEEP; job++)
		nop(queue, job);
	refused(gpujob_nop(queue, DEEP, &err), -EAGAIN, "full");
	eventually(status_number("clients.0.queue_depth") == DEEP);
	raise(SIGSTOP);
	for (int job = 0; job < DEEP; job++)
		reap_ok(queue, job);
	gpujob_completion done;
	require_eq(ok(gpujob_reap(queue, &done, 1, GLANCE_MS, &err)), 0);
}

SystemTest(misbehaviour, a_client_that_is_stopped_with_a_full_queue_gets_every_completion_once)
{
	daemon_start(.simulator = "--defer=0");
	pid_t sleeper = child_start(stop_with_a_full_queue, 0);
	child_wait_stopped(sleeper);
	worker_pause();
	require(kill(sleeper, SIGCONT) == 0);
	child_wait_stopped(sleeper);
	worker_resume();
	eventually(status_number("clients.0.jobs") == DEEP);
	require_eq(status_number("clients.0.refused"), 1);

	innocents_start();
	require_no_harm();
	require(kill(sleeper, SIGCONT) == 0);
	require_eq(child_wait(sleeper), 0);
}
