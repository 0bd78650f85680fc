/* Events and their generations. Q and S are on one device, and R on another where there is one. */
#include "tests/system/harness/rig.h"

#include <pthread.h>

static gpujob *client;
static gpujob_queue *Q, *R, *S;

static void start(void)
{
	client = rig_client();
	Q = queue_on(client, 0);
	R = queue_on(client, other_device(client));
	S = queue_on(client, 0);
}

SystemTest(events, a_new_event_is_complete_and_so_is_one_that_was_recorded_and_awaited)
{
	start();
	gpujob_event *e = event_new(client);
	require(gpujob_event_is_complete(e));
	ok(gpujob_event_wait(e, 0, &err));
	wait_for(R, e);
	finish(R);

	nop(Q, 0);
	gpujob_event_record(e, Q);
	require_completes(e);
}

static int take_100_ms(void *finished, gpujob_error *err)
{
	sleep_ms(100);
	*(_Atomic bool *)finished = true;
	return 0;
}

SystemTest(events, an_event_is_complete_once_a_queue_that_waits_for_it_is_drained)
{
	static _Atomic bool finished;
	start();
	ok(gpujob_host_task(Q, 0, take_100_ms, &finished, &err));
	gpujob_event *e = recorded(client, Q);
	wait_for(R, e);
	finish(R);
	require(finished && gpujob_event_is_complete(e));
}

SystemTest(events, an_event_behind_a_gate_completes_when_the_gate_opens)
{
	start();
	struct gate *gate = gate_in(Q);
	gpujob_event *e = recorded(client, Q);
	require_pending(e);
	gate_open(gate);
	require_completes(e);
}

SystemTest(events, an_event_that_is_recorded_again_follows_the_newest_record)
{
	start();
	struct gate *first = gate_in(Q);
	gpujob_event *e = recorded(client, Q);
	struct gate *second = gate_in(Q);
	gpujob_event_record(e, Q);

	gate_open(first);
	eventually(second->reached);
	require_pending(e);
	gate_open(second);
	require_completes(e);
}

SystemTest(events, a_later_record_does_not_prolong_a_queues_wait)
{
	start();
	struct gate *first = gate_in(Q);
	gpujob_event *e = recorded(client, Q);
	wait_for(R, e);
	gpujob_event *f = recorded(client, R);
	struct gate *second = gate_in(Q);
	gpujob_event_record(e, Q);

	require_pending(f);
	gate_open(first);
	require_completes(f);
	require_pending(e);
	gate_open(second);
	require_completes(e);
}

SystemTest(events, a_wait_does_not_attach_to_a_later_record_in_its_own_queue)
{
	start();
	struct gate *first = gate_in(Q);
	gpujob_event *e = recorded(client, Q);
	struct gate *second = gate_in(R);
	wait_for(R, e);

	gate_open(first);
	require_completes(e);
	gpujob_event_record(e, R);
	require_pending(e);
	gate_open(second);
	finish(R);
	require(gpujob_event_is_complete(e));
}

SystemTest(events, two_queues_wait_for_two_records_of_one_event)
{
	start();
	struct gate *head_of_r = gate_in(R), *head_of_s = gate_in(S), *first = gate_in(Q);
	gpujob_event *e = recorded(client, Q);
	wait_for(R, e);
	gpujob_event *f = recorded(client, R);
	struct gate *second = gate_in(Q);
	gpujob_event_record(e, Q);
	wait_for(S, e);
	gpujob_event *g = recorded(client, S);

	gate_open(head_of_r);
	gate_open(head_of_s);
	reap_ok(R, 0);
	reap_ok(S, 0);
	require_pending(f);
	require(!gpujob_event_is_complete(e) && !gpujob_event_is_complete(g));
	gate_open(first);
	require_completes(f);
	require_pending(g);
	require(!gpujob_event_is_complete(e));
	gate_open(second);
	require_completes(e);
	require_completes(g);
}

SystemTest(events, a_later_record_does_not_release_a_queues_wait)
{
	start();
	struct gate *first = gate_in(Q);
	gpujob_event *e = recorded(client, Q);
	wait_for(S, e);
	gpujob_event *g = recorded(client, S);
	struct gate *second = gate_in(R);
	gpujob_event_record(e, R);
	gpujob_event *f = recorded(client, R);

	gate_open(second);
	require_completes(e);
	require_completes(f);
	require_pending(g);
	gate_open(first);
	require_completes(g);
}

static _Atomic pid_t waiting_thread;

static void *wait_on_the_host(void *event)
{
	waiting_thread = gettid();
	ok(gpujob_event_wait(event, PATIENCE_MS, &err));
	return NULL;
}

static bool is_asleep(pid_t thread)
{
	char *status = read_file("/proc/self/task/%d/status", thread);
	bool asleep = strstr(status, "State:\tS");
	free(status);
	return asleep;
}

