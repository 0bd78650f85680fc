/* Frame specs, grids, and kernels on them. */
#include "tests/system/harness/rig.h"

static const gpujob_properties gpu = {
	.warp_size = 32,
	.max_threads = 1024,
	.max_threads_per_axis = { 1024, 1024, 64 },
	.max_blocks = UINT32_MAX,
	.max_blocks_per_axis = { INT32_MAX, 65535, 65535 },
	.vector_bytes = 16,
	.pipelines = 2,
};

/* Lists of extents end with 0. */
static uint32_t rank_of(const uint64_t *extents)
{
	uint32_t rank = 0;
	while (extents[rank])
		rank++;
	return rank;
}

static gpujob_frame_spec spec_for(const gpujob_properties *device, uint32_t item_size,
				  const uint64_t *extents)
{
	gpujob_frame_spec spec;
	ok(gpujob_frame_spec_for(device, item_size, extents, rank_of(extents), &spec, &err));
	return spec;
}

SystemTest(geometry, frame_specs_are_those_that_alpaka_gives)
{
	static const struct {
		uint64_t extents[5];
		uint32_t warp_size, elements_per_thread;
		uint64_t frame[4], frames[4];
	} rows[] = {
		{ { 1 }, 32, 8, { 1 }, { 1 } },
		{ { 31 }, 32, 8, { 16 }, { 1 } },
		{ { 129 }, 32, 8, { 128 }, { 1 } },
		{ { 513 }, 32, 8, { 512 }, { 1 } },
		{ { 36328 }, 32, 8, { 512 }, { 8 } },
		{ { 1000000 }, 32, 8, { 512 }, { 244 } },
		{ { 1000000 }, 32, 4, { 512 }, { 488 } },
		{ { 1000000 }, 32, 32, { 512 }, { 61 } },
		{ { 5000000000 }, 32, 8, { 512 }, { 1220703 } },
		{ { 3, 4 }, 32, 8, { 2, 4 }, { 1, 1 } },
		{ { 128, 129 }, 32, 8, { 16, 32 }, { 8, 1 } },
		{ { 1080, 1920 }, 32, 8, { 16, 32 }, { 67, 7 } },
		{ { 100000, 3 }, 32, 8, { 256, 2 }, { 390, 1 } },
		{ { 17, 19, 23 }, 32, 8, { 8, 4, 16 }, { 2, 4, 1 } },
		{ { 256, 256, 256 }, 32, 4, { 4, 4, 32 }, { 64, 64, 2 } },
		{ { 4, 8, 16, 31 }, 32, 8, { 2, 4, 4, 16 }, { 2, 2, 4, 1 } },
		{ { 1024, 1024 }, 64, 8, { 8, 64 }, { 128, 2 } },
		{ { 100000 }, 1, 32, { 512 }, { 6 } },
		{ { 1080, 1920 }, 1, 32, { 16, 32 }, { 67, 1 } },
		{ { 256, 256, 256 }, 1, 16, { 8, 8, 8 }, { 32, 32, 2 } },
		{ { 3, 4, 5 }, 1, 32, { 2, 4, 4 }, { 1, 1, 1 } },
	};
	static const gpujob_properties avx2 = { .vector_bytes = 32, .pipelines = 4 };
	for (size_t row = 0; row < COUNT(rows); row++) {
		gpujob_properties device = rows[row].warp_size == 1 ? avx2 : gpu;
		device.warp_size = rows[row].warp_size;
		uint32_t item_size = device.vector_bytes * device.pipelines / rows[row].elements_per_thread;
		gpujob_frame_spec spec = spec_for(&device, item_size, rows[row].extents);
		require_eq(spec.rank, rank_of(rows[row].extents));
		require_each(spec.frame, spec.rank, rows[row].frame[i]);
		require_each(spec.frames, spec.rank, rows[row].frames[i]);
	}
}

SystemTest(geometry, a_frame_spec_has_the_axes_of_its_extents_and_never_exceeds_them)
{
	gpujob *client = rig_client();
	const gpujob_properties device = properties_of(client, other_device(client));
	for (uint32_t seed = 0; seed < 2000; seed++) {
		uint64_t extents[GPUJOB_MAX_AXES + 1] = { 0 };
		for (uint32_t axis = 0; axis <= seed % GPUJOB_MAX_AXES; axis++)
			extents[axis] = 1 + (pattern(seed, seed + axis) >> (12 + pattern(seed, axis) % 20));
		gpujob_frame_spec spec = spec_for(&device, 1 + seed % 37, extents);
		require_eq(spec.rank, rank_of(extents));
		for (uint32_t axis = 0; axis < spec.rank; axis++) {
			require(spec.frames[axis] >= 1 && spec.frame[axis] >= 1);
			require(spec.frames[axis] * spec.frame[axis] <= extents[axis]);
		}
	}

	gpujob_frame_spec spec;
	const uint64_t empty[] = { 100, 0 };
	ok(gpujob_frame_spec_for(&device, 4, empty, 2, &spec, &err));
	require_eq(spec.frames[1], 0);
	refused(gpujob_frame_spec_for(&device, 4, empty, 0, &spec, &err), -EINVAL, "rank");
	refused(gpujob_frame_spec_for(&device, 4, empty, GPUJOB_MAX_AXES + 1, &spec, &err), -EINVAL, "rank");
	refused(gpujob_frame_spec_for(&device, 0, empty, 2, &spec, &err), -EINVAL, "item_size");
}

