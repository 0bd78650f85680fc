/* The CPU's side of the phases that list.h describes. */
#pragma once

#include "kernels/jungfrau/list.h"

#include <sched.h>

struct ticket {
	uint64_t frame;
	unsigned phase, part;
};

/* More parts than threads, so that a slow thread holds the others up for only a fraction of a frame. */
KERNEL_INLINE unsigned parts_for(struct kernel_share share, uint64_t most)
{
	enum { PARTS_PER_THREAD = 4 };
	uint64_t parts =
		share.count == 1 ? 1 : least(least(share.count * PARTS_PER_THREAD, LIST_MAX_PARTS), most);
	return parts ? (unsigned)parts : 1;
}

/* Most waits are shorter than a part, while yielding on a busy machine can cost a whole time slice. */
KERNEL_INLINE void wait_a_moment(unsigned tries)
{
	enum { SPINS = 5000 };
	if (tries >= SPINS)
		sched_yield();
#ifdef SIMD_X86
	_mm_pause();
#endif
}

/* Returns false when there is none left. Acquiring `finished` pairs with every earlier ticket_finish(). */
KERNEL_INLINE bool ticket_take(const struct kernel_call *call, unsigned phases, unsigned parts,
			       struct ticket *ticket)
{
	struct list_progress *progress = &list_header(call)->progress;
	uint64_t number = __atomic_fetch_add(&progress->taken, 1, __ATOMIC_RELAXED), round = number / parts;
	*ticket = (struct ticket){ round / phases, round % phases, number % parts };
	if (ticket->frame >= call->dims[JUNGFRAU_FRAMES])
		return false;
	for (unsigned tries = 0; __atomic_load_n(&progress->finished, __ATOMIC_ACQUIRE) < round * parts;
	     tries++)
		wait_a_moment(tries);
	return true;
}

KERNEL_INLINE void ticket_finish(const struct kernel_call *call)
{
	__atomic_fetch_add(&list_header(call)->progress.finished, 1, __ATOMIC_RELEASE);
}

/* What the parts before this one found in the current frame. */
KERNEL_INLINE uint64_t found_before(const struct kernel_call *call, unsigned part)
{
	uint64_t found = 0;
	for (unsigned i = 0; i < part; i++)
		found += list_header(call)->counts[i];
	return found;
}

KERNEL_INLINE uint64_t first_row(const struct kernel_call *call, struct ticket ticket)
{
	return list_header(call)->progress.rows[ticket.frame % 2] + found_before(call, ticket.part);
}
