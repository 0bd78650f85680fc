/* A dump.bin or cablingMap.bin. Either is too long for a fuzzer to find, so the input gives a few values of
 * the map, the length of the rest, and the fields before that rest. */
#include <string.h>

#include "client/formats/cms_dump.h"
#include "tests/fuzz/fuzz.h"

enum { SIZE_FIELD = 25 * CMS_MAP_SLOTS };

static void require_usable(const struct cms_dump *dump, const uint8_t *end)
{
	const struct cms_map *map = &dump->map;
	FUZZ_REQUIRE(map->size <= CMS_MAP_SLOTS && dump->event.count % 2 == 0);
	FUZZ_REQUIRE((map->skip ? map->skip + CMS_MAP_SLOTS : dump->event.feds + dump->event.count / 2) ==
		     end);
	for (uint32_t slot = 1; slot <= map->size && slot < CMS_MAP_SLOTS; slot++)
		FUZZ_REQUIRE(map->raw_id[slot] == 9999 ||
			     (map->roc_in_det[slot] < 16 && map->module[slot] < 2000));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size };
	uint16_t extra;
	fuzz_take(&input, &extra, sizeof extra);
	size_t length = CMS_MAP_BYTES + extra;
	uint8_t *file = calloc(1, length);
	FUZZ_REQUIRE(file);
	fuzz_take(&input, file + SIZE_FIELD, sizeof(uint32_t));
	fuzz_take(&input, file + CMS_MAP_BYTES, extra < sizeof(uint32_t) ? extra : sizeof(uint32_t));
	while (input.size > 0) {
		uint32_t offset;
		fuzz_take(&input, &offset, sizeof offset);
		fuzz_take(&input, file + offset % SIZE_FIELD, sizeof(uint32_t));
	}

	struct cms_dump dump;
	gpujob_error err = { 0 };
	if (cms_dump_parse("input.bin", file, length, &dump, &err) < 0)
		FUZZ_REQUIRE(strstr(err.message, "input.bin"));
	else
		require_usable(&dump, file + length);
	free(file);
	return 0;
}
