/* The arithmetic of CMS pixel words, for both compilers. Decoding has a word in each lane, and no branch. */
#pragma once

#include "kernels/cms/cms.h"
#include "kernels/cms/lanes.h"

enum { ROC_ROWS = 80, ROC_COLUMNS = 52, MODULE_ROCS = 16 };
enum { UNCONNECTED = 9999, NO_RAW_ID = -1 }; /* a rawId in the map, and in the table and in records */
enum { DIGI_Y_SHIFT = 11, DIGI_ADC_SHIFT = 22, DIGI_FIELD = 0x7ff };

/* ---- the table ---- */

/* The entry of a slot is a u64: from the top, its rawId, the y of its ROC's column 0, and these 16 bits. */
enum {
	ROC_MODULE = 0x7ff,
	ROC_BAD = 1 << 11,
	ROC_IGNORED = 1 << 12, /* unconnected, or in the skip mask */
	ROC_STRAY = 1 << 13,   /* only in entry 0, which serves every word that addresses no slot */
	ROC_LAYER_1 = 1 << 14,
	ROC_FLIPPED = 1 << 15, /* rows count down and columns up, rather than the other way round */
};

KERNEL_INLINE uint64_t table_entry(uint32_t raw_id, uint32_t bits)
{
	return (uint64_t)raw_id << 32 | bits;
}

KERNEL_INLINE uint32_t roc_geometry(uint32_t raw_id, uint32_t roc_in_det)
{
	bool barrel = (raw_id >> 25 & 7) == 1;
	bool layer_1 = barrel && (raw_id >> 20 & 15) == 1;
	bool plus_z = barrel && (raw_id >> 2 & 0x3ff) >= 5;
	bool flipped = (layer_1 || plus_z) == (roc_in_det < MODULE_ROCS / 2);
	uint32_t edge = roc_in_det % (MODULE_ROCS / 2) * ROC_COLUMNS;
	uint32_t origin = flipped ? edge : CMS_COLUMNS - 1 - edge;
	return origin << 16 | (layer_1 ? ROC_LAYER_1 : 0) | (flipped ? ROC_FLIPPED : 0);
}

/* Prepares every `step`th slot of a range. */
KERNEL_INLINE void prepare_slots(const struct kernel_call *call, struct kernel_range slots, uint64_t step)
{
	const uint8_t *bad = (const uint8_t *)call->args[MAP_BAD].data;
	const uint8_t *skip = (const uint8_t *)call->args[MAP_SKIP].data;
	uint64_t *table = (uint64_t *)call->args[MAP_TABLE].data;
	uint64_t connected = 0, rejected = 0;
	for (uint64_t slot = slots.begin; slot < slots.end; slot += step) {
		table[slot] = table_entry((uint32_t)NO_RAW_ID, slot ? ROC_IGNORED : ROC_STRAY);
		if (slot == 0 || slot == CMS_SLOTS || slot > (uint64_t)call->args[MAP_SIZE].integer)
			continue;
		uint32_t raw_id = ((const uint32_t *)call->args[MAP_RAW_ID].data)[slot];
		uint32_t roc_in_det = ((const uint32_t *)call->args[MAP_ROC_IN_DET].data)[slot];
		uint32_t module = ((const uint32_t *)call->args[MAP_MODULE].data)[slot];
		if (raw_id == UNCONNECTED)
			continue;
		if (roc_in_det >= MODULE_ROCS || module >= CMS_MAX_MODULES) {
			rejected++;
			continue;
		}
		uint32_t flags = (bad[slot] ? ROC_BAD : 0) | (skip && skip[slot] ? ROC_IGNORED : 0);
		table[slot] = table_entry(raw_id, module | roc_geometry(raw_id, roc_in_det) | flags);
		connected++;
	}
	if (connected)
		kernel_result_add(call, MAP_CONNECTED, connected);
	if (rejected)
		kernel_result_add(call, MAP_REJECTED, rejected);
}

/* ---- hits ---- */

/* These serve lanes and single words alike. */
#define WORD_LINK(high_half) ((high_half) >> 10)
#define WORD_ROC(high_half) ((high_half) >> 5 & 31)
#define SLOT(fed, link, roc) ((fed) * (CMS_LINKS * CMS_ROCS) + ((link)-1) * CMS_ROCS + (roc))
#define IS_LINK(fed, link) (((fed) < CMS_FEDS) & ((link) != 0) & ((link) <= CMS_LINKS))
#define IS_ROC(roc) (((roc)-1) >> 3 == 0) /* 1 to 8 */

/* Within the table whatever the word: 0 if it addresses no slot. */
KERNEL_INLINE lanes word_slot(struct halves word, lanes fed)
{
	lanes link = WORD_LINK(word.high), roc = WORD_ROC(word.high);
	return lanes_or_zero(IS_LINK(fed, link) & IS_ROC(roc), SLOT(fed, link, roc));
}

/* The bits of an entry that silence a ROC in this call. */
KERNEL_INLINE uint16_t silencing_bits(const struct kernel_call *call)
{
	return call->args[DIGI_NO_QUALITY].integer ? ROC_IGNORED : ROC_IGNORED | ROC_BAD;
}

struct digis {
	lane_mask hit, error;
	lanes x, y, adc, module;
	struct halves packed;
};

