/* Devices: their properties, their memory, their choice, waiting for them and timing them. */
#include "tests/system/harness/rig.h"

static void require_sound(const gpujob_properties *device)
{
	require(device->name[0] && device->memory_total && device->multiprocessors);
	require_text(device->backend, on_cuda() ? "cuda" : "cpu");
	require_eq(device->warp_size, on_cuda() ? 32 : 1);
	require(device->shared_memory_per_block >= 48 * KIB && device->max_threads >= 1024);
	require(device->vector_bytes >= 16 && device->pipelines >= 1 && device->row_alignment >= 16);
	for (int axis = 0; axis < 3; axis++) {
		require(device->max_threads_per_axis[axis] >= 64);
		require(device->max_threads_per_axis[axis] <= device->max_threads);
		require(device->max_blocks_per_axis[axis] >= 65535);
		require(device->max_blocks_per_axis[axis] <= device->max_blocks);
	}
}

SystemTest(devices, the_host_is_one_device_and_every_device_has_the_same_properties_each_time)
{
	gpujob *client = rig_client(), *second = client_new("second");
	int count = gpujob_device_count(client);
	require_eq(count, on_simulator() ? 2 : on_cuda() ? status_number("devices") : 1);
	for (int device = 0; device < count; device++) {
		gpujob_properties once = properties_of(client, device), again = properties_of(second, device);
		require_sound(&once);
		require(once.index == device && once.native_handle == device);
		require(again.index == device && again.native_handle == device);
		require(strcmp(once.name, again.name) == 0 && once.memory_total == again.memory_total);

		gpujob_queue *queue = queue_on(client, device);
		require_eq(gpujob_queue_device(queue), device);
		require(gpujob_queue_handle(queue) != gpujob_queue_handle(queue_on(client, device)));
	}

	gpujob_properties none;
	gpujob_queue *queue;
	refused(gpujob_device_properties(client, count, &none, &err), -ENOENT, "device");
	refused(gpujob_device_free_memory(client, count, &none.memory_total, &err), -ENOENT, "device");
	refused(gpujob_device_wait(client, GPUJOB_HOST, 0, &err), -ENOENT, "device");
	refused(gpujob_queue_new(client, count, NULL, &queue, &err), -ENOENT, "device");
}

static uint64_t free_memory(gpujob *client, int device)
{
	uint64_t bytes;
	ok(gpujob_device_free_memory(client, device, &bytes, &err));
	return bytes;
}

SystemTest(devices, free_memory_is_that_of_the_device_asked_about_at_that_moment)
{
	gpujob *client = rig_client();
	int device = other_device(client);
	uint64_t before = free_memory(client, device), first_before = free_memory(client, 0);
	require(before > 0 && before <= properties_of(client, device).memory_total);
	if (!on_simulator()) /* Other programs share a real device's memory. */
		return;

	gpujob_memory *buffer = words_on(client, device, GPUJOB_SCRATCH, 4 * MIB);
	require(free_memory(client, device) <= before - 16 * MIB);
	require_eq(free_memory(client, 0), first_before);
	gpujob_memory_free(buffer);
	eventually(free_memory(client, device) == before);
}

SystemTest(devices, clients_that_leave_the_choice_are_spread_and_each_stays_on_its_device)
{
	gpujob *first = rig_client();
	int count = gpujob_device_count(first), clients_on[32] = { 0 };
	for (int i = 0; i < 2 * count; i++) {
		gpujob *client = i ? client_new("indifferent") : first;
		int device = gpujob_queue_device(queue_new(client));
		clients_on[device]++;
		require_eq(gpujob_memory_device(buffer_new(client, 64)), device);
		require_eq(properties_of(client, GPUJOB_ANY_DEVICE).index, device);
		require_eq(gpujob_queue_device(queue_new(client)), device);
	}
	require_each(clients_on, (uint64_t)count, 2);

	for (int i = 0; i < 3; i++)
		queue_on(first, 0);
	require_eq(gpujob_queue_device(queue_new(client_new("late"))) != 0, count > 1);
}

