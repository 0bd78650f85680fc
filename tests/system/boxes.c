/* Copies, memsets and fills of boxes, within a device and between two. Nothing around them may change. */
#include "tests/system/harness/mirror.h"

struct extents {
	uint32_t item_size, rank;
	uint64_t shape[GPUJOB_MAX_RANK];
};

static gpujob *client;
static gpujob_queue *queue;

static struct mirror mirror_of(gpujob_queue *home, enum gpujob_memory_kind kind, struct extents extents,
			       bool pitched)
{
	gpujob_memory_options options = { kind, .item_size = extents.item_size, .rank = extents.rank,
					  .pitched = pitched };
	memcpy(options.shape, extents.shape, sizeof options.shape);
	return mirror_new(client, home, options);
}

/* The box of `extents` that starts `margin` elements in on every axis. */
static gpujob_view inner(const struct mirror *mirror, struct extents extents, uint64_t margin)
{
	const uint64_t first[] = { margin, margin, margin, margin, margin };
	gpujob_view view;
	ok(gpujob_subview(&mirror->view, first, extents.shape, &view, &err));
	return view;
}

static struct extents grown(struct extents extents, uint64_t by)
{
	for (uint32_t axis = 0; axis < extents.rank; axis++)
		extents.shape[axis] += by;
	return extents;
}

static void copy_both(struct mirror *to, gpujob_view to_view, const struct mirror *from,
		      gpujob_view from_view)
{
	ok(gpujob_copy_view(queue, 0, &to_view, &from_view, &err));
	mirror_copy(to, &to_view, from, &from_view);
	require_mirrored(to, queue, format("a copy of rank %u", to_view.rank));
}

/* Sets the box, and checks. */
static void memset_and_fill(struct mirror *to, gpujob_view view)
{
	unsigned char item[32];
	memset(item, 0xa5, sizeof item);
	ok(gpujob_memset(queue, 0, &view, 0xa5, &err));
	mirror_fill(to, &view, item);
	require_mirrored(to, queue, format("a memset of rank %u", view.rank));

	for (size_t i = 0; i < sizeof item; i++)
		item[i] = (unsigned char)(i + 1);
	ok(gpujob_fill(queue, 0, &view, item, &err));
	mirror_fill(to, &view, item);
	require_mirrored(to, queue, format("a fill of rank %u", view.rank));
}

/* Host to device to device to host to host. With a margin, each box lies elsewhere in its memory. */
static void go_round(struct extents extents, uint64_t margin, bool pitched)
{
	static const enum gpujob_memory_kind kinds[] = { GPUJOB_REGION, GPUJOB_SCRATCH, GPUJOB_SCRATCH,
							 GPUJOB_REGION, GPUJOB_REGION };
	struct mirror stops[COUNT(kinds)];
	gpujob_view views[COUNT(kinds)];
	for (size_t k = 0; k < COUNT(kinds); k++) {
		stops[k] = mirror_of(queue, kinds[k], grown(extents, 3 * margin), pitched && k % 2);
		views[k] = inner(&stops[k], extents, margin * (1 + k % 2));
		if (k > 0)
			copy_both(&stops[k], views[k], &stops[k - 1], views[k - 1]);
	}
	memset_and_fill(&stops[1], views[1]);
	memset_and_fill(&stops[3], views[3]);
	for (size_t k = 0; k < COUNT(kinds); k++)
		mirror_free(&stops[k]);
}

static void start(void)
{
	client = rig_client();
	queue = queue_on(client, other_device(client));
}

SystemTest(boxes, whole_buffers_are_copied_in_four_directions_set_and_filled)
{
	static const struct extents all[] = {
		{ 4, 1, { 3 } },          { 24, 2, { 7, 3 } },      { 8, 3, { 5, 7, 3 } },
		{ 4, 3, { 5, 7, 4111 } }, { 2, 3, { 93, 7, 123 } }, { 3, 4, { 5, 7, 3, 11 } },
	};
	start();
	for (size_t k = 0; k < COUNT(all); k++)
		go_round(all[k], 0, true);
	/* Padded to a GPU's alignment, these short rows would fill 55 MB. */
	go_round((struct extents){ 1, 5, { 17, 19, 23, 29, 31 } }, 0, false);
}

