/* Any file as the daemon's configuration. */
#include "daemon/supervisor/config.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) /* NOLINT(readability-non-const-parameter) */
{
	char *arguments[] = { "gpujobd", "--config", (char *)fuzz_file("gpujobd.json", "{}", 2), NULL };
	config_read(3, arguments);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_file("gpujobd.json", data, size);
	struct error outcome = { 0 };
	config_reload(&outcome);
	FUZZ_REQUIRE(outcome.message[0] && config.deadline_ns > 0 && config.max_faults > 0);
	return 0;
}
