/* Trouble over and over, beside clients that must not notice. */
#include "tests/system/harness/innocents.h"

#include <pthread.h>

enum { FEW_FAULTS = 12 };

/* Every start of a process is slow under ASan, and it needs each path only a few times. */
#ifdef __SANITIZE_ADDRESS__
enum { FAULTS = FEW_FAULTS, KILLED_CLIENTS = 100 };
#else
enum { FAULTS = 100, KILLED_CLIENTS = 1000 };
#endif

static struct {
	_Atomic bool stop;
	unsigned right, lost;
} chain;

/* Sends numbered frames through a scratch buffer, in two jobs each. */
static void *chain_through_scratch(void *unused)
{
	enum { WORDS = 300 };
	gpujob *client = client_new("chain");
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, WORDS * 4);
	gpujob_memory *scratch = words_on(client, 0, GPUJOB_SCRATCH, WORDS);
	gpujob_queue *queue = queue_on(client, 0);
	const gpujob_kernel *affine = kernel_named(client, "memory.affine");
	for (uint32_t frame = 0; !chain.stop; frame++) {
		fill_pattern(in, frame);
		copy(queue, 0, gpujob_all(scratch), gpujob_all(in));
		reap_ok(queue, 0);
		run(queue, 1, affine, gpujob_all(scratch), gpujob_all(out), gpujob_integer(5));
		gpujob_completion done = reap(queue, 1);
		if (done.error.code) {
			require_error(&done.error, -ENOTRECOVERABLE, "in: the buffer's contents were lost");
			chain.lost++;
			continue;
		}
		require_each((const uint32_t *)gpujob_data(out), WORDS, pattern(frame, i) * 5);
		chain.right++;
	}
	return unused;
}

static void require_blamed(const char *kernel, int code)
{
	gpujob *client = client_new("culprit");
	gpujob_queue *queue = queue_on(client, 0);
	ok(gpujob_run(queue, 0, kernel_named(client, kernel), NULL, 0, &err));
	gpujob_completion done = reap(queue, 0);
	require_error(&done.error, code, "to blame");
	client_close(client);
}

SystemTest(storms, the_innocent_lose_nothing_while_the_worker_is_killed_crashes_and_hangs)
{
	rig_start(.args = "--deadline 1");
	innocents_start();
	pthread_t chainer;
	require(pthread_create(&chainer, NULL, chain_through_scratch, NULL) == 0);

	unsigned seed = 1;
	int faults = on_cuda() && !on_simulator() ? FEW_FAULTS : FAULTS; /* a real context is slow to make */
	for (int round = 0; status_number("devices.0.restarts") < faults; round++) {
		sleep_ms(rand_r(&seed) % 8);
		if (round % 40 == 1)
			require_blamed("test.hang", -ETIME);
		else if (round % 4 == 2)
			require_blamed("test.crash", -EFAULT);
		else
			worker_replace();
		innocents_await_progress();
	}
	chain.stop = true;
	require(pthread_join(chainer, NULL) == 0);
	require(chain.right > 0 && chain.lost <= status_number("devices.0.restarts"));
	innocents_finish();
}

/* The same launch of every worker fails, whoever's job it is, so no job fails twice and nobody is blamed. */
static void ride_out_driver_trouble(const char *injection, const char *reported)
{
	skip_unless(on_simulator(), "only the simulator injects faults");
	daemon_start(.args = "--deadline 0.5", .simulator = injection);
	innocents_start();
	eventually(status_number("devices.0.restarts") >= 3);
	require_text(json_string_value(status("devices.0.last_fault")), reported);
	innocents_finish();
	daemon_kill(); /* The injected faults are reports, which a clean stop does not allow. */
}

SystemTest(storms, a_sticky_error_that_is_nobodys_fault_fails_no_job)
{
	ride_out_driver_trouble("--defer=0 --memory=128M --fault=100", "ILLEGAL_ADDRESS");
}

SystemTest(storms, a_hang_that_is_nobodys_fault_fails_no_job)
{
	ride_out_driver_trouble("--defer=0 --memory=128M --hang=100", "deadline");
}

static void work_until_killed(int number)
{
	gpujob *client = client_new("relaunched");
	for (;;) {
		gpujob_memory *region = region_new(client, number % 3 ? 4 * KIB : MIB);
		gpujob_memory *buffer = words_on(client, 0, number % 3, KIB);
		gpujob_queue *queue =
			queue_on_with(client, 0, (gpujob_queue_options){ .transport = number % 2 });
		for (int job = 0; job < 20; job++)
			copy(queue, job, job % 2 ? words(region, 0, KIB) : gpujob_all(buffer),
			     job % 2 ? gpujob_all(buffer) : words(region, 0, KIB));
		gpujob_memory_free(buffer);
		finish(queue);
		gpujob_queue_free(queue);
		gpujob_memory_free(region);
	}
}

/* Each is replaced at once, before the daemon can have seen it go. */
static void kill_clients(int count)
{
	pid_t pids[4] = { 0 };
	unsigned seed = 2;
	for (int i = 0; i < count + (int)COUNT(pids); i++) {
		pid_t *slot = &pids[i % COUNT(pids)], victim = *slot;
		usleep(rand_r(&seed) % 3000);
		require(!victim || kill(victim, SIGKILL) == 0);
		*slot = i < count ? child_start(work_until_killed, i) : 0;
		require(!victim || child_wait(victim) == -SIGKILL);
	}
}

static void await_empty_daemon(void)
{
	eventually(status_number("clients") == 0 && status_number("region_bytes") == 0);
	eventually(status_number("devices.0.buffer_bytes") == 0 && status_number("devices.0.queues") == 0);
	eventually(status_number("pools.0.ready") == 2);
}

static void kill_clients_beside_innocents(int count)
{
	innocents_start();
	kill_clients(count);
	innocents_finish();
	await_empty_daemon();
}

SystemTest(storms, killed_clients_leave_nothing_behind)
{
	daemon_start(.args = "--pool 2x1M", .simulator = "--defer=0");
	/* The allocator and the ledger take their first pages. */
	kill_clients_beside_innocents(50);
	struct usage before = daemon_settled_usage();
	int64_t free_before = status_number("devices.0.memory_free");

	kill_clients_beside_innocents(KILLED_CLIENTS);
	eventually(daemon_usage().descriptors <= before.descriptors);
	eventually(daemon_usage().shared_bytes == before.shared_bytes);
	require_eq(status_number("devices.0.restarts"), 0);
	if (on_simulator()) /* elsewhere other programs change it */
		eventually(status_number("devices.0.memory_free") == free_before);
	require_memory_within(before, 4 * MIB);
}

SystemTest(storms, the_next_start_needs_no_clean_up_whenever_the_daemon_is_killed)
{
	unsigned seed = 3;
	for (int round = 0; round < FAULTS / 4; round++) {
		pid_t supervisor = daemon_launch(.args = "--pool 4x1M", .simulator = "--memory=128M");
		usleep(rand_r(&seed) % 20000);
		char *children = read_file("/proc/%d/task/%d/children", supervisor, supervisor);
		require(kill(supervisor, SIGKILL) == 0 && child_wait(supervisor) == -SIGKILL);
		pid_t worker = (pid_t)strtol(children, NULL, 10);
		free(children);
		eventually(!worker || process_ended(worker));
	}
	daemon_start();
	require_service(client_new("after"));
}
