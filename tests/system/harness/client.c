#include "tests/system/harness/client.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic(gpujob *) open_clients[512];

static bool replace_client(gpujob *old, gpujob *new)
{
	for (size_t i = 0; i < COUNT(open_clients); i++)
		if (atomic_compare_exchange_strong(&open_clients[i], &(gpujob *){ old }, new))
			return true;
	return false;
}

gpujob *client_new(const char *name)
{
	gpujob *client;
	require_that(getenv("GPUJOB_SOCKET"), "a test must not reach the system's daemon");
	ok(gpujob_connect(NULL, name, &client, &err));
	require(replace_client(NULL, client));
	return client;
}

void client_close(gpujob *client)
{
	require(replace_client(client, NULL));
	gpujob_close(client);
}

void client_close_all(void)
{
	for (size_t i = 0; i < COUNT(open_clients); i++)
		gpujob_close(atomic_exchange(&open_clients[i], NULL));
}

gpujob_memory *region_new(gpujob *client, uint64_t size)
{
	gpujob_memory *region;
	ok(gpujob_region_new(client, size, &region, &err));
	return region;
}

gpujob_memory *buffer_new(gpujob *client, uint64_t size)
{
	gpujob_memory *buffer;
	ok(gpujob_buffer_new(client, GPUJOB_ANY_DEVICE, size, &buffer, &err));
	return buffer;
}

const gpujob_kernel *kernel_named(gpujob *client, const char *name)
{
	const gpujob_kernel *kernel;
	ok(gpujob_kernel_find(client, name, &kernel, &err));
	return kernel;
}

enum gpujob_transport test_transport(void)
{
	const char *name = getenv("GPUJOB_TEST_TRANSPORT");
	if (!name || strcmp(name, "ring") == 0)
		return GPUJOB_RING;
	require_that(strcmp(name, "zeromq") == 0, "GPUJOB_TEST_TRANSPORT must be ring or zeromq");
	return GPUJOB_ZEROMQ;
}

gpujob_queue *queue_with(gpujob *client, gpujob_queue_options options)
{
	gpujob_queue *queue;
	ok(gpujob_queue_new(client, GPUJOB_ANY_DEVICE, &options, &queue, &err));
	return queue;
}

gpujob_completion reap_at(struct place place, gpujob_queue *queue, uint64_t tag, bool must_succeed)
{
	gpujob_completion done;
	gpujob_error err = { .message = "timed out" };
	if (gpujob_reap(queue, &done, 1, PATIENCE_MS, &err) != 1)
		test_failed(place, "no completion for job %" PRIu64 ": %s", tag, err.message);
	require_eq_at(place, "the next tag", (int64_t)done.tag, (int64_t)tag);
	if (must_succeed && done.error.code)
		test_failed(place, "job %" PRIu64 " failed: %s", tag, done.error.message);
	return done;
}

gpujob_arg words(const gpujob_memory *memory, uint64_t first, uint64_t count)
{
	return gpujob_slice(memory, first * sizeof(uint32_t), count * sizeof(uint32_t));
}

uint32_t *fill_pattern(gpujob_memory *region, uint32_t seed)
{
	uint32_t *data = gpujob_data(region);
	uint64_t count = gpujob_size(region) / sizeof *data;
	for (uint64_t i = 0; i < count; i++)
		data[i] = pattern(seed, i);
	return data;
}

void require_service(gpujob *client)
{
	enum { WORDS = 1000 };
	gpujob_memory *region = region_new(client, WORDS * 4);
	gpujob_memory *buffer = buffer_new(client, WORDS * 4);
	gpujob_queue *queue = queue_new(client);
	const uint32_t *data = fill_pattern(region, 77);

	copy(queue, 0, gpujob_all(buffer), gpujob_all(region));
	run(queue, 1, kernel_named(client, "memory.affine"), gpujob_all(buffer), gpujob_all(region),
	    gpujob_integer(3));
	finish(queue);
	require_each(data, WORDS, pattern(77, i) * 3);

	gpujob_queue_free(queue);
	gpujob_memory_free(buffer);
	gpujob_memory_free(region);
}