SystemTest(boxes, sub_views_are_copied_set_and_filled_and_their_surroundings_stay_intact)
{
	static const struct extents all[] = {
		{ 4, 1, { 3 } },           { 4, 2, { 7, 300 } },        { 12, 3, { 5, 7, 3 } },
		{ 1, 4, { 5, 7, 3, 11 } }, { 2, 5, { 3, 2, 5, 4, 7 } }, { 4, 3, { 5, 0, 3 } },
	};
	start();
	for (size_t k = 0; k < COUNT(all); k++)
		go_round(all[k], 1, true);
}

SystemTest(boxes, boxes_larger_than_the_caches_are_copied_set_and_filled_at_any_alignment)
{
	/* The CPU back end has other loops for these. */
	static const struct extents all[] = {
		{ 1, 2, { 17000, 64 } }, { 2, 2, { 4500, 125 } },  { 1, 2, { 301, 4099 } },
		{ 3, 2, { 3, 9001 } },   { 2, 2, { 430, 20003 } },
	};
	skip_unless(!on_cuda() && test_transport() == GPUJOB_RING, "once on the CPU back end is enough");
	start();
	for (size_t k = 0; k < COUNT(all); k++)
		go_round(all[k], 1, false);
}

SystemTest(boxes, a_sub_view_keeps_its_parents_pitches_and_shares_its_bytes)
{
	start();
	gpujob_memory *parent = memory_on(client, GPUJOB_HOST, GPUJOB_REGION, "u32", .rank = 2,
					  .shape = { 9, 11 }, .pitched = true);
	const gpujob_view whole = gpujob_view_of(parent);
	uint32_t *data = fill_pattern(parent, 3);
	const uint64_t row = whole.pitch[0] / 4;

	gpujob_view part;
	ok(gpujob_subview(&whole, (uint64_t[]){ 1, 2 }, (uint64_t[]){ 6, 7 }, &part, &err));
	ok(gpujob_subview(&part, (uint64_t[]){ 2, 3 }, (uint64_t[]){ 3, 4 }, &part, &err));
	require(part.pitch[0] == whole.pitch[0] && part.pitch[1] == 4 && part.shape[0] == 3 &&
		part.shape[1] == 4);
	require(gpujob_span(&part).offset == (3 * row + 5) * 4 &&
		gpujob_span(&part).size == (2 * row + 4) * 4);

	gpujob_memory *dense =
		memory_on(client, GPUJOB_HOST, GPUJOB_REGION, "u32", .rank = 2, .shape = { 3, 4 });
	const gpujob_view to = gpujob_view_of(dense);
	ok(gpujob_copy_view(queue, 0, &to, &part, &err));
	ok(gpujob_fill(queue, 0, &part, &(uint32_t){ 7 }, &err));
	finish(queue);
	const uint32_t *copied = gpujob_data(dense);
	require_each(copied, 12, pattern(3, (3 + i / 4) * row + 5 + i % 4));
	require_each(data, 9 * row,
		     i / row >= 3 && i / row < 6 && i % row >= 5 && i % row < 9 ? 7 : pattern(3, i));

	refused(gpujob_copy_view(queue, 0, &whole, &to, &err), -ERANGE, "from");
	refused(gpujob_subview(&whole, (uint64_t[]){ 0, 5 }, (uint64_t[]){ 9, 7 }, &part, &err), -ERANGE,
		"axis 1");
	refused(gpujob_subview(&whole, (uint64_t[]){ 2, 0 }, (uint64_t[]){ UINT64_MAX, 1 }, &part, &err),
		-ERANGE, "axis 0");
	ok(gpujob_subview(&whole, (uint64_t[]){ 9, 11 }, (uint64_t[]){ 0, 0 }, &part, &err));
	ok(gpujob_memset(queue, 0, &part, 1, &err));
	finish(queue);
}

