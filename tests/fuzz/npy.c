/* Any header and data as a .npy file. What loads must be the same when saved and loaded again. */
#include <string.h>

#include "client/formats/npy.h"
#include "proto/minmax.h"
#include "tests/fuzz/fuzz.h"

static void require_round_trip(const struct array *array)
{
	struct array again;
	uint64_t bytes = layout_bytes(&array->layout);
	char *file = malloc(NPY_HEADER_ROOM + bytes);
	FUZZ_REQUIRE(file);
	size_t length = npy_header_format(&array->layout, 0, file);
	memcpy(file + length, array->data, bytes);
	FUZZ_REQUIRE(npy_load(fuzz_file("saved.npy", file, length + bytes), &again, NULL) == 0);
	free(file);
	FUZZ_REQUIRE(layout_bytes(&again.layout) == bytes &&
		     (!bytes || memcmp(again.data, array->data, bytes) == 0));
	array_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct array array;
	gpujob_error err = { 0 };
	if (npy_load(fuzz_file("input.npy", data, size), &array, &err) < 0) {
		FUZZ_REQUIRE(strstr(err.message, "input.npy"));
		return 0;
	}
	require_round_trip(&array);
	array_free(&array);
	return 0;
}
