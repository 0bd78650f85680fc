/* What only the CUDA back end does. */
#include "tests/system/harness/harness.h"

enum { PIXELS = 4096, SLOTS = 8 };

/* Runs a daemon through rounds of every kind of job, on frames that are uploaded and downloaded. */
static void run_steadily(int rounds)
{
	daemon_start(.args = "--pool 1x1M", .simulator = "--defer 0");
	gpujob *client = client_new("steady");
	gpujob_queue *queue = queue_new(client, .depth = 16, .when_full = GPUJOB_FULL_REAPS);
	gpujob_memory *raw = region_new(client, SLOTS * PIXELS * 2),
		      *out = region_new(client, SLOTS * PIXELS * 4);
	gpujob_memory *table = buffer_new(client, PIXELS * 24), *buffer = buffer_new(client, PIXELS * 4);
	const gpujob_kernel *convert = kernel_named(client, "jungfrau.convert_f32");
	const gpujob_kernel *sum = kernel_named(client, "memory.sum");
	const gpujob_view column = { gpujob_all(buffer).handle, 0, 4, 1, { 16 }, .pitch = { 64 } };

	for (int round = 0; round < rounds; round++) {
		gpujob_arg frame = gpujob_slice(raw, round % SLOTS * PIXELS * 2, PIXELS * 2);
		gpujob_arg energies = words(out, round % SLOTS * PIXELS, PIXELS);
		run(queue, round, convert, gpujob_all(table), frame, energies);
		copy(queue, round, gpujob_all(buffer), energies);
		ok(gpujob_fill(queue, round, &column, &round, &err));
		run(queue, round, sum, gpujob_all(buffer));
		copy(queue, round, energies, gpujob_all(buffer));
	}
	finish(queue);
	client_close(client);
	eventually(status_number("pools.0.ready") == 1);
	daemon_stop();
}

/* The driver calls that are slow or wait for the device, with how often each was made. */
static char *slow_calls(void)
{
	static const char *const slow[] = { "Alloc",   "Free", "egister",    "Create",
					    "Destroy", "Load", "Synchronize" };
	char *list = format("%s", "");
	size_t index;
	const char *name;
	json_t *process, *count;
	json_array_foreach(simulator_stats(), index, process)
		json_object_foreach(json_at(process, "calls"), name, count)
			for (size_t i = 0; i < COUNT(slow); i++)
				if (strstr(name, slow[i]))
					list = format("%s %s=%lld", list, name, json_integer_value(count));
	return list;
}

SystemTest(cuda, a_long_run_allocates_pins_and_blocks_no_more_than_a_short_one)
{
	enum { SHORT = 5, LONG = 205 };
	skip_unless(on_simulator(), "it needs the simulator's statistics");
	run_steadily(SHORT);
	const char *short_calls = slow_calls();
	int64_t blocking = simulator_total("blocking_syncs"), pageable = simulator_total("pageable_bytes");
	int64_t peak = simulator_total("peak_device_bytes"), kernels = simulator_total("kernels");
	require_text(short_calls, "cuMemHostRegister");

	run_steadily(LONG);
	/* One launch each for the conversion, which has no statistics to clear, the fill and the sum. */
	require_eq(simulator_total("kernels"), kernels + 3 * (LONG - SHORT));
	require_that(strcmp(slow_calls(), short_calls) == 0, "short:%s\nlong:%s", short_calls, slow_calls());
	require_eq(simulator_total("blocking_syncs"), blocking);
	require_eq(simulator_total("pageable_bytes"), pageable);
	require_eq(simulator_total("peak_device_bytes"), peak);
	require_eq(simulator_total("bytes.host_to_host"), 0);
}

SystemTest(cuda, auto_picks_the_gpu)
{
	skip_unless(on_cuda(), "it needs the CUDA back end");
	daemon_start(.args = "--backend auto");
	require_text(json_string_value(status("devices.0.backend")), "cuda");
	require(json_is_null(status("note")));
	require_service(client_new("on the GPU"));
}
