/* The rules of CMS raw-to-digi and clustering, a word at a time, with nothing shared with the kernels. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MODEL_SLOTS = 57600 };

struct model_map {
	uint32_t raw_id[MODEL_SLOTS], roc_in_det[MODEL_SLOTS], module[MODEL_SLOTS];
	uint8_t bad[MODEL_SLOTS], skip[MODEL_SLOTS];
	uint32_t size;
};

/* `module` is 9999 unless it is a digi, and `error` is 0 unless it is an error. */
struct model_word {
	uint32_t x, y, adc, module, raw_id;
	uint32_t error, blamed;
};

struct model_word model_decode(const struct model_map *map, uint32_t word, uint32_t fed, bool use_quality);

/* Returns the number of clusters. Takes time in the square of a run's length. */
uint64_t model_cluster(const uint32_t *digis, const uint16_t *modules, uint64_t count, int32_t *clusters);
