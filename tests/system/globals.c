/* A kernel's device globals. tests/plugin/ declares them. */
#include "tests/system/harness/rig.h"

static const double initial[16] = { 42, 0.5, 1.5, 2.5, 3.5, -1, -2, -3, -4, -5, 11, 12, 13, 21, 22, 23 };

static gpujob_memory *global(gpujob *client, int device, const char *name)
{
	gpujob_memory *memory;
	ok(gpujob_global(client, device, name, &memory, &err));
	return memory;
}

static void require_kernel_sees(gpujob *client, gpujob_queue *queue, const double *expected)
{
	gpujob_memory *out = region_new(client, sizeof initial);
	run(queue, 0, kernel_named(client, "test.globals"), gpujob_all(out));
	finish(queue);
	const double *seen = gpujob_data(out);
	require_each(seen, COUNT(initial), expected[i]);
}

SystemTest(globals, kernels_see_initial_values_and_those_copied_in_come_back_unchanged)
{
	const struct {
		const char *name, *type;
		const void *value;
		size_t size;
	} globals[] = {
		{ "test.scalar", "u32", &(uint32_t){ 1 }, 4 },
		{ "test.vector", "f32", (float[]){ 2, 3, 4, 5 }, 16 },
		{ "test.row", "i16", (int16_t[]){ 6, 7, 8, 9, 10 }, 10 },
		{ "test.table", "f64", (double[]){ 11, 12, 13, 14, 15, 16 }, 48 },
	};
	gpujob *client = rig_client();
	int device = other_device(client);
	gpujob_queue *queue = queue_on(client, device);
	require_kernel_sees(client, queue, initial);

	for (size_t k = 0; k < COUNT(globals); k++) {
		gpujob_memory *memory = global(client, device, globals[k].name);
		gpujob_memory *value = region_new(client, globals[k].size);
		require_text(gpujob_type(memory), globals[k].type);
		memcpy(gpujob_data(value), globals[k].value, globals[k].size);
		copy(queue, 0, gpujob_all(memory), gpujob_all(value));
	}
	require_kernel_sees(client, queue,
			    (double[]){ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16 });
	for (size_t k = 0; k < COUNT(globals); k++) {
		const void *back =
			download(client, queue, gpujob_all(global(client, device, globals[k].name)));
		require(memcmp(back, globals[k].value, globals[k].size) == 0);
	}
	gpujob_view table = gpujob_view_of(global(client, device, "test.table"));
	require(table.rank == 2 && table.shape[0] == 2 && table.shape[1] == 3);
}

static uint64_t incremented(gpujob *client, int device, gpujob_arg scalar)
{
	gpujob_queue *queue = queue_on(client, device);
	run(queue, 0, kernel_named(client, "test.increment"), scalar);
	return reap_ok(queue, 0).results[0];
}

SystemTest(globals, each_client_has_its_own_on_each_device_and_it_keeps_its_value)
{
	gpujob *client = rig_client();
	require_eq(incremented(client, 0, gpujob_none()), 43);
	require_eq(incremented(client, 0, gpujob_all(words_on(client, 0, GPUJOB_SCRATCH, 1))), 1);
	require_eq(incremented(client, 0, gpujob_none()), 44);
	require_eq(incremented(client, other_device(client), gpujob_none()), other_device(client) ? 43 : 45);

	gpujob *neighbour = client_new("neighbour");
	require_kernel_sees(neighbour, queue_on(neighbour, 0), initial);
	gpujob_memory *none;
	refused(gpujob_global(client, 0, "test.nothing", &none, &err), -ENOENT, "test.nothing");
	refused(gpujob_global(client, 99, "test.scalar", &none, &err), -ENOENT, "device");
}
