/* The CMS pixel cabling map, as in dump.bin (with one event after it) and cablingMap.bin (with a skip mask).
 *
 * The parsers here and in cms_raw.h take a whole file's bytes, aligned to 4, and `name` for their messages.
 * What they give points into those bytes. */
#pragma once

#include "gpujob.h"

enum { CMS_MAP_SLOTS = 57600, CMS_MAP_BYTES = 1440128 };

struct cms_map {
	const uint32_t *raw_id, *roc_in_det, *module; /* CMS_MAP_SLOTS of each, and of these: */
	const uint8_t *bad, *skip;                    /* `skip` may be NULL */
	uint32_t size;                                /* the highest slot that is filled in */
};

struct cms_event {
	const uint32_t *words;
	const uint8_t *feds; /* one for each pair of words */
	uint64_t count;      /* of words */
};

struct cms_dump {
	struct cms_map map;
	struct cms_event event; /* its `words` are NULL in a cablingMap.bin */
};

int cms_dump_parse(const char *name, const void *bytes, uint64_t size, struct cms_dump *out,
		   gpujob_error *err);
