/* Host tasks and deferred host tasks. */
#include "tests/system/harness/rig.h"

#include <stdio.h>

static int look_at_own_queue(void *queue, gpujob_error *err)
{
	require(!gpujob_queue_is_empty(queue));
	sleep_ms(GLANCE_MS);
	require(!gpujob_queue_is_empty(queue));
	return 0;
}

SystemTest(tasks, a_queue_is_empty_except_while_a_task_is_pending_or_running)
{
	gpujob *client = rig_client();
	for (int blocking = 0; blocking < 2; blocking++) {
		gpujob_queue *queue = queue_on(client, other_device(client), .blocking = blocking);
		require(gpujob_queue_is_empty(queue));
		ok(gpujob_host_task(queue, 0, look_at_own_queue, queue, &err));
		require(!blocking || gpujob_queue_is_empty(queue));
		finish(queue);
		require(gpujob_queue_is_empty(queue));
	}

	gpujob_queue *held = queue_on(client, 0), *waiting = queue_on(client, other_device(client));
	struct gate *gate = gate_in(held);
	wait_for(waiting, recorded(client, held));
	require(!gpujob_queue_is_empty(waiting));
	gate_open(gate);
	eventually(gpujob_queue_is_empty(waiting));
}

static int count_slowly(void *count, gpujob_error *err)
{
	sleep_ms(GLANCE_MS);
	++*(_Atomic int *)count;
	return 0;
}

SystemTest(tasks, a_host_task_has_run_once_and_returned_when_a_wait_ends)
{
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, other_device(client));
	_Atomic int *count = calloc(1, sizeof *count);
	ok(gpujob_host_task(queue, 0, count_slowly, count, &err));
	finish(queue);
	require_eq(*count, 1);
	free(count);
	nop(queue, 1);
	reap_ok(queue, 1);
}

static int double_first_word(void *region, gpujob_error *err)
{
	*(uint32_t *)gpujob_data(region) *= 2;
	return 0;
}

SystemTest(tasks, host_tasks_and_kernels_see_each_others_work_in_order)
{
	enum { ROUNDS = 20 };
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0, .depth = 4, .when_full = GPUJOB_FULL_REAPS);
	gpujob_memory *region = region_new(client, 8);
	uint32_t *data = gpujob_data(region);
	data[1] = 1;
	for (int round = 0; round < ROUNDS; round++) {
		run(queue, round, kernel_named(client, "memory.accumulate"), words(region, 1, 1),
		    words(region, 0, 1));
		ok(gpujob_host_task(queue, round, double_first_word, region, &err));
	}
	finish(queue);
	require_eq(data[0], (2 << ROUNDS) - 2);
}

static int fail_with(void *message, gpujob_error *err)
{
	if (message)
		snprintf(err->message, sizeof err->message, "%s", (const char *)message);
	return -ENOSPC;
}

SystemTest(tasks, a_host_tasks_failure_is_its_verdict_and_the_queue_goes_on)
{
	static _Atomic int count;
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0, .depth = 2);
	ok(gpujob_host_task(queue, 1, fail_with, "the disk is full", &err));
	ok(gpujob_host_task(queue, 2, fail_with, NULL, &err));
	refused(gpujob_host_task(queue, 3, count_slowly, &count, &err), -EAGAIN, "full");
	gpujob_completion done = reap(queue, 1);
	require_error(&done.error, -ENOSPC, "the disk is full");
	done = reap(queue, 2);
	require_error(&done.error, -ENOSPC, "host task");
	ok(gpujob_host_task(queue, 4, count_slowly, &count, &err));
	reap_ok(queue, 4);
	require_eq(count, 1);

	ok(gpujob_host_task(queue, 5, fail_with, "first", &err));
	ok(gpujob_host_task(queue, 6, fail_with, "second", &err));
	refused(gpujob_queue_wait(queue, PATIENCE_MS, &err), -ENOSPC, "first");
	finish(queue);

	gpujob_queue *blocking = queue_on(client, 0, .blocking = true);
	refused(gpujob_host_task(blocking, 0, fail_with, "at once", &err), -ENOSPC, "at once");
}

SystemTest(tasks, deferred_tasks_follow_the_queue_in_order_and_never_hold_it_up)
{
	gpujob *client = rig_client();
	for (int blocking = 0; blocking < 2; blocking++) {
		gpujob_queue *queue = queue_on(client, other_device(client), .blocking = blocking);
		struct gate *job = blocking ? NULL : gate_in(queue), *first = gate_new(),
			    *second = gate_new();
		gpujob_event *done = event_new(client);
		ok(gpujob_defer(queue, gate_task, first, NULL, &err));
		ok(gpujob_defer(queue, fail_with, "ignored", NULL, &err));
		ok(gpujob_defer(queue, gate_task, second, done, &err));
		gate_open(second);
		if (job) {
			require_pending(done);
			require(!first->reached);
			gate_open(job);
		}

		eventually(first->reached);
		nop(queue, 0);
		finish(queue);
		ok(gpujob_device_wait(client, other_device(client), PATIENCE_MS, &err));
		require_pending(done);
		require(!second->reached);
		gate_open(first);
		require_completes(done);
		require(second->passed);
		finish(queue);
	}
}

static int use_the_library(void *client, gpujob_error *err)
{
	require_service(client);
	return 0;
}

SystemTest(tasks, tasks_may_call_the_library_and_freeing_their_queue_waits_for_them)
{
	static _Atomic int count;
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0);
	ok(gpujob_host_task(queue, 0, use_the_library, client, &err));
	ok(gpujob_host_task(queue, 0, count_slowly, &count, &err));
	ok(gpujob_defer(queue, use_the_library, client, NULL, &err));
	ok(gpujob_defer(queue, count_slowly, &count, NULL, &err));
	gpujob_queue_free(queue);
	require_eq(count, 2);
	eventually(status_number("clients.0.queues") == 0);
}

SystemTest(tasks, pending_tasks_do_not_run_once_the_client_closes_or_the_daemon_dies)
{
	static _Atomic int count;
	daemon_start();
	gpujob *closing = client_new("closing"), *orphan = client_new("orphan");
	gpujob_queue *queues[] = { queue_on(closing, 0), queue_on(orphan, 0) };
	gpujob_event *done = event_new(orphan);
	/* The first deferred task makes a queue, which needs the worker. */
	for (int i = 0; i < 2; i++) {
		ok(gpujob_defer(queues[i], fail_with, NULL, done, &err));
		require_completes(done);
	}

	worker_pause();
	for (int i = 0; i < 2; i++) {
		nop(queues[i], 0);
		ok(gpujob_host_task(queues[i], 1, count_slowly, &count, &err));
		ok(gpujob_defer(queues[i], count_slowly, &count, done, &err));
	}
	client_close(closing);
	daemon_kill();
	refused(gpujob_event_wait(done, PATIENCE_MS, &err), -ECONNRESET, "daemon");
	client_close(orphan);
	require_eq(count, 0);
}
