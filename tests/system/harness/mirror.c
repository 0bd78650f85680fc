#include "tests/system/harness/mirror.h"

#include <inttypes.h>

#include "proto/minmax.h"

/* Buffers are read and written through a region of this size, so that large ones need no large region. */
enum { WINDOW = 4 * MIB };

static void upload(const struct mirror *mirror, gpujob_queue *queue)
{
	uint64_t size = gpujob_size(mirror->memory);
	gpujob_memory *window = region_new(mirror->client, MIN(size, WINDOW));
	for (uint64_t offset = 0; offset < size; offset += WINDOW) {
		uint64_t part = MIN(size - offset, WINDOW);
		memcpy(gpujob_data(window), mirror->bytes + offset, part);
		copy(queue, 0, gpujob_slice(mirror->memory, offset, part), gpujob_slice(window, 0, part));
		finish(queue);
	}
	gpujob_memory_free(window);
}

struct mirror mirror_new(gpujob *client, gpujob_queue *queue, gpujob_memory_options options)
{
	static uint32_t seed;
	gpujob_memory *memory = memory_on_with(client, gpujob_queue_device(queue), options);
	uint64_t size = gpujob_size(memory);
	uint32_t *data = calloc(size / sizeof *data + 1, sizeof *data);
	require(data);
	seed++;
	for (uint64_t i = 0; i <= size / sizeof *data; i++)
		data[i] = pattern(seed, i);

	struct mirror mirror = { client, memory, gpujob_view_of(memory), (unsigned char *)data };
	if (gpujob_data(memory))
		memcpy(gpujob_data(memory), data, size);
	else
		upload(&mirror, queue);
	return mirror;
}

void mirror_free(struct mirror *mirror)
{
	gpujob_memory_free(mirror->memory);
	free(mirror->bytes);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void copy_axes(unsigned char *to, const gpujob_view *view, const unsigned char *from,
		      const uint64_t *from_pitch, uint32_t axis)
{
	uint32_t item = view->item_size;
	if (axis == view->rank)
		memcpy(to, from, item);
	else if (axis + 1 == view->rank && view->pitch[axis] == item && from_pitch[axis] == item)
		memcpy(to, from, view->shape[axis] * item);
	else
		for (uint64_t i = 0; i < view->shape[axis]; i++)
			copy_axes(to + i * view->pitch[axis], view, from + i * from_pitch[axis], from_pitch,
				  axis + 1);
}

void mirror_copy(struct mirror *to, const gpujob_view *to_view, const struct mirror *from,
		 const gpujob_view *from_view)
{
	copy_axes(to->bytes + to_view->offset, to_view, from->bytes + from_view->offset, from_view->pitch, 0);
}

void mirror_fill(struct mirror *to, const gpujob_view *view, const void *item)
{
	static const uint64_t stand_still[GPUJOB_MAX_RANK];
	copy_axes(to->bytes + view->offset, view, item, stand_still, 0);
}

void require_mirrored_at(struct place place, const struct mirror *mirror, gpujob_queue *queue,
			 const char *when)
{
	finish(queue);
	uint64_t size = gpujob_size(mirror->memory);
	const unsigned char *in_place = gpujob_data(mirror->memory);
	gpujob_memory *window = in_place ? NULL : region_new(mirror->client, MIN(size, WINDOW));
	for (uint64_t offset = 0; offset < size; offset += WINDOW) {
		uint64_t part = MIN(size - offset, WINDOW);
		if (window) {
			copy(queue, 0, gpujob_slice(window, 0, part),
			     gpujob_slice(mirror->memory, offset, part));
			finish(queue);
		}
		const unsigned char *actual = in_place ? in_place + offset : gpujob_data(window);
		const unsigned char *expected = mirror->bytes + offset;
		if (memcmp(actual, expected, part) == 0)
			continue;
		while (*actual == *expected)
			actual++, expected++;
		test_failed(place, "%s: byte %td of %" PRIu64 " in a %s is %u, not %u", when,
			    expected - mirror->bytes, size, window ? "buffer" : "region", *actual, *expected);
	}
	gpujob_memory_free(window);
}
