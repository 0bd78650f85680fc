#include "client/formats/cms_raw.h"

#include "proto/error.h"

#include <inttypes.h>
#include <string.h>

enum { PILOT_FED = 40 }; /* of a trial detector that no cabling map covers */
enum {
	UNIT = sizeof(uint64_t),
	HEADER_MARK = 0x5,
	TRAILER_MARK = 0xa,
	CRC_FLAG = 1 << 2,
	MORE_FLAG = 1 << 3
};

static uint32_t u32_at(const void *bytes, uint64_t offset)
{
	uint32_t value;
	memcpy(&value, (const char *)bytes + offset, sizeof value);
	return value;
}

static bool is_pixel_fed(uint32_t id)
{
	return id >= CMS_FIRST_FED && id < CMS_FIRST_FED + CMS_FED_COUNT;
}

struct cms_fed_list cms_all_feds(void)
{
	struct cms_fed_list list = { .count = CMS_FED_COUNT };
	for (unsigned fed = 0; fed < CMS_FED_COUNT; fed++)
		list.feds[fed] = (uint8_t)fed;
	return list;
}

int cms_fed_list_parse(const char *name, const void *bytes, uint64_t size, struct cms_fed_list *out,
		       gpujob_error *err)
{
	if (size < sizeof(uint32_t) || size != (1 + (uint64_t)u32_at(bytes, 0)) * sizeof(uint32_t))
		return fail(err, -EINVAL,
			    "%s: is not a FED list, which is a u32 count and then that many u32 ids", name);
	struct cms_fed_list list = { 0 };
	for (uint64_t offset = sizeof(uint32_t); offset < size; offset += sizeof(uint32_t)) {
		uint32_t id = u32_at(bytes, offset);
		if (id == PILOT_FED)
			continue;
		if (!is_pixel_fed(id))
			return fail(err, -EINVAL,
				    "%s: lists FED %" PRIu32 ", but pixel FEDs are 1200 to 1349", name, id);
		if (memchr(list.feds, (int)(id - CMS_FIRST_FED), list.count))
			return fail(err, -EINVAL, "%s: lists FED %" PRIu32 " twice", name, id);
		list.feds[list.count++] = (uint8_t)(id - CMS_FIRST_FED);
	}
	*out = list;
	return 0;
}

struct fragment {
	const char *bytes;
	uint32_t id, units;
};

static int refuse(const struct cms_raw *raw, uint32_t id, const char *why, gpujob_error *err)
{
	return fail(err, -EINVAL, "%s: event %" PRIu64 ", FED %" PRIu32 ": %s", raw->name, raw->events, id,
		    why);
}

static int truncated(const struct cms_raw *raw, gpujob_error *err)
{
	return fail(err, -ENODATA,
		    "%s: is truncated, or is not a raw.bin: it ends within event %" PRIu64
		    ", which starts at byte %" PRIu64,
		    raw->name, raw->events, raw->offset);
}

/* Finds the next event's fragments, by FED, and where the event ends. */
static int find_fragments(const struct cms_raw *raw, struct fragment fragments[CMS_FED_COUNT], uint64_t *end,
			  gpujob_error *err)
{
	uint64_t at = raw->offset + sizeof(uint32_t);
	if (at > raw->size)
		return truncated(raw, err);
	for (uint32_t left = u32_at(raw->bytes, raw->offset); left > 0; left--) {
		uint64_t start = at + 2 * sizeof(uint32_t);
		if (start > raw->size)
			return truncated(raw, err);
		uint32_t id = u32_at(raw->bytes, at), size = u32_at(raw->bytes, at + sizeof id);
		if (!is_pixel_fed(id) && id != PILOT_FED)
			return refuse(raw, id, "pixel FEDs are 1200 to 1349; is this a raw.bin?", err);
		at = start + size;
		if (at > raw->size)
			return truncated(raw, err);
		if (size == 0 || id == PILOT_FED)
			continue;
		if (size % UNIT || size < 2 * UNIT)
			return refuse(raw, id,
				      "a fragment's size must be a multiple of 8 bytes, and at least 16",
				      err);
		if (fragments[id - CMS_FIRST_FED].bytes)
			return refuse(raw, id, "it has two fragments", err);
		fragments[id - CMS_FIRST_FED] =
			(struct fragment){ (const char *)raw->bytes + start, id, size / UNIT };
	}
	*end = at;
	return 0;
}

static uint64_t unit_at(const struct fragment *fragment, uint32_t i)
{
	uint64_t unit;
	memcpy(&unit, fragment->bytes + (uint64_t)i * UNIT, UNIT);
	return unit;
}

static void complain(const struct cms_sink *sink, const struct fragment *fragment,
		     enum cms_framing_error type, uint64_t unit)
{
	if (sink->complain)
		sink->complain(sink->context, type, unit, fragment->id);
}

/* Narrows a fragment to its payload. False if its headers and trailers overlap. */
static bool strip_frame(struct fragment *fragment, const struct cms_sink *sink)
{
	uint32_t begin = 0, end = fragment->units;
	if (unit_at(fragment, end - 1) & CRC_FLAG) {
		complain(sink, fragment, CMS_CRC_ERROR, unit_at(fragment, end - 1));
		fragment->units = 0;
		return true;
	}
	for (bool more = true; more;) {
		if (begin == end)
			return false;
		uint64_t unit = unit_at(fragment, begin++);
		bool marked = unit >> 60 == HEADER_MARK;
		if (marked && (unit >> 8 & 0xfff) != fragment->id)
			complain(sink, fragment, CMS_WRONG_SOURCE, unit);
		more = marked && unit & MORE_FLAG;
	}
	for (bool more = true; more;) {
		if (begin == end)
			return false;
		uint64_t unit = unit_at(fragment, --end);
		bool marked = unit >> 60 == TRAILER_MARK;
		if (!marked || (unit >> 32 & 0xffffff) != fragment->units)
			complain(sink, fragment, marked ? CMS_WRONG_LENGTH : CMS_NO_TRAILER, unit);
		more = marked && unit & MORE_FLAG;
	}
	fragment->bytes += (uint64_t)begin * UNIT;
	fragment->units = end - begin;
	return true;
}

int cms_raw_next(struct cms_raw *raw, const struct cms_sink *sink, uint64_t *words, gpujob_error *err)
{
	if (raw->offset == raw->size)
		return 0;
	struct fragment fragments[CMS_FED_COUNT] = { 0 };
	uint64_t end = 0, pairs = 0;
	int rc = find_fragments(raw, fragments, &end, err);
	if (rc < 0)
		return rc;
	for (unsigned i = 0; i < raw->list->count; i++) {
		uint8_t fed = raw->list->feds[i];
		struct fragment *fragment = &fragments[fed];
		if (!fragment->bytes)
			continue;
		if (!strip_frame(fragment, sink))
			return refuse(raw, fragment->id, "the fragment's headers and trailers overlap", err);
		if (sink->words) {
			if (pairs + fragment->units > sink->room / 2)
				return refuse(raw, fragment->id,
					      "there are more words than there is room for", err);
			memcpy(sink->words + 2 * pairs, fragment->bytes, (uint64_t)fragment->units * UNIT);
			memset(sink->feds + pairs, fed, fragment->units);
		}
		pairs += fragment->units;
	}
	raw->offset = end;
	raw->events++;
	*words = 2 * pairs;
	return 1;
}
