/* What a worker's death does to each kind of memory and job, and who is blamed. */
#include "tests/system/harness/producer.h"

#include <sys/resource.h>

enum { WORDS = 1000 };

static void require_lost(gpujob_queue *queue, gpujob_arg to, gpujob_arg from, const char *why)
{
	copy(queue, 9, to, from);
	gpujob_completion done = reap(queue, 9);
	require_error(&done.error, -ENOTRECOVERABLE, why);
}

SystemTest(recovery, constant_and_durable_buffers_are_restored_and_scratch_says_that_it_is_lost)
{
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0);
	gpujob_memory *region = region_new(client, WORDS * 4), *buffers[3];
	fill_pattern(region, 1);
	for (enum gpujob_memory_kind kind = GPUJOB_SCRATCH; kind <= GPUJOB_DURABLE; kind++) {
		buffers[kind] = words_on(client, 0, kind, WORDS);
		copy(queue, 0, gpujob_all(buffers[kind]), gpujob_all(region));
		fill_words(queue, 0, words(buffers[kind], 10, 5), 7);
	}
	finish(queue);

	for (int replacement = 0; replacement < 2; replacement++) {
		worker_replace();
		for (enum gpujob_memory_kind kind = GPUJOB_CONSTANT; kind <= GPUJOB_DURABLE; kind++) {
			const uint32_t *data = download(client, queue, gpujob_all(buffers[kind]));
			require_each(data, WORDS, i >= 10 && i < 15 ? 7 : pattern(1, i));
		}
	}
	const gpujob_memory *scratch = buffers[GPUJOB_SCRATCH];
	require_lost(queue, gpujob_all(region), gpujob_all(scratch), "worker was replaced");
	require_each((const uint32_t *)gpujob_data(region), WORDS, pattern(1, i));

	fill_words(queue, 0, words(scratch, 0, 100), 3);
	const uint32_t *rewritten = download(client, queue, words(scratch, 0, 100));
	require_each(rewritten, 100, 3);
	require_lost(queue, words(region, 0, 101), words(scratch, 0, 101), "from:");
}

SystemTest(recovery, a_named_buffer_survives_its_client_and_then_the_worker)
{
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0);
	gpujob_memory *buffer = words_on(client, 0, GPUJOB_DURABLE, WORDS);
	fill_words(queue, 0, gpujob_all(buffer), 42);
	finish(queue);
	ok(gpujob_buffer_name(buffer, "pedestal", 0, &err));
	client_close(client);
	worker_replace();

	client = client_new("heir");
	ok(gpujob_buffer_open(client, "pedestal", &buffer, &err));
	const uint32_t *data = download(client, queue_on(client, 0), gpujob_all(buffer));
	require_each(data, WORDS, 42);
}

static void require_only_the_culprit_fails(const char *kernel, int code, const char *why)
{
	rig_start(.args = "--deadline 0.5");
	gpujob *client = client_new("culprit");
	gpujob_queue *queue = queue_on(client, 0);
	gpujob_memory *in = region_new(client, WORDS * 4),
		      *total = words_on(client, 0, GPUJOB_DURABLE, WORDS);
	gpujob_memory *spoilt = words_on(client, 0, GPUJOB_DURABLE, WORDS);
	const gpujob_kernel *accumulate = kernel_named(client, "memory.accumulate");
	fill_pattern(in, 1);
	for (int job = 0; job < 11; job++) {
		if (job == 5)
			run(queue, job, kernel_named(client, kernel), gpujob_all(spoilt));
		else
			run(queue, job, accumulate, gpujob_all(in), gpujob_all(total));
	}
	for (int job = 0; job < 11; job++) {
		gpujob_completion done = job == 5 ? reap(queue, job) : reap_ok(queue, job);
		if (job == 5)
			require_error(&done.error, code, why);
	}
	const uint32_t *data = download(client, queue, gpujob_all(total));
	require_each(data, WORDS, pattern(1, i) * 10);
	require_eq(status_number("clients.0.faults"), 1);

	/* The poison is part of what a durable buffer keeps. */
	worker_replace();
	require_lost(queue, gpujob_all(in), gpujob_all(spoilt), "a job that was to write them failed");
}

