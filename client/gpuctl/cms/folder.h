/* The output folder of `gpuctl cms digi`. Each file holds all the events, one after another. */
#pragma once

#include "client/formats/output.h"
#include "client/gpuctl/cms/decoder.h"
#include "client/gpuctl/cms/source.h"

enum { FOLDER_ARRAYS = 7, FOLDER_LISTS = 3 };

struct folder {
	const char *path;
	int made; /* folders */
	uint64_t words_left;
	struct output *arrays[FOLDER_ARRAYS]; /* of a known length, and written as events come */
	struct list {                         /* of rows, kept until it is known how many there are */
		struct output *output;
		FILE *stream;
		char *data;
		size_t size;
	} lists[FOLDER_LISTS];
};

/* `folder` starts as zeros but for its path; call folder_close() whatever the result. */
int folder_open(struct folder *folder, const struct output_options *options, const struct source *source,
		bool clusters, gpujob_error *err);

void folder_add_framing_error(struct folder *folder, enum cms_framing_error type, uint64_t unit,
			      uint32_t fed);
int folder_add_event(struct folder *folder, const struct decoder *decoder, const struct event_counts *counts,
		     gpujob_error *err);

/* No file has its name before this. */
int folder_commit(struct folder *folder, gpujob_error *err);
void folder_close(struct folder *folder);
