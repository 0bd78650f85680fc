/* Any bytes as a fedIds.bin and as a raw.bin. An event must unpack into exactly the room that was counted. */
#include <string.h>

#include "client/formats/cms_raw.h"
#include "tests/fuzz/fuzz.h"

static void check_complaint(void *context, enum cms_framing_error type, uint64_t unit, uint32_t fed)
{
	FUZZ_REQUIRE(fed >= CMS_FIRST_FED && fed < CMS_FIRST_FED + CMS_FED_COUNT);
}

static void require_unpacks(struct cms_raw raw, uint64_t words)
{
	struct cms_sink sink = { malloc(words * sizeof *sink.words + 1), malloc(words / 2 + 1), words,
				 .complain = check_complaint };
	uint64_t again = 0;
	struct cms_raw cramped = raw;
	FUZZ_REQUIRE(cms_raw_next(&raw, &sink, &again, NULL) == 1 && again == words);
	for (uint64_t pair = 0; pair < words / 2; pair++)
		FUZZ_REQUIRE(sink.feds[pair] < CMS_FED_COUNT);
	sink.room--;
	FUZZ_REQUIRE(words == 0 || cms_raw_next(&cramped, &sink, &again, NULL) < 0);
	free(sink.words);
	free(sink.feds);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cms_fed_list list = cms_all_feds();
	gpujob_error err = { 0 };
	if (cms_fed_list_parse("input.bin", data, size, &list, &err) < 0)
		FUZZ_REQUIRE(strstr(err.message, "input.bin"));
	FUZZ_REQUIRE(list.count <= CMS_FED_COUNT);

	struct cms_raw raw = { .name = "input.bin", data, size, &list }, before = raw;
	int rc;
	for (uint64_t words; (rc = cms_raw_next(&raw, &(struct cms_sink){ 0 }, &words, &err)) > 0;
	     before = raw)
		require_unpacks(before, words);
	FUZZ_REQUIRE(rc == 0 ? raw.offset == size : strstr(err.message, "input.bin") != NULL);
	return 0;
}
