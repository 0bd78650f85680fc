/* The bytes of a buffer that hold nothing to be trusted. Where there are too many ranges to keep apart,
 * more is counted as poisoned, never less. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { POISON_MAX_RANGES = 64 };
enum poison_cause { POISON_RESTART, POISON_FAILED_JOB };

struct range {
	uint64_t begin, end;
};

struct poison {
	uint32_t count;
	enum poison_cause cause;                /* the latest */
	struct range ranges[POISON_MAX_RANGES]; /* sorted, and apart */
};

static inline bool ranges_overlap(struct range a, struct range b)
{
	return a.begin < a.end && b.begin < b.end && a.begin < b.end && b.begin < a.end;
}

/* The smallest range that holds both. */
struct range range_join(struct range a, struct range b);

void poison_add(struct poison *poison, struct range range, enum poison_cause cause);
void poison_clear(struct poison *poison, struct range range);
bool poison_touches(const struct poison *poison, struct range range);