SystemTest(devices, a_device_wait_covers_the_kernels_and_copies_of_all_its_queues)
{
	enum { QUEUES = 4, WORDS = 20000 };
	gpujob *client = rig_client();
	int device = other_device(client);
	const gpujob_kernel *accumulate = kernel_named(client, "memory.accumulate");
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, QUEUES * WORDS * 4);
	gpujob_memory *totals = words_on(client, device, GPUJOB_SCRATCH, QUEUES * WORDS);
	fill_pattern(in, 2);

	gpujob_queue *queues[QUEUES];
	for (int k = 0; k < QUEUES; k++)
		queues[k] = queue_on(client, device);
	for (int k = 0; k < QUEUES + 2; k++) {
		int own = k < QUEUES ? k : QUEUES - 1;
		run(queues[own], k, accumulate, gpujob_all(in), words(totals, own * WORDS, WORDS));
	}
	ok(gpujob_device_wait(client, device, PATIENCE_MS, &err));
	for (int k = 0; k < QUEUES; k++) /* each in a queue other than the one that computed it */
		copy(queues[(k + 1) % QUEUES], k, words(out, k * WORDS, WORDS),
		     words(totals, k * WORDS, WORDS));
	ok(gpujob_device_wait(client, device, PATIENCE_MS, &err));

	const uint32_t *data = gpujob_data(out);
	require_each(data, QUEUES * WORDS, pattern(2, i % WORDS) * (i / WORDS == QUEUES - 1 ? 3 : 1));
	reap_ok(queues[0], 0);
}

SystemTest(devices, a_device_wait_times_out_and_ignores_other_clients_and_devices)
{
	gpujob *client = rig_client(), *neighbour = client_new("neighbour");
	queue_on(client, 0);
	struct gate *gate = gate_in(queue_on(client, 0));
	queue_on(client, 0);
	refused(gpujob_device_wait(client, 0, GLANCE_MS, &err), -ETIMEDOUT, "timeout");
	ok(gpujob_device_wait(neighbour, 0, 0, &err));
	if (other_device(client))
		ok(gpujob_device_wait(client, 1, 0, &err));
	gate_open(gate);
	ok(gpujob_device_wait(client, 0, GPUJOB_FOREVER, &err));
	require(gate->passed);
}

SystemTest(devices, every_completion_has_its_times_and_a_timed_queue_has_the_devices_too)
{
	enum { JOBS = 6, WORDS = 10000 };
	gpujob *client = rig_client();
	gpujob_memory *in = region_new(client, JOBS * WORDS * 4), *out = region_new(client, JOBS * WORDS * 4);
	for (int timed = 0; timed < 2; timed++) {
		gpujob_queue *queue = queue_on(client, other_device(client), .timed = timed);
		uint64_t before = now_ms();
		struct gate *gate = gate_in(queue);
		for (int job = 0; job < JOBS; job++) {
			gpujob_arg from = words(in, job * WORDS, WORDS), to = words(out, job * WORDS, WORDS);
			if (job < JOBS - 2) /* These could be merged. */
				run(queue, job, kernel_named(client, "memory.affine"), from, to,
				    gpujob_integer(2));
			else if (job == JOBS - 2)
				copy(queue, job, to, from);
			else
				fill_words(queue, job, to, 1);
		}
		sleep_ms(GLANCE_MS);
		uint64_t opened = now_ms();
		gate_open(gate);

		reap_ok(queue, 0);
		for (int job = 0; job < JOBS; job++) {
			gpujob_completion done = reap_ok(queue, job);
			require(before <= done.submitted_ns / 1000000 &&
				done.submitted_ns / 1000000 <= opened);
			require(opened <= done.started_ns / 1000000 && done.started_ns <= done.finished_ns);
			require(done.finished_ns / 1000000 <= (uint64_t)now_ms());
			require_eq(done.device_ns > 0, timed);
			/* It leaves out the time spent queued. */
			require(done.device_ns <= done.finished_ns - opened * 1000000);
		}
	}
}
