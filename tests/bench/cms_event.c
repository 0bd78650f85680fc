#include "tests/bench/cms_event.h"

#include <stdlib.h>

enum { MODULES = 1856, LAYER_1_MODULES = 96, BARREL_MODULES = 1184, MODULE_ROCS = 16 };
enum { FED_MODULES = 16, MODULE_LINKS = 3, LINK_ROCS = 6 }; /* so the map is as sparse as a real one */
enum { UNCONNECTED = 9999, TIMEOUT_WORD = 29 << 21 };

static uint32_t link_of(uint32_t module, uint32_t roc_in_det)
{
	return module % FED_MODULES * MODULE_LINKS + roc_in_det / LINK_ROCS + 1;
}

static uint32_t raw_id_of(uint32_t module)
{
	uint32_t detector = module < BARREL_MODULES ? 0x12000000 : 0x14000000;
	uint32_t layer = module < LAYER_1_MODULES ? 1 : 2 + module % 3;
	return detector | layer << 20 | module / 8 << 12 | (module % 8 + 1) << 2;
}

void cms_make_map(struct cms_made_map *map)
{
	for (size_t slot = 0; slot < CMS_SLOTS; slot++) {
		map->raw_id[slot] = map->roc_in_det[slot] = map->module[slot] = UNCONNECTED;
		map->bad[slot] = 0;
	}
	for (uint32_t module = 0; module < MODULES; module++)
		for (uint32_t roc = 0; roc < MODULE_ROCS; roc++) {
			uint32_t link = module / FED_MODULES * CMS_LINKS + link_of(module, roc) - 1;
			uint32_t slot = link * CMS_ROCS + roc % LINK_ROCS + 1;
			map->raw_id[slot] = raw_id_of(module);
			map->roc_in_det[slot] = roc;
			map->module[slot] = module;
		}
}

static uint32_t below(unsigned short state[3], uint32_t limit)
{
	return (uint32_t)(erand48(state) * limit);
}

uint64_t cms_make_event(uint32_t *words, uint8_t *feds, uint64_t count, unsigned error_period, uint64_t seed)
{
	unsigned short state[3] = { 1, (unsigned short)seed, 1 };
	uint32_t module = 0, roc = 0, row = 0, column = 0;
	uint64_t digis = 0;
	for (uint64_t i = 0; i < count; i++) {
		uint32_t due = (uint32_t)(i / 2 * 2 * MODULES / count);
		if (due != module || below(state, 4) == 0) {
			module = due;
			roc = below(state, MODULE_ROCS);
			row = below(state, 80);
			column = below(state, 52);
		} else if (below(state, 2)) {
			row = (row + 1) % 80;
		} else {
			column = (column + 1) % 52;
		}
		uint32_t address = module < LAYER_1_MODULES ? column << 7 | row
							    : column / 2 << 8 | (2 * (80 - row) + column % 2);
		bool is_error = error_period && below(state, error_period) == 0;
		words[i] = link_of(module, roc) << 26 |
			   (is_error ? TIMEOUT_WORD : (roc % LINK_ROCS + 1) << 21) | address << 8 |
			   below(state, 256);
		feds[i / 2] = (uint8_t)(module / FED_MODULES);
		digis += !is_error;
	}
	return digis;
}