SystemTest(boxes, boxes_of_every_shape_cross_between_devices)
{
	/* The library carries 2 MiB at a time, so some are larger than that on each of their levels. */
	static const struct extents all[] = {
		{ 8, 0, { 0 } },
		{ 1, 1, { 1 } },
		{ 4, 2, { 0, 5 } },
		{ 2, 5, { 3, 2, 5, 4, 7 } },
		{ 1, 1, { 9 * MIB + 5 } },
		{ 4, 2, { 700, 1001 } },
		{ 4, 2, { 2, 600000 } },
		{ 4, 3, { 2, 600, 1000 } },
		{ 2 * MIB + 16, 1, { 1 } },
	};
	start();
	gpujob_queue *first = queue_on(client, 0), *second = queue;
	for (size_t k = 0; k < COUNT(all); k++) {
		struct mirror from = mirror_of(first, GPUJOB_SCRATCH, grown(all[k], 1), true);
		struct mirror to = mirror_of(second, GPUJOB_SCRATCH, grown(all[k], 1), false);
		queue = k % 2 ? first : second;
		copy_both(&to, inner(&to, all[k], 0), &from, inner(&from, all[k], 1));
		mirror_free(&from);
		mirror_free(&to);
	}
}

SystemTest(boxes, a_copy_between_devices_keeps_its_place_its_memory_and_its_verdict)
{
	enum { WORDS = 1000 };
	start();
	int device = gpujob_queue_device(queue);
	gpujob_memory *near = words_on(client, device, GPUJOB_SCRATCH, WORDS);
	gpujob_memory *far = words_on(client, 0, GPUJOB_DURABLE, 2 * WORDS),
		      *out = region_new(client, WORDS * 4);

	struct gate *gate = gate_in(queue);
	fill_words(queue, 1, gpujob_all(near), 5);
	copy(queue, 2, words(far, 0, WORDS), gpujob_all(near));
	fill_words(queue, 3, gpujob_all(near), 6);
	copy(queue, 4, words(far, WORDS, WORDS), words(far, 0, WORDS));
	copy(queue, 5, gpujob_all(out), words(far, WORDS, WORDS));
	copy(queue, 6, words(far, WORDS + 1, WORDS), gpujob_all(near));
	copy(queue, 7, words(far, WORDS, WORDS), words(near, 1, WORDS));
	gpujob_memory_free(near);
	gpujob_memory_free(far);
	gate_open(gate);
	for (int tag = 0; tag <= 7; tag++) {
		gpujob_completion done = reap(queue, tag);
		require_error(&done.error, tag >= 6 ? -ERANGE : 0, tag == 6 ? "to" : tag == 7 ? "from" : "");
	}
	const uint32_t *data = gpujob_data(out);
	require_each(data, WORDS, 5);
	eventually(status_number("clients.0.buffers") == 0);
}

SystemTest(boxes, a_failed_copy_between_devices_poisons_what_it_was_to_write)
{
	enum { WORDS = 1000 };
	start();
	gpujob_memory *near = words_on(client, gpujob_queue_device(queue), GPUJOB_SCRATCH, WORDS);
	gpujob_memory *far = words_on(client, 0, GPUJOB_SCRATCH, 2 * WORDS),
		      *out = region_new(client, WORDS * 4);
	const int codes[] = { -ERANGE, -ENOTRECOVERABLE, -ENOTRECOVERABLE, 0, 0, 0 };
	copy(queue, 0, words(far, 0, WORDS), words(near, 1, WORDS));
	copy(queue, 1, gpujob_all(near), words(far, 0, WORDS));
	copy(queue, 2, gpujob_all(out), gpujob_all(near));
	copy(queue, 3, gpujob_all(near), words(far, WORDS, WORDS));
	copy(queue, 4, words(far, 0, WORDS), gpujob_all(near));
	copy(queue, 5, gpujob_all(out), words(far, 0, WORDS));
	for (size_t tag = 0; tag < COUNT(codes); tag++)
		require_eq(reap(queue, tag).error.code, codes[tag]);
}

SystemTest(boxes, fills_and_kernels_refuse_a_buffer_on_another_device)
{
	skip_unless(on_simulator(), "it needs two GPUs");
	start();
	gpujob_arg far = gpujob_all(words_on(client, 0, GPUJOB_SCRATCH, 10));
	fill_words(queue, 0, far, 1);
	refused(gpujob_queue_wait(queue, PATIENCE_MS, &err), -EINVAL, "device");
	run(queue, 0, kernel_named(client, "memory.sum"), far);
	refused(gpujob_queue_wait(queue, PATIENCE_MS, &err), -EINVAL, "device");
}
