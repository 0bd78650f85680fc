/* Any text as a completion. What is read from it must be the same once it is written and read again. */
#include <string.h>

#include "proto/job_json.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slot slot = { 0 }, again = { 0 };
	char *text = strndup((const char *)data, size), written[4096] = "";
	const char *rest = verdict_scan(text, &slot);
	FUZZ_REQUIRE(!rest || rest <= strchr(text, 0));
	if (rest && (slot.verdict.started_ns | slot.verdict.finished_ns) <= INT64_MAX) {
		FILE *out = fmemopen(written, sizeof written, "w");
		verdict_print(out, &slot);
		fclose(out);
		FUZZ_REQUIRE(verdict_scan(written, &again) == strchr(written, 0));
		FUZZ_REQUIRE(memcmp(&slot.verdict, &again.verdict, sizeof slot.verdict) == 0);
	}
	free(text);
	return 0;
}
