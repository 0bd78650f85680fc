/* Runs events through the CMS kernels. The map stays on the device, and one region serves them all. */
#pragma once

#include "client/formats/cms_raw.h"

/* Of an event, with an element for each word. Those up to ARRAY_RECORDS are in cms.digi's order. */
enum event_array {
	ARRAY_WORDS,
	ARRAY_FEDS,
	ARRAY_XX,
	ARRAY_YY,
	ARRAY_ADC,
	ARRAY_MODULE,
	ARRAY_DIGI,
	ARRAY_RAW_ID,
	ARRAY_RECORDS,
	ARRAY_CLUSTER,
	EVENT_ARRAYS,
};

struct event_counts {
	uint64_t words, digis, modules, errors, framing_errors, clusters;
};

struct decoder {
	bool no_quality, no_errors, clusters;

	gpujob_queue *queue;
	const gpujob_kernel *digi_kernel, *cluster_kernel;
	gpujob_memory *table, *region;
	uint64_t offsets[EVENT_ARRAYS];
};

/* Set the switches first. What it makes belongs to the connection. */
int decoder_open(struct decoder *decoder, gpujob *client, const struct cms_map *map, uint64_t most_words,
		 gpujob_error *err);

void *decoder_array(const struct decoder *decoder, enum event_array array);

/* Decodes the `counts->words` words in ARRAY_WORDS, and fills in the counts that the kernels give. */
int decoder_run(const struct decoder *decoder, struct event_counts *counts, gpujob_error *err);
