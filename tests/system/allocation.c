/* The kinds of memory: their layout, who can address them, and how long they live. */
#include "tests/system/harness/rig.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { WORDS = 5000 };

#define for_each_kind(kind) \
	for (enum gpujob_memory_kind kind = GPUJOB_SCRATCH; (kind) <= GPUJOB_MAPPED; (kind)++)

static uint64_t sum_of(gpujob *client, gpujob_queue *queue, gpujob_arg slice)
{
	finish(queue);
	run(queue, 0, kernel_named(client, "memory.sum"), slice);
	return reap_ok(queue, 0).results[0];
}

SystemTest(allocation, every_kind_accepts_zero_elements)
{
	gpujob *client = rig_client();
	int device = other_device(client);
	gpujob_queue *queue = queue_on(client, device);
	for_each_kind(kind)
	{
		for (int axis = 0; axis < 2; axis++) {
			gpujob_memory *empty = memory_on(client, device, kind, "u32", .rank = 2,
							 .shape = { 7 * axis, 7 * !axis }, .pitched = true);
			const gpujob_view view = gpujob_view_of(empty);
			require_eq(gpujob_size(empty), 0);
			ok(gpujob_memset(queue, 0, &view, 1, &err));
			ok(gpujob_copy_view(queue, 0, &view, &view, &err));
			require_eq(sum_of(client, queue, gpujob_all(empty)), 0);
			gpujob_memory_free(empty);
		}
	}
}

SystemTest(allocation, every_row_starts_at_the_advertised_alignment)
{
	gpujob *client = rig_client();
	const gpujob_properties device = properties_of(client, other_device(client));
	for_each_kind(kind)
	{
		uint64_t alignment = kind >= GPUJOB_REGION ? 128 : device.row_alignment;
		gpujob_memory *memory = memory_on(client, device.index, kind, "f32", .rank = 5,
						  .shape = { 2, 3, 5, 7, 67 }, .pitched = true);
		const gpujob_view view = gpujob_view_of(memory);
		require_text(gpujob_type(memory), "f32");
		require(view.rank == 5 && view.item_size == 4 && view.offset == 0 && view.pitch[4] == 4);
		require_eq(view.pitch[3], (67 * 4 + alignment - 1) / alignment * alignment);
		require_each(view.pitch, 3, view.shape[i + 1] * view.pitch[i + 1]);
		require_eq(gpujob_size(memory), 2 * view.pitch[0]);
		require_eq((uintptr_t)gpujob_data(memory) % alignment, 0);
	}

	gpujob_memory *dense = memory_on(client, device.index, .item_size = 12, .rank = 2, .shape = { 7, 3 });
	require(!gpujob_type(dense) && gpujob_view_of(dense).pitch[0] == 36 && gpujob_size(dense) == 7 * 36);
	require_eq(gpujob_size(memory_on(client, device.index, .type = "c128", .pitched = true)), 16);
}

SystemTest(allocation, a_description_that_makes_no_sense_is_refused)
{
	const struct {
		gpujob_memory_options options;
		int code;
		const char *named;
	} mistakes[] = {
		{ { .type = "float" }, -EINVAL, "type" },
		{ { .type = "f32", .item_size = 8 }, -EINVAL, "item_size" },
		{ { .rank = 6 }, -EINVAL, "rank" },
		{ { .type = "u64", .rank = 2, .shape = { 1ULL << 40, 1ULL << 40 } }, -ENOMEM, "shape" },
		{ { GPUJOB_REGION, .rank = 2, .shape = { 1ULL << 58, 1 }, .pitched = true },
		  -ENOMEM,
		  "shape" },
		{ { .rank = 1, .shape = { UINT64_MAX } }, -EINVAL, "shape" },
	};
	daemon_start();
	gpujob *client = client_new("confused");
	gpujob_memory *memory = NULL;
	for (size_t i = 0; i < COUNT(mistakes); i++)
		refused(gpujob_memory_new(client, 0, &mistakes[i].options, &memory, &err), mistakes[i].code,
			mistakes[i].named);
	require(!memory);
}

