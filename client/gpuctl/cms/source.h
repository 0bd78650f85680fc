/* The cabling map and the events that `gpuctl cms digi` works on, from whichever files hold them. */
#pragma once

#include "client/formats/array.h"
#include "client/formats/cms_raw.h"
#include "client/formats/input.h"

struct source_files {
	const char *map;                                      /* a dump.bin or a cablingMap.bin */
	const char *words, *feds, *raw, *fed_ids, *bad_slots; /* any may be NULL */
};

struct mapped_file {
	struct input input;
	void *bytes;
};

struct source {
	struct cms_map map;
	uint64_t events, total_words, most_words;

	struct mapped_file map_file, raw_file;
	uint8_t *bad;
	struct cms_event event; /* unless there is a raw file */
	struct array words, feds;
	struct cms_fed_list list;
	struct cms_raw raw;
};

/* Checks every file to its end. `source` starts as zeros; call source_close() whatever the result. */
int source_open(struct source *source, const struct source_files *files, gpujob_error *err);

/* Puts the next event in a sink that has room for `most_words`. */
int source_next(struct source *source, const struct cms_sink *sink, uint64_t *words, gpujob_error *err);

void source_close(struct source *source);
