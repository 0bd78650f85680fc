/* Regions, buffers and the pool. */
#include "tests/system/harness/harness.h"

SystemTest(memory, a_region_comes_from_the_smallest_pool_that_fits_and_the_pool_refills)
{
	daemon_start(.args = "--pool 2x1M,1x4M");
	require_eq(status_number("pools.0.segment_size"), MIB);
	require_eq(status_number("pools.0.ready"), 2);
	require_eq(status_number("pools.1.ready"), 1);

	gpujob *client = client_new("pooled");
	require_eq(gpujob_size(region_new(client, MIB - 100)), MIB - 100);
	require_eq(status_number("pools.0.taken"), 1);
	require_eq(status_number("pools.1.taken"), 0);
	region_new(client, 3 * MIB);
	require_eq(status_number("pools.1.taken"), 1);
	region_new(client, 5 * MIB);
	require_eq(status_number("pools.0.taken") + status_number("pools.1.taken"), 2);
	require_eq(status_number("pools.0.ready"), 1);
	client_close(client);
	eventually(status_number("pools.0.ready") == 2 && status_number("pools.1.ready") == 1);
}

SystemTest(memory, more_regions_than_the_pool_holds_are_all_distinct_and_usable)
{
	enum { REGIONS = 8 };
	daemon_start(.args = "--pool 2x1M");
	gpujob *client = client_new("greedy");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *regions[REGIONS];
	for (int k = 0; k < REGIONS; k++)
		regions[k] = region_new(client, MIB);
	for (int k = 0; k < REGIONS; k++)
		fill_pattern(regions[k], k);
	for (int k = 1; k < REGIONS; k++)
		copy(queue, k, gpujob_all(regions[k - 1]), gpujob_all(regions[k]));
	finish(queue);
	for (int k = 1; k < REGIONS; k++) {
		const uint32_t *data = gpujob_data(regions[k - 1]);
		require_each(data, MIB / 4, pattern(k, i));
	}
}

SystemTest(memory, new_memory_never_shows_its_last_owners_bytes)
{
	daemon_start(.args = "--pool 1x1M");
	for (int round = 0; round < 4; round++) {
		uint64_t size = round < 2 ? MIB : MIB + 12; /* from the pool, then not */
		eventually(status_number("clients") == 0 && status_number("pools.0.ready") == 1);
		gpujob *client = client_new("tenant");
		gpujob_queue *queue = queue_new(client);
		gpujob_memory *region = region_new(client, size), *buffer = buffer_new(client, size);
		const uint32_t *data = gpujob_data(region);
		require_each(data, size / 4, 0);
		require(!gpujob_data(buffer));

		fill_pattern(region, round);
		copy(queue, 0, gpujob_all(region), gpujob_all(buffer));
		finish(queue);
		require_each(data, size / 4, 0);

		fill_pattern(region, round);
		copy(queue, 1, gpujob_all(buffer), gpujob_all(region));
		finish(queue);
		client_close(client);
	}
}

SystemTest(memory, freed_memory_lives_until_its_jobs_are_done)
{
	enum { WORDS = 50000 };
	daemon_start();
	gpujob *client = client_new("hasty");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, WORDS * 4);
	gpujob_memory *buffer = buffer_new(client, WORDS * 4);
	gpujob_arg freed = gpujob_all(buffer);
	fill_pattern(in, 4);

	worker_pause();
	copy(queue, 0, gpujob_all(buffer), gpujob_all(in));
	copy(queue, 1, gpujob_all(out), gpujob_all(buffer));
	gpujob_memory_free(in);
	gpujob_memory_free(buffer);
	eventually(status_number("clients.0.buffers") == 0);
	worker_resume();
	finish(queue);
	const uint32_t *data = gpujob_data(out);
	require_each(data, WORDS, pattern(4, i));

	eventually(status_number("devices.0.buffer_bytes") == 0 &&
		   status_number("region_bytes") == WORDS * 4);
	copy(queue, 2, gpujob_all(out), freed);
	gpujob_completion done = reap(queue, 2);
	require_error(&done.error, -ENOENT, "from");
}

SystemTest(memory, impossible_sizes_are_refused_and_the_client_carries_on)
{
	daemon_start(.args = "--limits.user.pinned_bytes none");
	gpujob *client = client_new("immodest");
	gpujob_memory *memory = NULL;
	const uint64_t petabyte = (uint64_t)1 << 50;
	refused(gpujob_region_new(client, petabyte, &memory, &err), -ENOSPC, "/dev/shm");
	refused(gpujob_buffer_new(client, 0, petabyte, &memory, &err), -ENOMEM, "memory");
	refused(gpujob_region_new(client, UINT64_MAX, &memory, &err), -EINVAL, "size");
	refused(gpujob_buffer_new(client, 99, 4096, &memory, &err), -ENOENT, "device");
	require(!memory);
	require_eq(status_number("region_bytes"), 0);
	require_service(client);
}
