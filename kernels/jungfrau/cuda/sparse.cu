/* Only a bit for each pixel is kept from finding to listing. The pixels that have one are converted again. */
#include "kernels/jungfrau/cuda/tickets.h"

KERNEL_INLINE int32_t count_photons(const struct conversion *job, uint64_t frame, uint64_t i,
				    struct tally *tally)
{
	struct own_pixel own = own_pixel_at(job, i);
	int32_t count = scan_word(job, &own, frame, i, job->raw[frame * job->pixels + i], tally, OUTPUT_I32);
	store_track(job, &own, i);
	return count;
}

KERNEL_INLINE void find_lit(const struct kernel_call *call, const struct conversion *job,
			    const struct ticket *ticket)
{
	enum { TALLY_WORDS = 1024 };
	uint32_t lit = 0;
	for (uint64_t i = ticket->begin + block_thread(); i < ticket->end;) {
		struct tally tally = empty_tally();
		for (int words = 0; words < TALLY_WORDS && i < ticket->end; words++, i += block_threads()) {
			if (count_photons(job, ticket->frame, i, &tally) >= sparse_threshold(call)) {
				list_mark(call, i);
				lit++;
			}
		}
		add_tally(job->statistics + ticket->frame * STATISTICS, tally);
	}
	list_count(call, ticket, lit);
}

KERNEL_INLINE void list_lit(const struct kernel_call *call, const struct conversion *job,
			    const struct ticket *ticket)
{
	uint64_t lit = found_before(call, ticket->parts);
	bool kept = sparse_keeps(call, ticket->frame, lit);
	list_rows(call, ticket, kept ? call->dims[LIST_DIM_CAPACITY] : 0, 2,
		  [&](uint64_t i, unsigned column) {
			  if (column == 0)
				  return (int32_t)i;
			  struct own_pixel own = own_pixel_at(job, i);
			  struct pixels pixel =
				  with_word(job, &own, i, job->raw[ticket->frame * job->pixels + i]);
			  return pixel_output(&pixel, pixel_value(&pixel), job, OUTPUT_I32);
		  });
	if (ticket->part == 0 && block_thread() == 0)
		sparse_end_frame(call, ticket->frame, lit, kept);
}

ENTRY(jungfrau_sparse_clear)
{
	clear_workspace(&call, list_workspace(call.dims[JUNGFRAU_PIXELS]));
	clear_all_statistics(&call, call.dims[JUNGFRAU_FRAMES]);
}

ENTRY(jungfrau_sparse)
{
	struct conversion job = conversion_of(&call, call.dims[JUNGFRAU_PIXELS]);
	for (struct ticket ticket; ticket_take(&call, SPARSE_PHASES, job.pixels, &ticket);
	     ticket_finish(&call)) {
		if (ticket.phase == SPARSE_FIND)
			find_lit(&call, &job, &ticket);
		else
			list_lit(&call, &job, &ticket);
	}
}