SystemTest(recovery, a_job_that_crashes_fails_alone_and_poisons_its_output)
{
	require_only_the_culprit_fails("test.crash", -EFAULT, "to blame");
}

SystemTest(recovery, a_job_that_hangs_fails_alone_and_poisons_its_output)
{
	require_only_the_culprit_fails("test.hang", -ETIME, "deadline of 0.5 s");
}

SystemTest(recovery, time_spent_waiting_does_not_count_towards_the_deadline)
{
	rig_start(.args = "--deadline 0.2");
	gpujob *client = client_new("patient");
	gpujob_queue *queue = queue_on(client, 0);
	gpujob_memory *buffer = words_on(client, 0, GPUJOB_SCRATCH, WORDS);
	struct gate *gate = gate_in(queue);
	fill_words(queue, 1, gpujob_all(buffer), 1);
	sleep_ms(500);
	gate_open(gate);
	finish(queue);
	require_eq(status_number("devices.0.restarts"), 0);
}

static void require_restarts_for_two_culprits(void)
{
	/* On a GPU the second job may be in flight at the first fault, and then runs alone at once. */
	int64_t restarts = status_number("devices.0.restarts");
	require_that(restarts == 4 || (on_cuda() && restarts == 3), "there were %d restarts", (int)restarts);
}

SystemTest(recovery, a_client_that_keeps_causing_faults_is_cut_off)
{
	rig_start(.args = "--max-faults 2");
	gpujob *client = client_new("culprit");
	gpujob_queue *queue = queue_on(client, 0);
	for (int job = 0; job < 4; job++)
		gpujob_run(queue, job, kernel_named(client, "test.crash"), NULL, 0, NULL);
	require_eq(reap(queue, 0).error.code, -EFAULT);
	require_eq(reap(queue, 1).error.code, -EFAULT);
	gpujob_completion done;
	refused(gpujob_reap(queue, &done, 1, PATIENCE_MS, &err), -EPERM, "--max-faults");
	refused(gpujob_queue_new(client, 0, NULL, &queue, &err), -EPERM, "cut off");
	require_service(client_new("neighbour"));
	require_restarts_for_two_culprits();
}

SystemTest(recovery, an_update_of_a_region_in_place_is_done_once_or_says_that_it_cannot_tell)
{
	enum { JOBS = 200 };
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0);
	gpujob_memory *in = region_new(client, 16 * KIB), *totals = region_new(client, JOBS * 16 * KIB);
	const gpujob_kernel *accumulate = kernel_named(client, "memory.accumulate");
	fill_pattern(in, 1);
	pid_t worker = worker_pid();
	for (int job = 0; job < JOBS; job++)
		run(queue, job, accumulate, gpujob_all(in), words(totals, job * 4 * KIB, 4 * KIB));
	require(kill(worker, SIGKILL) == 0);
	for (int job = 0; job < JOBS; job++) {
		gpujob_completion done = reap(queue, job);
		const uint32_t *total = (const uint32_t *)gpujob_data(totals) + job * 4 * KIB;
		if (done.error.code)
			require_error(&done.error, -ENOTRECOVERABLE, "durable buffer");
		else
			require_each(total, 4 * KIB, pattern(1, i));
	}
}

/* A new worker inherits the supervisor's limit, and with a stack this small it cannot start. */
static void starve_new_workers(bool starve)
{
	struct rlimit limit;
	require(getrlimit(RLIMIT_STACK, &limit) == 0);
	limit.rlim_cur = starve ? 4 * KIB : limit.rlim_cur;
	require(prlimit(daemon_pid(), RLIMIT_STACK, &limit, NULL) == 0);
}

