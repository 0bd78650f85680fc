/* Sizes and offsets that do not fit in 32 bits. */
#include "tests/system/harness/rig.h"

SystemTest(huge, a_buffer_above_4_gib_works_from_end_to_end)
{
	enum { ROWS = 4100, ROW_WORDS = MIB / 4, WORDS = 4 * ROW_WORDS };
	const uint64_t across = (1ULL << 30) - WORDS / 2; /* in words: half of them lie above 4 GiB */
	skip_unless(test_transport() == GPUJOB_RING, "once for each back end is enough");

#ifdef __SANITIZE_ADDRESS__
	skip_unless(!on_simulator(), "the simulator takes ten seconds to clear it, and once is enough");
#endif
	daemon_start(.simulator = "--memory=4800M");
	gpujob *client = client_new("huge");
	uint64_t room;
	ok(gpujob_device_free_memory(client, 0, &room, &err));
	skip_unless(room > (uint64_t)(ROWS + 200) * MIB, "the device has less than 4.2 GiB free");

	gpujob_queue *queue = queue_on(client, 0);
	gpujob_memory *buffer = memory_on(client, 0, .type = "u32", .rank = 2, .shape = { ROWS, ROW_WORDS });
	require_eq(gpujob_size(buffer), (uint64_t)ROWS * MIB);
	gpujob_memory *region = region_new(client, WORDS * 4);
	fill_pattern(region, 1);
	run(queue, 0, kernel_named(client, "memory.affine"), gpujob_all(region), words(buffer, across, WORDS),
	    gpujob_integer(3));
	const uint32_t *data = download(client, queue, words(buffer, across, WORDS));
	require_each(data, WORDS, pattern(1, i) * 3);
	data = download(client, queue, words(buffer, 0, WORDS)); /* where offsets would wrap to */
	require_each(data, WORDS, 0);
	fill_words(queue, 0, words(buffer, across, WORDS), 0);

	/* A word in each row, so that one job spans the whole buffer. */
	gpujob_view column = gpujob_view_of(buffer), line = gpujob_view_of(region);
	column.rank = 1;
	line.item_size = line.pitch[0] = 4;
	line.shape[0] = ROWS;
	ok(gpujob_copy_view(queue, 0, &column, &line, &err));
	line.offset = ROWS * 4;
	ok(gpujob_copy_view(queue, 0, &line, &column, &err));
	data = download(client, queue, words(buffer, (uint64_t)(ROWS - 1) * ROW_WORDS, 2));
	require(data[0] == pattern(1, ROWS - 1) && data[1] == 0);
	data = gpujob_data(region);
	require_each(data, 2 * ROWS, pattern(1, i % ROWS));

	/* The simulator would need too long for every row. */
	uint64_t first = on_simulator() ? ROWS - 6 : 0, total = 0;
	for (uint64_t row = first; row < ROWS; row++)
		total += pattern(1, row);
	run(queue, 1, kernel_named(client, "memory.sum"),
	    words(buffer, first * ROW_WORDS, (ROWS - first) * ROW_WORDS));
	require_eq(reap_ok(queue, 1).results[0], total);
}
