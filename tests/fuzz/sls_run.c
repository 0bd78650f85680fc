/* Any records in the data files of a run with two ports and a region of interest across both. */
#include "client/formats/frames.h"
#include "tests/fuzz/fuzz.h"

enum { PIXELS = 6 * 3, RECORD_BYTES = 112 + PIXELS, VERSION_AT = 47, MOST_RECORDS = 3 };

static const char master[] = "{\"Detector Type\": \"Jungfrau\", \"Geometry\": [1, 2], \"Pixels\": [4, 8],"
			     "\"Image Size\": 64, \"Total Frames\": 20,"
			     "\"Receiver Roi\": {\"xmin\": 1, \"xmax\": 3, \"ymin\": 5, \"ymax\": 10}}";

/* Only the fields that matter are drawn, so that short inputs reach far. */
static void write_data(const char *name, struct fuzz_input *input)
{
	uint8_t records[MOST_RECORDS][RECORD_BYTES] = { 0 }, choice = fuzz_byte(input);
	size_t count = choice % (MOST_RECORDS + 1);
	for (size_t i = 0; i < count; i++) {
		uint8_t flags = fuzz_byte(input);
		records[i][0] = fuzz_byte(input);
		records[i][7] = flags & 0x80;
		records[i][12] = flags & 4;
		records[i][VERSION_AT] = flags & 8 ? 0 : 2;
		records[i][VERSION_AT + 1] = flags & 3;
	}
	fuzz_file(name, records, count * RECORD_BYTES - (count && choice & 0x80));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "r_d0_f0_0.raw", "r_d0_f1_0.raw", "r_d1_f0_0.raw",
					     "r_d1_f2_0.raw" };
	struct fuzz_input input = { data, size };
	uint8_t first = fuzz_byte(&input);
	for (size_t i = 0; i < sizeof names / sizeof *names; i++)
		write_data(names[i], &input);
	const char *path = fuzz_file("r_master_0.json", master, sizeof master - 1);
	struct frames *frames;
	if (frames_open(&path, 1, (struct frame_shape){ 0 }, &frames, NULL) < 0)
		return 0;

	int rc = frames_select(frames, first % frames_info(frames)->count, FRAMES_ENDLESS, NULL);
	FUZZ_REQUIRE(rc == 0);
	uint64_t count = 0, before = 0;
	for (struct frame_tag tag; (rc = frames_next(frames, &tag, NULL)) > 0; before = tag.number) {
		uint16_t words[PIXELS];
		FUZZ_REQUIRE(count++ == 0 || tag.number > before);
		FUZZ_REQUIRE(frames_copy(frames, frames_info(frames)->window, words, NULL) == 0);
		int lost = 0;
		for (int i = 0; i < PIXELS; i++)
			lost += words[i] == LOST_WORD;
		FUZZ_REQUIRE((uint64_t)lost == tag.missing_packets * PIXELS / 2);
	}
	FUZZ_REQUIRE(rc < 0 || count == frames_info(frames)->count);
	frames_close(frames);
	return 0;
}
