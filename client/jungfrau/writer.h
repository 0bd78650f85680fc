/* The files that results go to. */
#pragma once

#include "client/jungfrau/processor.h"

struct writer {
	struct jungfrau_processor *processor;
	const struct frames_info *frames;
	const struct jungfrau_sink *sink;
	void *state; /* the format's */
};

struct writer_format {
	bool compressed; /* images come with their chunks */
	int (*open)(struct writer *writer, gpujob_error *err);
	int (*add)(struct writer *writer, const struct jungfrau_result *result, struct chunk chunk,
		   gpujob_error *err);
	int (*finish)(struct writer *writer, struct jungfrau_report *report, gpujob_error *err);
	void (*free)(void *state); /* NULL is fine */
};

extern const struct writer_format nexus_format;

/* Goes by the extension, and checks that the format can hold what the options ask for. */
int writer_format_of(const char *path, const struct jungfrau_options *options,
		     const struct writer_format **out, gpujob_error *err);