SystemTest(events, a_later_record_does_not_prolong_the_hosts_wait)
{
	start();
	struct gate *first = gate_in(Q);
	gpujob_event *e = recorded(client, Q);
	pthread_t thread;
	require(pthread_create(&thread, NULL, wait_on_the_host, e) == 0);
	eventually(waiting_thread && is_asleep(waiting_thread));

	struct gate *second = gate_in(Q);
	gpujob_event_record(e, Q);
	gate_open(first);
	pthread_join(thread, NULL);
	require(!gpujob_event_is_complete(e));
	gate_open(second);
}

SystemTest(events, a_wait_outlives_its_event_and_an_event_its_queue)
{
	start();
	struct gate *gate = gate_in(Q), *head_of_r = gate_in(R);
	gpujob_event *freed = recorded(client, Q), *kept = recorded(client, Q);
	wait_for(S, freed);
	wait_for(R, freed);
	gpujob_event_free(freed);
	require_pending(recorded(client, S));

	gate_open(gate);
	gpujob_queue_free(Q);
	finish(S);
	require_completes(kept);
	wait_for(S, kept);
	finish(S);

	/* R reaches its wait only after other queues have had the chance to take Q's place. */
	eventually(status_number("clients.0.queues") == 2);
	for (int i = 0; i < 4; i++)
		queue_on(client, 0);
	gate_open(head_of_r);
	finish(R);
}

SystemTest(events, two_devices_take_turns_on_one_region)
{
	enum { WORDS = 500, TURNS = 60 };
	start();
	gpujob_memory *region = region_new(client, 2 * WORDS * 4);
	const uint32_t *data = fill_pattern(region, 1);
	const gpujob_kernel *affine = kernel_named(client, "memory.affine");
	gpujob_event *e = event_new(client);
	for (int turn = 0; turn < TURNS; turn++) {
		gpujob_queue *queue = turn % 2 ? R : Q;
		wait_for(queue, e);
		run(queue, turn, affine, words(region, turn % 2 * WORDS, WORDS),
		    words(region, (turn + 1) % 2 * WORDS, WORDS), gpujob_integer(1), gpujob_integer(1));
		gpujob_event_record(e, queue);
	}
	require_completes(e);
	require_each(data, WORDS, pattern(1, i) + TURNS);
	finish(Q);
	finish(R);
}

SystemTest(events, an_event_never_looks_pending_after_a_wait_for_it_on_any_pair_of_transports)
{
	client = rig_client();
	gpujob_event *e = event_new(client);
	for (int pair = 0; pair < 4; pair++) {
		Q = queue_on_with(client, 0, (gpujob_queue_options){ .transport = pair % 2 });
		R = queue_on_with(client, other_device(client),
				  (gpujob_queue_options){ .transport = pair / 2 });
		for (int round = 0; round < 10; round++) {
			struct gate *gate = gate_in(Q);
			gpujob_event_record(e, Q);
			wait_for(R, e);
			gate_open(gate);
			finish(R);
			require(gpujob_event_is_complete(e));
			finish(Q);
		}
	}
}

SystemTest(events, a_wait_does_not_end_before_its_event_is_relayed)
{
	client = rig_client();
	Q = queue_on_with(client, 0, (gpujob_queue_options){ .transport = GPUJOB_ZEROMQ });
	R = queue_on_with(client, 0, (gpujob_queue_options){ .transport = GPUJOB_RING });
	worker_pause();
	nop(Q, 0);
	gpujob_event *e = recorded(client, Q);
	wait_for(R, e);
	eventually(status_number("clients.0.queue_depth") == 2);
	require(kill(daemon_pid(), SIGSTOP) == 0);
	eventually(process_stopped(daemon_pid()));
	worker_resume();
	refused(gpujob_queue_wait(R, 4 * GLANCE_MS, &err), -ETIMEDOUT, "timeout");
	require(kill(daemon_pid(), SIGCONT) == 0);
	finish(R);
	require(gpujob_event_is_complete(e));
}

static void *wait_for_event(void *event)
{
	require_completes(event);
	return NULL;
}

/* The worker rings only for the count that the sleepers ask for, which must be the lowest of them. */
SystemTest(events, a_thread_that_waits_for_a_later_job_does_not_hold_back_another)
{
	client = rig_client();
	Q = queue_on(client, 0);
	R = queue_on_with(client, 0, (gpujob_queue_options){ .transport = GPUJOB_RING });
	worker_pause();
	nop(Q, 0);
	gpujob_event *early = recorded(client, Q);
	struct gate *gate = gate_in(R);
	wait_for(Q, recorded(client, R));

	pthread_t late_waiter, early_waiter;
	require(pthread_create(&late_waiter, NULL, wait_for_event, recorded(client, Q)) == 0);
	require_pending(early);
	require(pthread_create(&early_waiter, NULL, wait_for_event, early) == 0);
	require_pending(early);
	worker_resume();
	struct timespec limit = { .tv_sec = time(NULL) + PATIENCE_MS / 2000 };
	require(pthread_timedjoin_np(early_waiter, NULL, &limit) == 0);
	gate_open(gate);
	require(pthread_join(late_waiter, NULL) == 0);
}
