/* Any bytes as a file of frames, of constants, or a mask. */
#include "client/formats/maps.h"
#include "tests/fuzz/fuzz.h"

enum { ROWS = 2, COLUMNS = 4 };

static void read_frames(const char *path, struct frame_shape shape)
{
	struct frames *frames;
	if (frames_open(&path, 1, shape, &frames, NULL) < 0)
		return;
	uint16_t batch[3][ROWS * COLUMNS];
	uint64_t count = 0;
	for (int got; (got = frames_read(frames, *batch, 3, NULL)) > 0;)
		count += (uint64_t)got;
	FUZZ_REQUIRE(count == frames_info(frames)->count);
	frames_close(frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "input.npy", "input.dat", "input.bin" };
	const struct frame_shape shape = { ROWS, COLUMNS };
	for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
		const char *path = fuzz_file(names[i], data, size);
		struct array array;
		read_frames(path, shape);
		const struct frames_info plain = maps_plain(shape);
		const struct maps_request gain = { "gain", NULL, (const unsigned[]){ 1, 3, 4, 0 }, false };
		if (maps_load_for(path, &gain, &plain, &array, NULL) == 0)
			array_free(&array);
		const struct maps_request mask = { "mask", NULL, (const unsigned[]){ 1, 0 }, true };
		if (maps_load_for(path, &mask, &plain, &array, NULL) == 0)
			array_free(&array);
	}
	return 0;
}
