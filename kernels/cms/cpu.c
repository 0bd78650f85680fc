/* Words are decoded a tile at a time, in short loops over arrays that stay in the first-level cache. The one
 * that reads the table does nothing else, so that many of its cache misses overlap. */
#include "kernels/cms/word.h"

void KERNEL_CPU(cms_prepare)(const struct kernel_call *call, struct kernel_share share)
{
	prepare_slots(call, kernel_part(share, CMS_TABLE_ENTRIES, CMS_TILE), 1);
}

KERNEL_INLINE simd_i32 load(const void *from)
{
	simd_i32 x;
	memcpy(&x, from, sizeof x);
	return x;
}

KERNEL_INLINE void store(void *to, simd_i32 x)
{
	memcpy(to, &x, sizeof x);
}

/* A bit for each lane of a mask. */
KERNEL_INLINE uint32_t lane_bits(simd_i32 mask)
{
#if SIMD_BYTES == 64
	return _mm512_movepi32_mask((__m512i)mask);
#elif defined(SIMD_X86)
	return (uint32_t)SIMD_X86(movemask_ps)((simd_f32)mask);
#else
	uint32_t bits = 0;
	for (unsigned i = 0; i < SIMD_LANES; i++)
		bits |= (uint32_t)mask[i] & 1U << i;
	return bits;
#endif
}

enum { OUTPUTS = DIGI_RAW_ID + 1 - DIGI_XX };

struct tile {
	const uint32_t *words;
	const uint8_t *feds;
	char *out[OUTPUTS];

	_Alignas(SIMD_CACHE_LINE) uint32_t roc[CMS_TILE];
	uint32_t raw_id[CMS_TILE];
	uint16_t modules[CMS_GROUP + CMS_TILE]; /* the tile's own begin at CMS_GROUP */
	uint32_t missed[CMS_TILE_GROUPS];       /* a bit for each word that gave no digi */
};

KERNEL_INLINE size_t output_size(unsigned param)
{
	return param < DIGI_PACKED ? sizeof(uint16_t) : sizeof(uint32_t);
}

KERNEL_INLINE void store_output(const struct tile *tile, unsigned param, size_t i, simd_i32 x)
{
	store(tile->out[param - DIGI_XX] + i * output_size(param), x);
}

KERNEL_INLINE void look_up(struct tile *tile, const uint64_t *table)
{
	_Alignas(SIMD_CACHE_LINE) uint16_t feds[CMS_TILE];
	_Alignas(SIMD_CACHE_LINE) uint32_t slots[CMS_TILE];
	for (size_t pair = 0; pair < CMS_TILE / 2; pair++)
		feds[2 * pair] = feds[2 * pair + 1] = tile->feds[pair];
	for (size_t i = 0; i < CMS_TILE; i += SIMD_LANES)
		store(slots + i, word_slot(load(tile->words + i), simd_load_u16(feds + i)));
	for (size_t i = 0; i < CMS_TILE; i++) {
		uint64_t entry = table[slots[i]];
		tile->roc[i] = (uint32_t)entry;
		tile->raw_id[i] = (uint32_t)(entry >> 32);
	}
}

/* Two registers of words, which fill one of each 16-bit output. Returns a bit for each hit. */
KERNEL_INLINE uint32_t decode_registers(struct tile *tile, size_t first, int32_t silencing)
{
	struct digis digis[2];
#pragma GCC unroll 2
	for (size_t half = 0; half < 2; half++) {
		size_t i = first + half * SIMD_LANES;
		digis[half] = decode_words(load(tile->words + i), load(tile->roc + i), load(tile->raw_id + i),
					   silencing);
		store_output(tile, DIGI_PACKED, i, digis[half].packed);
		store_output(tile, DIGI_RAW_ID, i, digis[half].raw_id);
	}
	simd_i32 low = digis[0].packed, high = digis[1].packed;
	simd_i32 modules = simd_narrow(digis[0].module, digis[1].module);
	store_output(tile, DIGI_XX, first, simd_narrow(digi_x(low), digi_x(high)));
	store_output(tile, DIGI_YY, first, simd_narrow(digi_y(low), digi_y(high)));
	store_output(tile, DIGI_ADC, first, simd_narrow(digi_adc(low), digi_adc(high)));
	store_output(tile, DIGI_MODULE, first, modules);
	store(tile->modules + CMS_GROUP + first, modules);
	return lane_bits(digis[0].hit) | lane_bits(digis[1].hit) << SIMD_LANES;
}

KERNEL_INLINE void decode(struct tile *tile, int32_t silencing)
{
	for (size_t group = 0; group < CMS_TILE_GROUPS; group++) {
		uint32_t hits = 0;
		for (size_t i = 0; i < CMS_GROUP; i += 2 * SIMD_LANES)
			hits |= decode_registers(tile, group * CMS_GROUP + i, silencing) << i;
		tile->missed[group] = ~hits;
	}
}

KERNEL_INLINE uint32_t heard_bits(const struct tile *tile, size_t first, int32_t silencing)
{
	uint32_t bits = 0;
	for (size_t i = 0; i < CMS_GROUP; i += SIMD_LANES)
		bits |= lane_bits(word_is_heard(load(tile->words + first + i), load(tile->roc + first + i),
						silencing))
			<< i;
	return bits;
}

/* A word without a digi takes on the module before it. The runs are then the changes between neighbours. */
KERNEL_INLINE struct cms_tile summarise(struct tile *tile, int32_t silencing)
{
	uint16_t *module = tile->modules + CMS_GROUP, *previous = module - 1;
	struct cms_tile summary = { .digis = CMS_TILE };
	previous[0] = CMS_NO_MODULE;
	for (size_t group = 0; group < CMS_TILE_GROUPS; group++) {
		uint32_t missed = tile->missed[group];
		if (!missed)
			continue;
		summary.error_bits[group] = missed & heard_bits(tile, group * CMS_GROUP, silencing);
		summary.errors += __builtin_popcount(summary.error_bits[group]);
		for (; missed; missed &= missed - 1, summary.digis--) {
			size_t i = group * CMS_GROUP + (size_t)__builtin_ctz(missed);
			module[i] = previous[i];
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
	decode(&tile, silencing_bits(call));

	for (unsigned param = DIGI_XX; !whole && param <= DIGI_RAW_ID; param++)
		if (call->args[param].data)
			memcpy((char *)call->args[param].data + first * output_size(param),
			       spare.out[param - DIGI_XX], count * output_size(param));
	return summarise(&tile, silencing_bits(call));
}

static void write_records(const struct kernel_call *call, struct kernel_range part)
{
	const struct cms_tile *tiles = call->workspace;
	uint64_t place = 0;
	for (uint64_t t = 0; t < part.begin; t++)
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
	for (uint64_t t = part.begin; t < part.end; t++) {
		uint64_t left = 2 * call->dims[DIGI_PAIRS] - t * CMS_TILE;
		tiles[t] = decode_tile(call, t * CMS_TILE, left < CMS_TILE ? left : CMS_TILE);
	}
}
