#include "tests/unit/cms_model.h"

#include <stdlib.h>

static uint32_t bits(uint32_t value, unsigned high, unsigned low)
{
	return value >> low & ((2U << (high - low)) - 1);
}

static bool connected(const struct model_map *map, uint32_t slot)
{
	return slot <= map->size && slot < MODEL_SLOTS && map->raw_id[slot] != 9999 &&
	       map->roc_in_det[slot] < 16 && map->module[slot] < 2000;
}

static uint32_t link_module(const struct model_map *map, uint32_t fed, uint32_t link)
{
	uint32_t slot = 384 * fed + 8 * (link - 1) + 1;
	return fed < 150 && link >= 1 && link <= 48 && connected(map, slot) ? map->raw_id[slot] : UINT32_MAX;
}

static struct model_word error(uint32_t type, uint32_t blamed)
{
	return (struct model_word){ .module = 9999, .error = type, .blamed = blamed };
}

static struct model_word status_word(const struct model_map *map, uint32_t word, uint32_t fed)
{
	static const uint32_t first_channel[] = { 0, 4, 9, 13, 18, 22, 27, 31 };
	uint32_t type = bits(word, 25, 21);
	if (type >= 26 && type <= 28)
		return error(type, UINT32_MAX);
	if (type != 29)
		return error(type == 30 && bits(word, 11, 8) == 1 ? 40 : type,
			     link_module(map, fed, word >> 26));
	uint32_t channel = first_channel[bits(word, 10, 8)] + bits(word, 0, 0) + 2 * bits(word, 1, 1) +
			   3 * bits(word, 2, 2) + 4 * bits(word, 3, 3) + 5 * bits(word, 4, 4);
	return error(29, channel <= 36 ? link_module(map, fed, channel) : UINT32_MAX);
}

static struct model_word hit(const struct model_map *map, uint32_t word, uint32_t slot)
{
	uint32_t raw_id = map->raw_id[slot], k = map->roc_in_det[slot];
	bool barrel = bits(raw_id, 27, 25) == 1, layer_1 = barrel && bits(raw_id, 23, 20) == 1;
	uint32_t dcol = bits(word, 20, 16), pxid = bits(word, 15, 8);
	uint32_t row = layer_1 ? bits(word, 14, 8) : 80 - pxid / 2;
	uint32_t col = layer_1 ? bits(word, 20, 15) : 2 * dcol + pxid % 2;
	if (layer_1 ? row >= 80 || col >= 52 : dcol >= 26 || pxid < 2 || pxid > 161)
		return error(37, raw_id);

	struct model_word digi = { row, 415 - 52 * (k % 8) - col, word % 256, map->module[slot],
				   .raw_id = raw_id };
	bool kind_a = barrel && (layer_1 || bits(raw_id, 11, 2) >= 5);
	if (kind_a ? k < 8 : k >= 8) {
		digi.x = 159 - row;
		digi.y = 52 * (k % 8) + col;
	}
	return digi;
}

struct model_word model_decode(const struct model_map *map, uint32_t word, uint32_t fed, bool use_quality)
{
	const struct model_word skipped = { .module = 9999 };
	uint32_t link = bits(word, 31, 26), roc = bits(word, 25, 21), slot = 384 * fed + 8 * (link - 1) + roc;
	if (word == 0)
		return skipped;
	if (roc >= 25)
		return status_word(map, word, fed);
	if (fed >= 150 || link < 1 || link > 48)
		return error(35, UINT32_MAX);
	if (roc < 1 || roc > 8)
		return error(36, link_module(map, fed, link));
	if (!connected(map, slot) || (use_quality && map->bad[slot]) || map->skip[slot])
		return skipped;
	return hit(map, word, slot);
}

enum { NO_DIGI = -9999, UNSEEN = -1 };

static bool touch(uint32_t a, uint32_t b)
{
	return abs((int)bits(a, 10, 0) - (int)bits(b, 10, 0)) <= 1 &&
	       abs((int)bits(a, 21, 11) - (int)bits(b, 21, 11)) <= 1;
}

static void flood(const uint32_t *digis, uint64_t seed, uint64_t end, int32_t *clusters, uint64_t *stack)
{
	stack[0] = seed;
	for (uint64_t depth = 1; depth > 0;) {
		uint32_t digi = digis[stack[--depth]];
		for (uint64_t i = seed; i < end; i++)
			if (clusters[i] == UNSEEN && touch(digi, digis[i])) {
				clusters[i] = clusters[seed];
				stack[depth++] = i;
			}
	}
}

uint64_t model_cluster(const uint32_t *digis, const uint16_t *modules, uint64_t count, int32_t *clusters)
{
	uint64_t *stack = malloc((count + 1) * sizeof *stack), total = 0;
	for (uint64_t i = 0; i < count; i++)
		clusters[i] =
			modules[i] != 9999 && bits(digis[i], 10, 0) < 160 && bits(digis[i], 21, 11) < 416
				? UNSEEN
				: NO_DIGI;
	for (uint64_t begin = 0, end = 0; begin < count; begin = end) {
		while (end < count && (clusters[end] == NO_DIGI || modules[end] == modules[begin]))
			end++;
		int32_t found = 0;
		for (uint64_t i = begin; i < end; i++)
			if (clusters[i] == UNSEEN) {
				clusters[i] = found++;
				flood(digis, i, end, clusters, stack);
			}
		total += (uint64_t)found;
	}
	free(stack);
	return total;
}
