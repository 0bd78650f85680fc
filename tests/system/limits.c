/* Limits that are set, and resources that run out. Each refusal names its cause. */
#include "tests/system/harness/rig.h"

#include <sched.h>
#include <sys/mount.h>

SystemTest(limits, a_refusal_names_the_limit_its_use_and_the_setting_and_freeing_makes_room)
{
	daemon_start(.args = "--limits.client.pinned_bytes 3M --limits.client.device_bytes 1M "
			     "--limits.client.queues 1");
	gpujob *client = client_new("greedy");
	gpujob_memory *region = region_new(client, 2 * MIB), *buffer = buffer_new(client, MIB), *more;
	gpujob_queue *queue = queue_new(client), *another;
	refused(gpujob_region_new(client, 2 * MIB, &more, &err), -EDQUOT,
		"has 2097152 pinned_bytes in use and asks for 2097152 more, but the limit is 3145728: free "
		"some, or raise limits.client.pinned_bytes");
	refused(gpujob_buffer_new(client, 0, 1, &more, &err), -EDQUOT, "limits.client.device_bytes");
	refused(gpujob_queue_new(client, 0, NULL, &another, &err), -EDQUOT, "limits.client.queues");
	require_service(client_new("neighbour"));

	gpujob_memory_free(region);
	gpujob_memory_free(buffer);
	gpujob_queue_free(queue);
	region_new(client, 3 * MIB);
	buffer_new(client, MIB);
	queue_new(client);
}

SystemTest(limits, a_users_clients_and_named_buffers_share_its_limits)
{
	daemon_start(.args = "--limits.user.clients 2 --limits.user.device_bytes 1M "
			     "--limits.user.pinned_bytes 1M --limits.user.queues 1");
	gpujob *first = client_new("first"), *second = client_new("second"), *third;
	refused(gpujob_connect(NULL, "third", &third, &err), -EDQUOT, "limits.user.clients");
	region_new(first, MIB);
	queue_new(first);
	ok(gpujob_buffer_name(buffer_new(first, MIB), "kept", 0, &err));
	gpujob_memory *more;
	gpujob_queue *queue;
	refused(gpujob_region_new(second, 1, &more, &err), -EDQUOT, "limits.user.pinned_bytes");
	refused(gpujob_queue_new(second, 0, NULL, &queue, &err), -EDQUOT, "limits.user.queues");

	client_close(first);
	eventually(status_number("clients") == 1);
	region_new(client_new("third"), MIB);
	refused(gpujob_buffer_new(second, 0, 1, &more, &err), -EDQUOT, "limits.user.device_bytes");
	ok(gpujob_buffer_remove(second, "kept", &err));
	buffer_new(second, MIB);
}

/* For this test and its children only. */
static void mount_shm_of_a_container(void)
{
	skip_unless(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0,
		    "it takes root to mount a small /dev/shm");
	require(mount("shm", "/dev/shm", "tmpfs", 0, "size=64M") == 0);
}

SystemTest(limits, a_small_shm_shrinks_the_default_pool_and_a_full_one_is_named)
{
	mount_shm_of_a_container();
	daemon_start(.default_pool = true);
	gpujob *client = client_new("contained");
	gpujob_memory *region;
	refused(gpujob_region_new(client, 100 * MIB, &region, &err), -ENOSPC, "--shm-size");

	gpujob_memory *regions[64];
	size_t count = 0;
	gpujob_error error;
	for (; gpujob_region_new(client, 3 * MIB, &regions[count], &error) == 0; count++)
		fill_pattern(regions[count], 1); /* a page that was only promised would be a SIGBUS */
	require_error(&error, -ENOSPC, "/dev/shm");
	require(count >= 16);

	gpujob_queue *queue = queue_new(client);
	copy(queue, 0, gpujob_all(regions[0]), gpujob_all(regions[count - 1]));
	reap_ok(queue, 0);
	gpujob_memory_free(regions[count - 1]);
	eventually(gpujob_region_new(client, 3 * MIB, &region, NULL) == 0);
}

SystemTest(limits, a_pool_that_was_asked_for_and_does_not_fit_stops_the_start)
{
	mount_shm_of_a_container();
	require_eq(daemon_attempt(.args = "--pool 2x64M"), 1);
	require_text(output(), "the pool needs 134217728 bytes");
	require_text(output(), "--shm-size");
}

SystemTest(limits, pinning_that_is_refused_is_named_and_the_client_carries_on)
{
	skip_unless(on_simulator(), "only the simulator refuses on request");
	daemon_start(.simulator = "--fail=cuMemHostRegister:1=OUT_OF_MEMORY");
	gpujob *client = client_new("pinner");
	gpujob_memory *region;
	refused(gpujob_region_new(client, MIB, &region, &err), -ENOMEM, "refused to pin 1048576 bytes");
	require_service(client);
	daemon_kill(); /* The injected failure is a report, which a clean stop does not allow. */
}

SystemTest(limits, exhausted_device_memory_is_named_and_the_client_carries_on)
{
	daemon_start();
	gpujob *client = client_new("greedy");
	gpujob_memory *buffer;
	refused(gpujob_buffer_new(client, 0, properties_of(client, 0).memory_total, &buffer, &err), -ENOMEM,
		on_cuda() ? "out of device memory" : "out of host memory");
	require_service(client);
}

SystemTest(limits, a_driver_that_is_too_old_is_named)
{
	skip_unless(on_simulator(), "only the simulator has an old driver");
	require_eq(daemon_attempt(.simulator = "--driver-version=11040"), 1);
	require_text(output(), "too old");
	require_text(output(), "11.4");
}
