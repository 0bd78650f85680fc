/* The CPU's side of the phases that list.h describes. */
#pragma once

#include "kernels/jungfrau/list.h"

#include <sched.h>

struct ticket {
	uint64_t frame;
	unsigned phase, part;
};

KERNEL_INLINE void tickets_clear(const struct kernel_call *call)
{
	memset(list_header(call), 0, sizeof(struct list_header));
}

/* More parts than threads, so that a slow thread holds the others up for only a fraction of a frame. */
KERNEL_INLINE unsigned parts_for(struct kernel_share share, uint64_t most)
{
	enum { PARTS_PER_THREAD = 2 };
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

/* A thread's own parts come first, since their state is in its cache. Then it helps the others, from the end.
 */
KERNEL_INLINE bool claim_part(const struct kernel_call *call, struct kernel_share share, unsigned parts,
			      uint32_t round, unsigned *part)
{
	struct kernel_range own = kernel_part(share, parts, 1);
	for (unsigned i = 0; i < parts; i++) {
		*part = (own.begin + i < own.end ? own.begin + i : own.end + parts - 1 - i) % parts;
		uint32_t *next = &list_header(call)->rounds[*part], expected = round;
		if (__atomic_load_n(next, __ATOMIC_RELAXED) == round &&
		    __atomic_compare_exchange_n(next, &expected, round + 1, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED))
			return true;
	}
	return false;
}

/* Returns false when there is none left. Acquiring `finished` pairs with every earlier ticket_finish(). */
KERNEL_INLINE bool ticket_take(const struct kernel_call *call, struct kernel_share share, unsigned phases,
			       unsigned parts, struct ticket *ticket)
{
	uint64_t *finished = &list_header(call)->progress.finished;
	for (;;) {
		uint64_t round = __atomic_load_n(finished, __ATOMIC_ACQUIRE) / parts;
		*ticket = (struct ticket){ .frame = round / phases, .phase = round % phases };
		if (ticket->frame >= call->dims[JUNGFRAU_FRAMES])
			return false;
		if (claim_part(call, share, parts, (uint32_t)round, &ticket->part))
			return true;
		for (unsigned tries = 0; __atomic_load_n(finished, __ATOMIC_RELAXED) < (round + 1) * parts;
		     tries++)
			wait_a_moment(tries);
	}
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