SystemTest(geometry, a_grid_is_halved_clamped_and_flattened_to_fit_the_device)
{
	static const struct {
		gpujob_frame_spec spec;
		gpujob_grid grid;
	} rows[] = {
		{ { 2, { 67, 7 }, { 16, 32 } }, { { 7, 67, 1 }, { 32, 16, 1 } } },
		{ { 2, { 1, 1 }, { 64, 64 } }, { { 1, 1, 1 }, { 32, 32, 1 } } },
		{ { 3, { 1, 2, 3 }, { 16, 16, 16 } }, { { 3, 2, 1 }, { 16, 8, 8 } } },
		{ { 1, { 5 }, { 3000 } }, { { 5, 1, 1 }, { 750, 1, 1 } } },
		{ { 2, { 100000, 1 }, { 256, 2 } }, { { 1, 65535, 1 }, { 2, 256, 1 } } },
		{ { 3, { 1, 1, 1 }, { 512, 1, 1 } }, { { 1, 1, 1 }, { 1, 1, 64 } } },
		{ { 4, { 2, 2, 4, 1 }, { 2, 4, 4, 16 } }, { { 16, 1, 1 }, { 512, 1, 1 } } },
	};
	for (size_t row = 0; row < COUNT(rows); row++) {
		gpujob_grid grid = gpujob_grid_for(&gpu, &rows[row].spec);
		require_each(grid.blocks, 3, rows[row].grid.blocks[i]);
		require_each(grid.threads, 3, rows[row].grid.threads[i]);
	}
}

SystemTest(geometry, a_kernel_with_no_arguments_runs_on_the_grid_that_it_is_given)
{
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, other_device(client));
	const gpujob_kernel *census = kernel_named(client, "test.census");
	ok(gpujob_run(queue, 0, census, NULL, 0, &err));
	require_eq(reap_ok(queue, 0).results[0], 1);
	ok(gpujob_launch(queue, 1, census, &(gpujob_grid){ { 2, 3, 0 }, { 5, 7, 2 } }, NULL, 0, &err));
	require_eq(reap_ok(queue, 1).results[0], on_cuda() ? 2 * 3 * 5 * 7 * 2 : 1);

	uint32_t most = properties_of(client, other_device(client)).max_threads;
	ok(gpujob_launch(queue, 2, census, &(gpujob_grid){ { 1 }, { most, 2 } }, NULL, 0, &err));
	refused(gpujob_queue_wait(queue, PATIENCE_MS, &err), -EINVAL, "threads");
}

static void require_indices(gpujob *client, gpujob_queue *queue, const uint64_t *extents, gpujob_grid grid)
{
	uint32_t rank = rank_of(extents), index[GPUJOB_MAX_AXES] = { 0 };
	gpujob_arg args[2 + GPUJOB_MAX_AXES] = { [1] = gpujob_integer(rank) };
	uint64_t elements = 1;
	for (uint32_t axis = 0; axis < rank; axis++) {
		args[2 + axis] = gpujob_integer((int64_t)extents[axis]);
		elements *= extents[axis];
	}
	gpujob_memory *out = words_on(client, GPUJOB_HOST, GPUJOB_MAPPED, elements * rank);
	const uint32_t *data = fill_pattern(out, 0);
	args[0] = gpujob_all(out);
	ok(gpujob_launch(queue, 0, kernel_named(client, "test.index"), &grid, args, 2 + rank, &err));
	finish(queue);

	for (; elements--; data += rank) {
		require_each(data, rank, index[i]);
		for (uint32_t axis = rank; axis-- > 0 && ++index[axis] == extents[axis];)
			index[axis] = 0;
	}
	gpujob_memory_free(out);
}

SystemTest(geometry, kernels_of_one_to_seven_axes_write_each_elements_own_index)
{
	static const uint64_t problems[][8] = {
		{ 1 },
		{ 36328 },
		{ 128, 129 },
		{ 17, 19, 23 },
		{ 4, 8, 16, 31 },
		{ 3, 5, 7, 3, 11 },
		{ 2, 3, 5, 3, 7, 9 },
		{ 3, 2, 3, 5, 2, 7, 5 },
	};
	gpujob *client = rig_client();
	const gpujob_properties device = properties_of(client, other_device(client));
	gpujob_queue *queue = queue_on(client, device.index);
	for (size_t k = 0; k < COUNT(problems); k++) {
		gpujob_frame_spec spec = spec_for(&device, 4, problems[k]);
		require_indices(client, queue, problems[k], gpujob_grid_for(&device, &spec));
		require_indices(client, queue, problems[k], (gpujob_grid){ { 2, 3, 2 }, { 5, 2, 3 } });
	}
}
