/* Words are decoded a tile at a time, in short loops over arrays that stay in the first-level cache. The one
 * that reads the table does nothing else, so that many of its cache misses overlap. */
#include "kernels/cms/word.h"

void KERNEL_CPU(cms_prepare)(const struct kernel_call *call, struct kernel_share share)
{
	prepare_slots(call, kernel_part(share, CMS_TABLE_ENTRIES, CMS_TILE), 1);
}

enum { OUTPUTS = DIGI_RAW_ID + 1 - DIGI_XX, TILE_REGISTERS = CMS_TILE / LANES };

struct tile {
	const uint32_t *words;
	const uint8_t *feds;
	char *out[OUTPUTS];

	struct halves word[TILE_REGISTERS];
	uint32_t roc[CMS_TILE];
	uint16_t modules[CMS_GROUP + CMS_TILE]; /* the tile's own begin at CMS_GROUP */
};

KERNEL_INLINE size_t output_size(unsigned param)
{
	return param < DIGI_PACKED ? sizeof(uint16_t) : sizeof(uint32_t);
}

KERNEL_INLINE void *output_at(const struct tile *tile, unsigned param, size_t i)
{
	return tile->out[param - DIGI_XX] + i * output_size(param);
}

KERNEL_INLINE void store(void *to, lanes x)
{
	memcpy(to, &x, sizeof x);
}

/* The rawIds go straight to the output, where the few that belong to no digi are wiped later. */
KERNEL_INLINE void look_up(struct tile *tile, const uint64_t *table)
{
	union {
		lanes registers[TILE_REGISTERS];
		uint16_t words[CMS_TILE];
	} feds, slots;
	for (size_t pair = 0; pair < CMS_TILE / 2; pair++)
		feds.words[2 * pair] = feds.words[2 * pair + 1] = tile->feds[pair];
	for (size_t r = 0; r < TILE_REGISTERS; r++) {
		tile->word[r] = halves_load(tile->words + r * LANES);
		slots.registers[r] = word_slot(tile->word[r], feds.registers[r]);
	}
	uint32_t *raw_ids = output_at(tile, DIGI_RAW_ID, 0);
	for (size_t i = 0; i < CMS_TILE; i += SIMD_LANES)
		gather_apart(table, slots.words + i, tile->roc + i, raw_ids + i);
}

KERNEL_INLINE struct digis decode_register(const struct tile *tile, size_t i, uint16_t silencing)
{
	return decode_words(tile->word[i / LANES], halves_load(tile->roc + i), silencing);
}

/* Returns a bit for each word of the group that gave no digi. */
KERNEL_INLINE uint32_t decode_group(struct tile *tile, size_t first, uint16_t silencing)
{
	uint32_t hits = 0;
	for (size_t i = first; i < first + CMS_GROUP; i += LANES) {
		struct digis digis = decode_register(tile, i, silencing);
		store(output_at(tile, DIGI_XX, i), digis.x);
		store(output_at(tile, DIGI_YY, i), digis.y);
		store(output_at(tile, DIGI_ADC, i), digis.adc);
		store(output_at(tile, DIGI_MODULE, i), digis.module);
		halves_store(output_at(tile, DIGI_PACKED, i), digis.packed);
		store(tile->modules + CMS_GROUP + i, digis.module);
		hits |= lane_bits(digis.hit) << (i - first);
	}
	return ~hits;
}

static uint32_t error_bits(const struct tile *tile, size_t first, uint16_t silencing)
{
	uint32_t bits = 0;
	for (size_t i = 0; i < CMS_GROUP; i += LANES)
		bits |= lane_bits(decode_register(tile, first + i, silencing).error) << i;
	return bits;
}

