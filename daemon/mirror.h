/* The host copy of a constant or durable buffer: a segment that outlives the worker, with a header and
 * then one copy of a constant buffer, or two of a durable one.
 *
 * The copy must change in the same instant as the commit counter of the jobs that wrote the buffer. So the
 * worker fills the spare copy, writes `pending`, commits, and only then makes the spare current. If it dies
 * on the way, the supervisor finishes or undoes the switch by looking at the counter. */
#pragma once

#include "daemon/control.h"
#include "daemon/ledger.h"
#include "daemon/poison.h"

enum { MIRROR_HEADER_SIZE = 4096 };

struct mirror_switch {
	_Atomic uint32_t current;
	uint32_t spare, ledger_entry;
	_Atomic uint64_t pending; /* the count that makes `spare` current; 0 if there is none */
};

struct mirror_header {
	struct mirror_switch state;
	struct poison poison[2];
};

static inline uint64_t mirror_offset(const struct object_spec *buffer, uint32_t copy)
{
	return MIRROR_HEADER_SIZE +
	       (buffer->keep == KEEP_DURABLE ? copy * ((buffer->size + 255) / 256 * 256) : 0);
}

static inline uint64_t mirror_size(const struct object_spec *buffer)
{
	return buffer->keep == KEEP_SCRATCH ? 0 : mirror_offset(buffer, 1) + buffer->size;
}

static inline void mirror_settle(struct mirror_switch *state, const struct ledger *ledger)
{
	if (state->pending && ledger->queues[state->ledger_entry].committed >= state->pending)
		state->current = state->spare;
	state->pending = 0;
}
