/* A made-up cabling map and event, with the size and layout of the CMS Phase-1 pixel detector's. */
#pragma once

#include "kernels/cms/cms.h"

struct cms_made_map {
	uint32_t raw_id[CMS_SLOTS], roc_in_det[CMS_SLOTS], module[CMS_SLOTS];
	uint8_t bad[CMS_SLOTS];
};

void cms_make_map(struct cms_made_map *map);

/* Small clusters, module after module, with one word in `error_period` a status word, or none if it is 0.
 * Returns the number of digis. */
uint64_t cms_make_event(uint32_t *words, uint8_t *feds, uint64_t count, unsigned error_period, uint64_t seed);
