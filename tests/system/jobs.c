/* Each kind of job gives the right bytes, and touches no others. */
#include "tests/system/harness/harness.h"

SystemTest(jobs, copies_in_all_four_directions_at_any_alignment)
{
	static const uint64_t sizes[] = { 0, 1, 7, 4096, 100003 };
	enum { ROOM = 128 * KIB };
	daemon_start();
	gpujob *client = client_new("copier");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *source = region_new(client, ROOM), *staging = region_new(client, ROOM);
	gpujob_memory *first = buffer_new(client, ROOM), *second = buffer_new(client, ROOM);
	gpujob_memory *target = region_new(client, ROOM);
	const uint8_t *from = (uint8_t *)fill_pattern(source, 7);
	uint8_t *to = gpujob_data(target);

	for (size_t k = 0; k < COUNT(sizes); k++) {
		const uint64_t size = sizes[k];
		memset(to, 0xEE, ROOM);
		copy(queue, 0, gpujob_slice(first, 3, size), gpujob_slice(source, k, size));
		copy(queue, 1, gpujob_slice(second, 64, size), gpujob_slice(first, 3, size));
		copy(queue, 2, gpujob_slice(staging, ROOM - size, size), gpujob_slice(second, 64, size));
		copy(queue, 3, gpujob_slice(target, 5, size), gpujob_slice(staging, ROOM - size, size));
		finish(queue);
		require_each(to, ROOM, i >= 5 && i < 5 + size ? from[i - 5 + k] : 0xEE);
	}
}

SystemTest(jobs, boxes_are_copied_and_filled_and_the_gaps_are_untouched)
{
	enum { ROWS = 5, COLUMNS = 7, PITCH = 10, WORDS = ROWS * PITCH };
	daemon_start();
	gpujob *client = client_new("boxer");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *region = region_new(client, WORDS * 4), *buffer = buffer_new(client, WORDS * 4);
	const uint32_t *data = fill_pattern(region, 8);
	const gpujob_view dense = { gpujob_all(region).handle,  0, 4, 2, { ROWS, COLUMNS },
				    .pitch = { COLUMNS * 4, 4 } };
	const gpujob_view pitched = { gpujob_all(buffer).handle, 0, 4, 2, { ROWS, COLUMNS },
				      .pitch = { PITCH * 4, 4 } };
	const gpujob_view last_column = { pitched.handle, (PITCH - 1) * 4,       4, 1,
					  { ROWS },       .pitch = { PITCH * 4 } };

	ok(gpujob_copy_view(queue, 0, &pitched, &dense, &err));
	ok(gpujob_fill(queue, 1, &last_column, &(uint32_t){ 0x01020304 }, &err));
	copy(queue, 2, gpujob_all(region), gpujob_all(buffer));
	finish(queue);
	require_each(data, WORDS,
		     i % PITCH < COLUMNS      ? pattern(8, i / PITCH * COLUMNS + i % PITCH)
		     : i % PITCH == PITCH - 1 ? 0x01020304
					      : 0);
}

SystemTest(jobs, kernels_take_regions_buffers_and_scalars_and_return_results)
{
	enum { WORDS = 10007 };
	daemon_start();
	gpujob *client = client_new("runner");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, WORDS * 4);
	gpujob_memory *buffer = buffer_new(client, WORDS * 4);
	const gpujob_kernel *affine = kernel_named(client, "memory.affine");
	const gpujob_kernel *sum = kernel_named(client, "memory.sum");
	fill_pattern(in, 9);

	run(queue, 0, affine, gpujob_all(in), gpujob_all(buffer), gpujob_integer(3),
	    gpujob_integer(UINT32_MAX));
	run(queue, 1, kernel_named(client, "memory.accumulate"), gpujob_all(in), gpujob_all(buffer));
	run(queue, 2, affine, gpujob_all(buffer), gpujob_all(out), gpujob_integer(2), gpujob_none());
	run(queue, 3, sum, gpujob_all(out));
	run(queue, 4, sum, words(out, 0, 0));
	for (int job = 0; job < 3; job++)
		reap_ok(queue, job);
	const uint32_t *data = gpujob_data(out);
	require_each(data, WORDS, (pattern(9, i) * 4 - 1) * 2);

	uint64_t total = 0;
	for (int i = 0; i < WORDS; i++)
		total += data[i];
	require_eq(reap_ok(queue, 3).results[0], total);
	require_eq(reap_ok(queue, 4).results[0], 0);
}

SystemTest(jobs, jungfrau_words_become_photons_in_every_gain_stage)
{
	enum { PIXELS = 7, FRAMES = 3, MASKED = 6 };
	/* G0, G0 below the pedestal, G1, G2, saturated, a lost packet, and a masked pixel. */
	static const uint16_t frame[PIXELS] = { 3200,   1600, 0x4000 | 12400, 0xC000 | 13000, 0xC000,
						0xFFFF, 3200 };
	static const int16_t photons[PIXELS] = { 3, -1, 80, 800, INT16_MAX, INT16_MIN, INT16_MIN };
	static const float pedestals[3] = { 2000, 13600, 14000 };
	static const double gains[3] = { 40, -1.5, -0.125 };

	daemon_start();
	gpujob *client = client_new("jungfrau");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *pedestal = region_new(client, 3 * PIXELS * 4),
		      *gain = region_new(client, 3 * PIXELS * 8);
	gpujob_memory *mask = region_new(client, PIXELS), *table = buffer_new(client, 6 * PIXELS * 4);
	gpujob_memory *raw = region_new(client, FRAMES * sizeof frame);
	gpujob_memory *out = region_new(client, FRAMES * sizeof photons);
	for (int i = 0; i < 3 * PIXELS; i++) {
		((float *)gpujob_data(pedestal))[i] = pedestals[i / PIXELS];
		((double *)gpujob_data(gain))[i] = gains[i / PIXELS];
	}
	((uint8_t *)gpujob_data(mask))[MASKED] = 1;
	for (int i = 0; i < FRAMES * PIXELS; i++)
		((uint16_t *)gpujob_data(raw))[i] = frame[i % PIXELS];

	run(queue, 0, kernel_named(client, "jungfrau.prepare"), gpujob_all(pedestal), gpujob_all(gain),
	    gpujob_all(table), gpujob_real(10), gpujob_all(mask));
	run(queue, 1, kernel_named(client, "jungfrau.convert_i16"), gpujob_all(table), gpujob_all(raw),
	    gpujob_all(out));
	finish(queue);
	const int16_t *counts = gpujob_data(out);
	require_each(counts, FRAMES * PIXELS, photons[i % PIXELS]);
}
