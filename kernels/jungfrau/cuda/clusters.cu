/* A thread takes a pixel at a time. A frame's values stay in the second-level cache from phase to phase. */
#include "kernels/jungfrau/cuda/tickets.h"

KERNEL_INLINE struct window window_of_row(const float *centre, int reach)
{
	struct window window = { centre[-reach], centre[-reach] };
#pragma unroll 2
	for (int x = 1 - reach; x <= reach; x++)
		window = widen(window, centre[x], centre[x]);
	return window;
}

KERNEL_INLINE struct window window_around(const float *centre, const struct field *field)
{
	const float *row = centre - field->reach * field->pitch;
	struct window window = window_of_row(row, field->reach);
#pragma unroll 2
	for (int y = 0; y < 2 * field->reach; y++) {
		struct window next = window_of_row(row += field->pitch, field->reach);
		window = widen(window, next.peak, next.total);
	}
	return window;
}

/* The first two phases. */
KERNEL_INLINE void visit_pixels(const struct kernel_call *call, const struct field *field,
				const struct ticket *ticket)
{
	struct conversion job = clustering_of(call, field);
	bool gains = call->args[CLUSTERS_GAINS].integer != 0;
	uint32_t found = 0;
	for (uint64_t index = ticket->begin + block_thread(); index < ticket->end; index += block_threads()) {
		uint32_t y = (uint32_t)index / (uint32_t)field->pitch,
			 x = (uint32_t)index % (uint32_t)field->pitch;
		if (x >= field->columns)
			continue;
		uint64_t i = y * field->columns + x;
		float *value = field_values(call, field) + index;
		struct own_pixel own = own_pixel_at(&job, i);
		own.pixel = with_word(&job, &own, i, job.raw[ticket->frame * job.pixels + i]);
		if (ticket->phase == CLUSTERS_VALUES) {
			*value = cluster_value(&own.pixel, gains, job.saturated);
			continue;
		}
		bool candidate = classify(&own.pixel, *value, window_around(value, field), own.rms, &job,
					  gains, field->reach);
		store_track(&job, &own, i);
		if (candidate && is_centre(value, field, &job, gains, ticket->frame, i)) {
			list_mark(call, index);
			found++;
		}
	}
	if (ticket->phase == CLUSTERS_FIND)
		list_count(call, ticket, found);
}

KERNEL_INLINE void list_clusters(const struct kernel_call *call, const struct field *field,
				 const struct ticket *ticket)
{
	int size = 2 * field->reach + 1;
	const float *corners = field_values(call, field) - field->reach * (field->pitch + 1);
	list_rows(call, ticket, call->dims[LIST_DIM_CAPACITY], 1 + size * size,
		  [&](uint64_t index, unsigned column) {
			  if (column == 0)
				  return cluster_position(field, index);
			  float value =
				  corners[index + (column - 1) / size * field->pitch + (column - 1) % size];
			  return cluster_output(value, call->args[CLUSTERS_GAINS].integer != 0);
		  });
	if (ticket->part > 0)
		return;
	uint32_t found = found_before(call, ticket->parts);
	if (block_thread() == 0)
		clusters_end_frame(call, ticket->frame, found);
}

ENTRY(jungfrau_clusters_clear)
{
	struct field field = field_of(&call);
	clear_workspace(&call, field_workspace(&field));
}

ENTRY(jungfrau_clusters)
{
	struct field field = field_of(&call);
	uint64_t bits = field.rows * field.pitch;
	for (struct ticket ticket; ticket_take(&call, CLUSTERS_PHASES, bits, &ticket); ticket_finish(&call)) {
		if (ticket.phase == CLUSTERS_LIST)
			list_clusters(&call, &field, &ticket);
		else
			visit_pixels(&call, &field, &ticket);
	}
}