SystemTest(allocation, the_accessibility_table_holds_and_kernels_read_what_it_allows)
{
	gpujob *client = rig_client();
	int home = other_device(client);
	gpujob_queue *queues[] = { queue_on(client, 0), queue_on(client, home) };
	for_each_kind(kind)
	{
		bool is_region = kind >= GPUJOB_REGION;
		gpujob_memory *memory = words_on(client, home, kind, WORDS);
		require_eq(gpujob_memory_device(memory), is_region ? GPUJOB_HOST : home);
		require_eq(gpujob_accessible(memory, GPUJOB_HOST), is_region);
		require_eq(gpujob_data(memory) != NULL, is_region);
		require(!gpujob_accessible(memory, 99));

		fill_words(queues[1], 0, gpujob_all(memory), 3);
		finish(queues[1]);
		for (int device = 0; device <= home; device++) {
			bool in_place = is_region ? kind == GPUJOB_MAPPED || !on_cuda() : device == home;
			require_eq(gpujob_accessible(memory, device), in_place);
			if (in_place || is_region)
				require_eq(sum_of(client, queues[device > 0], gpujob_all(memory)), 3 * WORDS);
		}
	}
}

SystemTest(allocation, kernels_use_mapped_memory_without_a_copy)
{
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, other_device(client));
	gpujob_memory *in = words_on(client, GPUJOB_HOST, GPUJOB_MAPPED, WORDS);
	gpujob_memory *out = words_on(client, GPUJOB_HOST, GPUJOB_MAPPED, WORDS);
	const uint32_t *data = gpujob_data(out);
	fill_pattern(in, 5);
	run(queue, 0, kernel_named(client, "memory.affine"), gpujob_all(in), gpujob_all(out),
	    gpujob_integer(9));
	finish(queue);
	require_each(data, WORDS, pattern(5, i) * 9);
	daemon_stop();
	if (on_simulator())
		require(simulator_total("bytes.host_to_device") + simulator_total("bytes.device_to_host") <
			WORDS);
}

SystemTest(allocation, a_buffer_dropped_under_a_pending_kernel_lives_on_and_is_freed_once)
{
	gpujob *client = rig_client();
	int device = other_device(client);
	const char *bytes_in_use = format("devices.%d.buffer_bytes", device);
	gpujob_queue *queue = queue_on(client, device);
	gpujob_memory *out = region_new(client, WORDS * 4);
	const uint32_t *data = gpujob_data(out);
	words_on(client, device, GPUJOB_SCRATCH, 1);
	int64_t bystander = status_number(bytes_in_use);

	for_each_kind(kind)
	{
		struct gate *gate = gate_in(queue);
		gpujob_memory *memory = words_on(client, device, kind, WORDS);
		require_eq(gpujob_memory_retain(memory), 2);
		require_eq(gpujob_memory_retain(memory), 3);
		gpujob_memory_free(memory);
		gpujob_memory_free(memory);
		require_eq(status_number("clients.0.buffers") + status_number("clients.0.regions"), 3);

		fill_words(queue, 0, gpujob_all(memory), kind + 1);
		run(queue, 0, kernel_named(client, "memory.affine"), gpujob_all(memory), gpujob_all(out),
		    gpujob_integer(2));
		gpujob_memory_free(memory);
		/* If it had gone, this one would take its place. */
		gpujob_memory_free(words_on(client, device, kind, WORDS));
		gate_open(gate);
		finish(queue);
		require_each(data, WORDS, 2 * (kind + 1));
		eventually(status_number(bytes_in_use) == bystander &&
			   status_number("region_bytes") == WORDS * 4);
	}
}