/* `roc` is the entry of the word's slot, without the rawId. */
KERNEL_INLINE struct digis decode_words(struct halves word, struct halves roc, uint16_t silencing)
{
	/* Layer 1 sends a column and a row. The rest send a double column, and a pixel number that zigzags
	 * up it from the far end. */
	lane_mask usual = (roc.low & ROC_LAYER_1) == 0;
	lanes row = lanes_select(usual, ROC_ROWS - (word.low >> 9), word.low >> 8 & 127);
	lanes column = (word.high & 31) << 1 | lanes_select(usual, word.low >> 8 & 1, word.low >> 15);
	lane_mask upright = (roc.low & ROC_FLIPPED) == 0;
	lane_mask heard = (roc.low & silencing) == 0;

	struct digis digis;
	digis.hit = heard & ((roc.low & ROC_STRAY) == 0) & (row < ROC_ROWS) & (column < ROC_COLUMNS);
	digis.error = heard & (digis.hit == 0) & ((word.low | word.high) != 0);
	digis.x = lanes_or_zero(digis.hit, lanes_select(upright, row, CMS_ROWS - 1 - row));
	digis.y = lanes_or_zero(digis.hit, roc.high + lanes_select(upright, -column, column));
	digis.adc = lanes_or_zero(digis.hit, word.low & 0xff);
	digis.module = lanes_select(digis.hit, roc.low & ROC_MODULE, lanes_all(CMS_NO_MODULE));
	digis.packed.low = digis.x | digis.y << DIGI_Y_SHIFT;
	digis.packed.high = digis.y >> (16 - DIGI_Y_SHIFT) | digis.adc << (DIGI_ADC_SHIFT - 16);
	return digis;
}

/* ---- errors ---- */

/* A ROC field of 25 or more is itself the type. */
enum error_type {
	ERROR_INVALID_ROC = 25,
	ERROR_GAP = 26,
	ERROR_DUMMY = 27,
	ERROR_FIFO = 28,
	ERROR_TIMEOUT = 29,
	ERROR_TRAILER = 30,
	ERROR_LINK_NUMBER = 35,
	ERROR_ROC_NUMBER = 36,
	ERROR_ADDRESS = 37,
	ERROR_OVERFLOW = 40,
};

KERNEL_INLINE uint32_t error_type_of(uint32_t word, uint32_t fed)
{
	uint32_t link = WORD_LINK(word >> 16), roc = WORD_ROC(word >> 16);
	if (roc == ERROR_TRAILER && (word >> 8 & 15) == 1)
		return ERROR_OVERFLOW;
	if (roc >= ERROR_INVALID_ROC)
		return roc;
	if (!IS_LINK(fed, link))
		return ERROR_LINK_NUMBER;
	return IS_ROC(roc) ? ERROR_ADDRESS : ERROR_ROC_NUMBER;
}

/* 0 if the word names none. */
KERNEL_INLINE uint32_t timeout_link(uint32_t word)
{
	enum { LAST_CHANNEL = 36 };
	uint32_t block = word >> 8 & 7;
	uint32_t channel = 9 * (block >> 1) + 4 * (block & 1);
	for (uint32_t bit = 0; bit < 5; bit++)
		channel += (word >> bit & 1) * (bit + 1);
	return channel <= LAST_CHANNEL ? channel : 0;
}

/* The slot whose module an error is blamed on, or 0. */
KERNEL_INLINE uint32_t blamed_slot(uint32_t word, uint32_t fed, uint32_t type)
{
	uint32_t link = type == ERROR_TIMEOUT ? timeout_link(word) : WORD_LINK(word >> 16);
	if (!IS_LINK(fed, link) || type == ERROR_GAP || type == ERROR_DUMMY || type == ERROR_FIFO)
		return 0;
	return SLOT(fed, link, type == ERROR_ADDRESS ? WORD_ROC(word >> 16) : 1);
}

/* Writes the record of word `i` as the one numbered `place`, if there is room for that. */
KERNEL_INLINE void write_record(const struct kernel_call *call, uint64_t i, uint64_t place)
{
	if (place >= call->dims[DIGI_RECORDS])
		return;
	/* Volatile: the checks hold only if a word that the client is changing is read once. */
	uint32_t word = ((const volatile uint32_t *)call->args[DIGI_WORDS].data)[i];
	uint32_t fed = ((const volatile uint8_t *)call->args[DIGI_FEDS].data)[i / 2];
	uint32_t type = error_type_of(word, fed);
	uint64_t entry = ((const uint64_t *)call->args[DIGI_TABLE].data)[blamed_slot(word, fed, type)];
	uint32_t *record = (uint32_t *)call->args[DIGI_ERR].data + 3 * place;
	record[0] = (uint32_t)(entry >> 32);
	record[1] = word;
	record[2] = type | fed << 8;
}

/* ---- counting ---- */

KERNEL_INLINE uint64_t tile_count(const struct kernel_call *call)
{
	return (2 * call->dims[DIGI_PAIRS] + CMS_TILE - 1) / CMS_TILE;
}

/* Adds every `step`th tile of a range to the results. A run counts in the tile where it starts. */
KERNEL_INLINE void count_tiles(const struct kernel_call *call, struct kernel_range range, uint64_t step)
{
	const struct cms_tile *tiles = (const struct cms_tile *)call->workspace;
	uint64_t modules = 0, digis = 0, errors = 0;
	for (uint64_t t = range.begin; t < range.end; t += step) {
		errors += tiles[t].errors;
		if (tiles[t].digis == 0)
			continue;
		uint64_t after = t;
		while (after > 0 && tiles[after - 1].digis == 0)
			after--;
		modules +=
			tiles[t].runs - (after > 0 && tiles[after - 1].last_module == tiles[t].first_module);
		digis += tiles[t].digis;
	}
	if (digis) {
		kernel_result_add(call, DIGI_MODULES, modules);
		kernel_result_add(call, DIGI_DIGIS, digis);
	}
	if (errors)
		kernel_result_add(call, DIGI_ERRORS, errors);
}
