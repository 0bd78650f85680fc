#include "client/formats/cms_dump.h"

#include "proto/error.h"

#include <inttypes.h>

enum { UNCONNECTED = 9999, MODULE_ROCS = 16, MAX_MODULES = 2000 };

struct file {
	uint32_t fed[CMS_MAP_SLOTS], link[CMS_MAP_SLOTS], roc[CMS_MAP_SLOTS]; /* the slot's own, so unused */
	uint32_t raw_id[CMS_MAP_SLOTS], roc_in_det[CMS_MAP_SLOTS], module[CMS_MAP_SLOTS];
	uint8_t bad[CMS_MAP_SLOTS];
	uint32_t size;
	uint8_t padding[124];
	uint32_t count; /* of words, or of the skip mask's bytes */
	uint32_t rest[];
};
_Static_assert(offsetof(struct file, count) == CMS_MAP_BYTES, "the map is padded to a multiple of 128");

static int check_map(const char *name, const struct file *file, gpujob_error *err)
{
	if (file->size > CMS_MAP_SLOTS)
		return fail(err, -EINVAL,
			    "%s: is not a cabling map: it claims %" PRIu32 " slots, of at most %d", name,
			    file->size, CMS_MAP_SLOTS);
	for (uint32_t slot = 1; slot <= file->size && slot < CMS_MAP_SLOTS; slot++) {
		if (file->raw_id[slot] == UNCONNECTED)
			continue;
		if (file->roc_in_det[slot] >= MODULE_ROCS)
			return fail(err, -EINVAL,
				    "%s: slot %" PRIu32 " of the cabling map has rocInDet %" PRIu32
				    ", above %d",
				    name, slot, file->roc_in_det[slot], MODULE_ROCS - 1);
		if (file->module[slot] >= MAX_MODULES)
			return fail(err, -EINVAL,
				    "%s: slot %" PRIu32 " of the cabling map has module index %" PRIu32
				    ", above %d",
				    name, slot, file->module[slot], MAX_MODULES - 1);
	}
	return 0;
}

int cms_dump_parse(const char *name, const void *bytes, uint64_t size, struct cms_dump *out,
		   gpujob_error *err)
{
	const struct file *file = bytes;
	if (size < sizeof *file)
		return fail(err, -ENODATA,
			    "%s: is truncated, or is not a dump.bin or cablingMap.bin: those have at least "
			    "%zu bytes, and it has %" PRIu64,
			    name, sizeof *file, size);
	int rc = check_map(name, file, err);
	if (rc < 0)
		return rc;

	struct cms_dump dump = { .map = { file->raw_id, file->roc_in_det, file->module, file->bad,
					  .size = file->size } };
	uint64_t count = file->count, expected = sizeof *file + count * sizeof *file->rest + count / 2;
	if (count == CMS_MAP_SLOTS && size == sizeof *file + count)
		dump.map.skip = (const uint8_t *)file->rest;
	else if (count % 2)
		return fail(err, -EINVAL,
			    "%s: claims an odd number of words, %" PRIu64 ", but they come in pairs", name,
			    count);
	else if (size != expected)
		return fail(err, -EINVAL,
			    "%s: is %s: an event of %" PRIu64 " words makes %" PRIu64
			    " bytes, and it has %" PRIu64,
			    name, size < expected ? "truncated" : "too long", count, expected, size);
	else
		dump.event = (struct cms_event){ file->rest, (const uint8_t *)(file->rest + count), count };
	*out = dump;
	return 0;
}
