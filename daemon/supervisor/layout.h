/* The type, shape and pitches of a region or buffer. */
#pragma once

#include "proto/fields.h"
#include "proto/job.h"

struct layout {
	char type[8]; /* empty if it has none */
	uint32_t item_size, rank;
	uint64_t shape[JOB_MAX_RANK], pitch[JOB_MAX_RANK];
	bool pitched;
	uint64_t size;
};

/* Reads `size`, or `shape` with `type` or `item_size` and `pitched`. */
void layout_read(struct fields *fields, struct layout *layout);

/* Works out the pitches and the size. Only rows are padded, and only if there is more than one axis. */
int layout_finish(struct layout *layout, uint32_t row_alignment, struct error *err);

void layout_to_json(const struct layout *layout, json_t *json);
