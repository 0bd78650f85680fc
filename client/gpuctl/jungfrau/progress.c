#include "client/gpuctl/jungfrau/progress.h"

#include "client/formats/frames.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/text.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <unistd.h>

enum { BAR_WIDTH = 20 };

static void draw(const char *label, uint64_t done, uint64_t total, double rate)
{
	if (total == FRAMES_ENDLESS) {
		fprintf(stderr, "\r%s: %" PRIu64 " frames, %s frames/s\033[K", label, done,
			count_text(rate).text);
		return;
	}
	char bar[BAR_WIDTH + 1] = "";
	for (uint64_t i = 0; i < BAR_WIDTH; i++)
		bar[i] = i < done * BAR_WIDTH / total ? '#' : '-';
	fprintf(stderr, "\r%s [%s] %" PRIu64 "/%" PRIu64 ", %s frames/s, %s left\033[K", label, bar, done,
		total, count_text(rate).text, duration_text((double)(total - done) / rate).text);
}

bool progress_update(void *context, uint64_t done, uint64_t total)
{
	struct progress *progress = context;
	/* The clock starts with the frames, which a stream may send long after we are ready. */
	if (!progress->done_at_start) {
		progress->started = clock_now();
		progress->done_at_start = done;
	} else if (done > progress->done_at_start && isatty(STDERR_FILENO)) {
		double seconds = (double)(clock_now() - progress->started) / SECOND;
		draw(progress->label, done, total, (double)(done - progress->done_at_start) / seconds);
		progress->shown = true;
	}
	return interrupt_check(NULL) == 0;
}

void progress_erase(struct progress *progress)
{
	if (progress->shown)
		fputs("\r\033[K", stderr);
	progress->shown = false;
}
