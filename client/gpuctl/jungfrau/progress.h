/* A line on a terminal that shows how a run is getting on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *label;
	bool shown;
	uint64_t started, done_at_start;
};

/* For jungfrau_control, with a struct progress as the context. Ctrl-C stops the run. */
bool progress_update(void *context, uint64_t done, uint64_t total);

void progress_erase(struct progress *progress);