SystemTest(recovery, a_crash_loop_backs_off_and_then_the_device_is_down_while_the_others_carry_on)
{
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0), *elsewhere = queue_on(client, other_device(client));
	starve_new_workers(true);
	require(kill(worker_pid(), SIGKILL) == 0);
	int64_t began = now_ms();

	gpujob_completion done;
	refused(gpujob_reap(queue, &done, 1, PATIENCE_MS, &err), -EIO, "");
	require(now_ms() - began >= 20 + 40);
	require_text(json_string_value(status("devices.0.state")), "down");
	require(!status_number("healthy"));
	refused(gpujob_queue_new(client, 0, NULL, &queue, &err), -EIO, "is down");
	if (other_device(client)) {
		nop(elsewhere, 0);
		reap_ok(elsewhere, 0);
		require_service(client_new("moved"));
	}

	starve_new_workers(false);
	eventually(status_number("healthy"));
	queue = queue_on(client, 0);
	nop(queue, 0);
	reap_ok(queue, 0);
}

SystemTest(recovery, a_device_whose_worker_hangs_as_it_starts_is_down_and_the_others_carry_on)
{
	skip_unless(on_simulator(), "only the simulator starts slowly enough to be caught at it");
	rig_start(.args = "--start-timeout 5", .simulator = "--delay=cuInit=300");
	gpujob *client = client_new("elsewhere");
	gpujob_queue *lost = queue_on(client, 0), *queue = queue_on(client, 1);
	require(kill(worker_pid(), SIGKILL) == 0);
	eventually(status_number("devices.0.restarts") == 1 &&
		   json_integer_value(status("devices.0.worker_pid")));
	worker_pause();

	fill_words(queue, 0, gpujob_all(region_new(client, 4096)), 1);
	reap_ok(queue, 0);
	gpujob_completion done;
	refused(gpujob_reap(lost, &done, 1, PATIENCE_MS, &err), -EIO, "--start-timeout");
	eventually(status_number("healthy"));
}

SystemTest(recovery, a_worker_that_hangs_as_it_starts_holds_up_only_the_clients_of_its_device)
{
	skip_unless(on_simulator(), "only the simulator starts slowly enough to be caught at it");
	rig_start(.args = "--pool 1x1M", .simulator = "--delay=cuInit=300");
	gpujob *client = client_new("elsewhere");
	gpujob_memory *early = region_new(client, WORDS * 4),
		      *old = words_on(client, 1, GPUJOB_SCRATCH, 20 * MIB);
	require(kill(worker_pid(), SIGKILL) == 0);
	eventually(status_number("devices.0.restarts") == 1 &&
		   json_integer_value(status("devices.0.worker_pid")));
	worker_pause();

	gpujob_memory_free(old);
	eventually(status_number("devices.1.buffer_bytes") == 0);
	gpujob_memory_free(region_new(client, MIB));
	eventually(status_number("pools.0.ready") == 1);
	require_eq(status_number("pools.0.taken"), 1);
	gpujob_memory *late = region_new(client, MIB);
	gpujob_queue *queue = queue_on(client, 1);
	fill_words(queue, 0, words(late, 0, WORDS), 7);
	finish(queue);
	ok(gpujob_buffer_name(words_on(client, 1, GPUJOB_DURABLE, WORDS), "pedestal", 0, &err));
	require_service(client_new("indifferent"));
	require_text(json_string_value(status("devices.0.state")), "starting");

	/* The new worker gets to know what it was spared before a job names it. */
	worker_resume();
	queue = queue_on(client, 0);
	copy(queue, 0, gpujob_all(early), words(late, 0, WORDS));
	finish(queue);
	require_each((const uint32_t *)gpujob_data(early), WORDS, 7);
}

SystemTest(recovery, handles_of_an_earlier_daemon_are_recognised_as_old)
{
	daemon_start();
	gpujob_arg old = gpujob_all(region_new(client_new("before"), 4096));
	daemon_kill();
	daemon_start();
	gpujob *client = client_new("after");
	gpujob_queue *queue = queue_new(client);
	copy(queue, 0, gpujob_all(region_new(client, 4096)), old);
	gpujob_completion done = reap(queue, 0);
	require_error(&done.error, -ESTALE, "earlier daemon");
}

