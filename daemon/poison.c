#include "daemon/poison.h"

#include <string.h>

#include "proto/minmax.h"

struct range range_join(struct range a, struct range b)
{
	if (a.begin == a.end || b.begin == b.end)
		return a.begin == a.end ? b : a;
	return (struct range){ MIN(a.begin, b.begin), MAX(a.end, b.end) };
}

/* Sets [*first, *last) to the ranges that overlap `range`, or to where it would go. */
static void locate(const struct poison *poison, struct range range, uint32_t *first, uint32_t *last)
{
	for (*first = 0; *first < poison->count && poison->ranges[*first].end <= range.begin;)
		++*first;
	for (*last = *first; *last < poison->count && poison->ranges[*last].begin < range.end;)
		++*last;
}

static void replace(struct poison *poison, uint32_t first, uint32_t last, const struct range *with,
		    uint32_t count)
{
	memmove(poison->ranges + first + count, poison->ranges + last, (poison->count - last) * sizeof *with);
	memcpy(poison->ranges + first, with, count * sizeof *with);
	poison->count += first + count - last;
}

void poison_add(struct poison *poison, struct range range, enum poison_cause cause)
{
	if (range.begin == range.end)
		return;
	uint32_t first;
	uint32_t last;
	locate(poison, range, &first, &last);
	if (first == last && poison->count == POISON_MAX_RANGES) { /* swallow a neighbour */
		first -= first > 0;
		last = first + 1;
	}
	for (uint32_t i = first; i < last; i++)
		range = range_join(range, poison->ranges[i]);
	replace(poison, first, last, &range, 1);
	poison->cause = cause;
}

void poison_clear(struct poison *poison, struct range range)
{
	uint32_t first;
	uint32_t last;
	locate(poison, range, &first, &last);
	if (first == last || range.begin == range.end)
		return;
	struct range left[2];
	uint32_t count = 0;
	if (poison->ranges[first].begin < range.begin)
		left[count++] = (struct range){ poison->ranges[first].begin, range.begin };
	if (poison->ranges[last - 1].end > range.end)
		left[count++] = (struct range){ range.end, poison->ranges[last - 1].end };
	if (poison->count + first + count - last <= POISON_MAX_RANGES)
		replace(poison, first, last, left, count);
}

bool poison_touches(const struct poison *poison, struct range range)
{
	uint32_t first;
	uint32_t last;
	locate(poison, range, &first, &last);
	return first < last && range.begin < range.end;
}
