/* Blocking queues: every call returns with its work done. */
#include "tests/system/harness/rig.h"

#include <pthread.h>

enum { WORDS = 3000 };

SystemTest(blocking, kernels_and_copies_give_final_values_with_no_wait)
{
	gpujob *client = rig_client();
	int device = other_device(client);
	gpujob_queue *queues[] = { queue_on(client, device, .blocking = true, .depth = 2),
				   queue_on(client, device, .blocking = true) };
	const gpujob_kernel *affine = kernel_named(client, "memory.affine");
	const gpujob_kernel *accumulate = kernel_named(client, "memory.accumulate");
	gpujob_memory *region = region_new(client, WORDS * 4);

	for (size_t second = 0; second < 2; second++) {
		const uint32_t *data = fill_pattern(region, second);
		gpujob_memory *buffer = words_on(client, device, GPUJOB_SCRATCH, WORDS);
		run(queues[0], 0, affine, gpujob_all(region), gpujob_all(buffer), gpujob_integer(5));
		run(queues[second], 0, accumulate, gpujob_all(region), gpujob_all(buffer));
		copy(queues[0], 0, gpujob_all(region), gpujob_all(buffer));
		require_each(data, WORDS, pattern(second, i) * 6);
		require(gpujob_event_is_complete(recorded(client, queues[0])));
		gpujob_memory_free(buffer);
	}
	refused(gpujob_copy(queues[0], 0, words(region, WORDS, 1), words(region, 0, 1), &err), -ERANGE, "to");
	nop(queues[0], 0);
}

static int produce_slowly(void *region, gpujob_error *err)
{
	sleep_ms(GLANCE_MS);
	fill_pattern(region, 9);
	return 0;
}

SystemTest(blocking, a_wait_for_a_producers_event_returns_with_its_data)
{
	gpujob *client = rig_client();
	gpujob_queue *producer = queue_on(client, 0);
	gpujob_queue *consumer = queue_on(client, other_device(client), .blocking = true);
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, WORDS * 4);
	ok(gpujob_host_task(producer, 0, produce_slowly, in, &err));
	run(producer, 0, kernel_named(client, "memory.affine"), gpujob_all(in), gpujob_all(out),
	    gpujob_integer(7));
	wait_for(consumer, recorded(client, producer));
	const uint32_t *data = gpujob_data(out);
	require_each(data, WORDS, pattern(9, i) * 7);
}

struct shared {
	gpujob *client;
	gpujob_queue *queue;
};

static void *record_ten_events(void *argument)
{
	const struct shared *shared = argument;
	for (int i = 0; i < 10; i++) {
		nop(shared->queue, i);
		require(gpujob_event_is_complete(recorded(shared->client, shared->queue)));
	}
	return NULL;
}

SystemTest(blocking, four_threads_find_each_of_their_records_complete)
{
	gpujob *client = rig_client();
	struct shared shared = { client, queue_on(client, 0, .blocking = true, .depth = 2) };
	pthread_t threads[4];
	for (size_t i = 0; i < COUNT(threads); i++)
		require(pthread_create(&threads[i], NULL, record_ten_events, &shared) == 0);
	for (size_t i = 0; i < COUNT(threads); i++)
		pthread_join(threads[i], NULL);
}