/* A word without a digi takes on the module before it. The runs are then the changes between neighbours. */
KERNEL_INLINE struct cms_tile decode(struct tile *tile, uint16_t silencing)
{
	uint32_t missed[CMS_TILE_GROUPS], *raw_ids = output_at(tile, DIGI_RAW_ID, 0);
	for (size_t group = 0; group < CMS_TILE_GROUPS; group++)
		missed[group] = decode_group(tile, group * CMS_GROUP, silencing);

	uint16_t *module = tile->modules + CMS_GROUP, *previous = module - 1;
	struct cms_tile summary = { .digis = CMS_TILE };
	previous[0] = CMS_NO_MODULE;
	for (size_t group = 0; group < CMS_TILE_GROUPS; group++) {
		if (!missed[group])
			continue;
		summary.error_bits[group] = error_bits(tile, group * CMS_GROUP, silencing);
		summary.errors += __builtin_popcount(summary.error_bits[group]);
		for (uint32_t bits = missed[group]; bits; bits &= bits - 1, summary.digis--) {
			size_t i = group * CMS_GROUP + (size_t)__builtin_ctz(bits);
			module[i] = previous[i];
			raw_ids[i] = 0;
		}
	}
	for (size_t i = 0; i < CMS_TILE; i++)
		summary.runs += module[i] != previous[i];
	size_t first = 0;
	while (first < CMS_TILE - 1 && module[first] == CMS_NO_MODULE)
		first++;
	summary.first_module = module[first];
	summary.last_module = module[CMS_TILE - 1];
	return summary;
}

/* Stands in for outputs that are left out, and for all the arrays of a short last tile. */
struct spare {
	_Alignas(SIMD_CACHE_LINE) uint32_t out[OUTPUTS][CMS_TILE];
	uint32_t words[CMS_TILE];
	uint8_t feds[CMS_TILE / 2];
};

static struct cms_tile decode_tile(const struct kernel_call *call, uint64_t first, uint64_t count)
{
	struct spare spare;
	struct tile tile;
	bool whole = count == CMS_TILE;
	tile.words = (const uint32_t *)call->args[DIGI_WORDS].data + first;
	tile.feds = (const uint8_t *)call->args[DIGI_FEDS].data + first / 2;
	if (!whole) {
		memset(&spare, 0, sizeof spare);
		tile.words = memcpy(spare.words, tile.words, count * sizeof *tile.words);
		tile.feds = memcpy(spare.feds, tile.feds, count / 2);
	}
	for (unsigned param = DIGI_XX; param <= DIGI_RAW_ID; param++) {
		char *array = call->args[param].data;
		tile.out[param - DIGI_XX] = array && whole ? array + first * output_size(param)
							   : (char *)spare.out[param - DIGI_XX];
	}

	look_up(&tile, call->args[DIGI_TABLE].data);
	struct cms_tile summary = decode(&tile, silencing_bits(call));

	for (unsigned param = DIGI_XX; !whole && param <= DIGI_RAW_ID; param++)
		if (call->args[param].data)
			memcpy((char *)call->args[param].data + first * output_size(param),
			       spare.out[param - DIGI_XX], count * output_size(param));
	return summary;
}

static void write_records(const struct kernel_call *call, struct kernel_range part)
{
	const struct cms_tile *tiles = call->workspace;
	uint64_t place = 0;
	while (part.begin < part.end && !tiles[part.begin].errors)
		part.begin++;
	for (uint64_t t = 0; t < part.begin && part.begin < part.end; t++)
		place += tiles[t].errors;
	for (uint64_t t = part.begin; t < part.end && place < call->dims[DIGI_RECORDS]; t++)
		for (size_t group = 0; tiles[t].errors && group < CMS_TILE_GROUPS; group++)
			for (uint32_t bits = tiles[t].error_bits[group]; bits; bits &= bits - 1)
				write_record(call,
					     t * CMS_TILE + group * CMS_GROUP + (size_t)__builtin_ctz(bits),
					     place++);
}

void KERNEL_CPU(cms_digi)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, tile_count(call), 1);
	if (share.step == 1) {
		count_tiles(call, part, 1);
		write_records(call, part);
		return;
	}
	struct cms_tile *tiles = call->workspace;
	/* Another core may have read these last. One sweep takes them back sooner than a store now and then.
	 */
	memset(tiles + part.begin, 0, (part.end - part.begin) * sizeof *tiles);
	for (uint64_t t = part.begin; t < part.end; t++) {
		uint64_t left = 2 * call->dims[DIGI_PAIRS] - t * CMS_TILE;
		tiles[t] = decode_tile(call, t * CMS_TILE, left < CMS_TILE ? left : CMS_TILE);
	}
}