SystemTest(recovery, memory_that_is_freed_while_a_new_worker_starts_serves_its_pending_jobs)
{
	rig_start(.simulator = "--delay cuMemAlloc=50");
	gpujob *client = client_new("hasty");
	gpujob_queue *queue = queue_on(client, 0);
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, WORDS * 4);
	/* The new worker takes this up after the regions and before the queue. */
	words_on(client, 0, GPUJOB_CONSTANT, on_cuda() ? WORDS : 16 * MIB);
	fill_pattern(in, 1);
	struct gate *gate = gate_in(queue);
	copy(queue, 1, gpujob_all(out), gpujob_all(in));

	require(kill(worker_pid(), SIGKILL) == 0);
	eventually(status_number("devices.0.restarts") == 1);
	gpujob_memory_free(in);
	eventually(status_number("healthy"));
	gate_open(gate);
	finish(queue);
	require_each((const uint32_t *)gpujob_data(out), WORDS, pattern(1, i));
}

SystemTest(recovery, a_fault_while_the_daemon_stops_costs_the_others_no_job)
{
	enum { JOBS = 20 };
	gpujob *culprit = rig_client(), *client = client_new("innocent");
	gpujob_queue *faulty = queue_on(culprit, 0), *queue = queue_on(client, 0);
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, WORDS * 4);
	fill_pattern(in, 1);
	struct gate *before_fault = gate_in(faulty), *after_fault = gate_in(queue);
	run(faulty, 1, kernel_named(culprit, "test.crash"), gpujob_none());
	for (int job = 0; job < JOBS; job++)
		copy(queue, job, gpujob_all(out), gpujob_all(in));
	eventually(status_number("clients.0.queue_depth") + status_number("clients.1.queue_depth") ==
		   JOBS + 3);

	require(kill(daemon_pid(), SIGTERM) == 0);
	eventually(status_number("stopping"));
	gate_open(before_fault);
	reap_ok(faulty, 0);
	require_eq(reap(faulty, 1).error.code, -EFAULT);
	gate_open(after_fault);
	finish(queue);
	require_each((const uint32_t *)gpujob_data(out), WORDS, pattern(1, i));
	daemon_wait();
}

SystemTest(recovery, the_crashing_jobs_that_a_client_leaves_for_its_writer_are_cut_off_too)
{
	rig_start(.args = "--max-faults 2");
	gpujob *culprit = client_new("culprit");
	gpujob_queue *queue = queue_on(culprit, 0);
	ok(gpujob_publish(queue, "frames", region_new(culprit, 4096), 0, &err));
	gpujob_subscription *writer = subscribe(client_new("writer"), "frames", GPUJOB_WRITER);
	worker_pause();
	for (int job = 0; job < 20; job++)
		run(queue, job, kernel_named(culprit, "test.crash"), gpujob_none());
	eventually(status_number("clients.0.queue_depth") == 20);
	client_close(culprit);
	eventually(status_number("clients") == 1);
	worker_resume();

	for (int job = 0; job < 2; job++)
		require_eq(next_frame(writer).job.error.code, -EFAULT);
	require_drained(writer);
	require_restarts_for_two_culprits();
}

SystemTest(recovery, a_culprit_is_found_and_cut_off_though_its_input_is_lost_each_time)
{
	rig_start(.args = "--max-faults 1");
	gpujob *client = client_new("culprit");
	gpujob_queue *queue = queue_on(client, 0);
	gpujob_arg scratch = gpujob_all(words_on(client, 0, GPUJOB_SCRATCH, 1));
	for (int round = 0; round < 2; round++) {
		fill_words(queue, 0, scratch, 1);
		reap_ok(queue, 0);
		run(queue, 1, kernel_named(client, "test.crash"), gpujob_none(), scratch);
		require_eq(reap(queue, 1).error.code, round ? -EFAULT : -ENOTRECOVERABLE);
	}
	refused(gpujob_queue_new(client, 0, NULL, &queue, &err), -EPERM, "cut off");
}