SystemTest(allocation, no_kind_shows_the_bytes_of_an_earlier_owner)
{
	rig_start(.args = "--pool 2x1M");
	for (int tenant = 0; tenant < 3; tenant++) {
		gpujob *client = client_new("tenant");
		gpujob_queue *queue = queue_on(client, other_device(client));
		for_each_kind(kind)
		{
			/* The padding belongs to the memory too. */
			gpujob_memory *memory = memory_on(client, other_device(client), kind, "u32",
							  .rank = 2, .shape = { 100, 33 }, .pitched = true);
			require_eq(sum_of(client, queue, gpujob_all(memory)), 0);
			fill_words(queue, 0, gpujob_all(memory), 0xdeadbeef);
			finish(queue);
			if (tenant == 1)
				gpujob_memory_free(memory);
		}
		client_close(client);
		eventually(status_number("clients") == 0 && status_number("region_bytes") == 0);
	}
}

static int segment_of(bool named, off_t size)
{
	const char *name = format("/gpujob-test-%d", getpid());
	int fd =
		named ? shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600) : memfd_create("frames", MFD_CLOEXEC);
	require(fd >= 0 && (!named || shm_unlink(name) == 0) && ftruncate(fd, size) == 0);
	return fd;
}

SystemTest(allocation, a_registered_segment_is_used_in_the_programs_own_pages)
{
	enum { SIZE = 2 * WORDS * 4 };
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, other_device(client));
	for (int variant = 0; variant < 4; variant++) {
		int fd = segment_of(variant % 2, SIZE);
		uint32_t *own = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		require(own != MAP_FAILED);
		for (int i = 0; i < WORDS; i++)
			own[i] = pattern(variant, i);

		gpujob_memory *region;
		ok(gpujob_region_register(client, fd, variant / 2 ? GPUJOB_MAPPED : GPUJOB_REGION, &region,
					  &err));
		require(close(fd) == 0);
		require_eq(gpujob_size(region), SIZE);
		require_eq(gpujob_accessible(region, 0), variant / 2 || !on_cuda());
		run(queue, 0, kernel_named(client, "memory.affine"), words(region, 0, WORDS),
		    words(region, WORDS, WORDS), gpujob_integer(3));
		finish(queue);
		gpujob_memory_free(region);
		eventually(status_number("region_bytes") == 0);
		require_each(own, 2 * WORDS, pattern(variant, i % WORDS) * (i < WORDS ? 1 : 3));
		munmap(own, SIZE);
	}
}

SystemTest(allocation, only_writable_shared_memory_can_be_registered)
{
	daemon_start();
	gpujob *client = client_new("mistaken");
	gpujob_memory *region = NULL;
	int fd = segment_of(false, 4096), ends[2];
	int read_only = open(format("/proc/self/fd/%d", fd), O_RDONLY | O_CLOEXEC);
	require(read_only >= 0 && pipe(ends) == 0);
	refused(gpujob_region_register(client, fd, GPUJOB_DURABLE, &region, &err), -EINVAL, "kind");
	refused(gpujob_region_register(client, ends[0], GPUJOB_REGION, &region, &err), -EINVAL, "shm_open");
	refused(gpujob_region_register(client, read_only, GPUJOB_REGION, &region, &err), -EACCES, "writing");
	refused(gpujob_region_register(client, -1, GPUJOB_REGION, &region, &err), -EBADF, "");
	require(!region);
	ok(gpujob_region_register(client, fd, GPUJOB_REGION, &region, &err));
	require_eq(gpujob_size(region), 4096);
}

SystemTest(allocation, a_shape_whose_rank_was_forgotten_is_refused)
{
	gpujob_memory *image;
	const gpujob_memory_options options = { .kind = GPUJOB_REGION,
						.type = "f32",
						.shape = { 512, 1024 } };
	refused(gpujob_memory_new(rig_client(), GPUJOB_HOST, &options, &image, &err), -EINVAL, "set rank");
}
