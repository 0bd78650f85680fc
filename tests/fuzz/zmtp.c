/* Any bytes from a ZeroMQ peer get the same verdict, however they are split into reads. */
#include "daemon/supervisor/zmtp.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct zmtp_stream whole = { 0 }, bytewise = { 0 };
	bool accepted = true;
	for (size_t i = 0; i < size && accepted; i++)
		accepted = zmtp_accepts(&bytewise, data + i, 1);
	FUZZ_REQUIRE(zmtp_accepts(&whole, data, size) == accepted);
	return 0;
}
