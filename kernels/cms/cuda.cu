/* A block decodes a tile, with a thread for each word. The second launch puts the error records in word order
 * from the tiles' counts, so no thread waits for another block or appends through a shared counter. */
#include "kernels/cms/block.h"
#include "kernels/cms/cluster_cuda.h"
#include "kernels/cms/word.h"

extern "C" __global__ void ANY_BLOCK cms_prepare(const struct kernel_call call)
{
	struct kernel_range slots = { kernel_thread(), CMS_TABLE_ENTRIES };
	prepare_slots(&call, slots, kernel_threads());
}

/* In shared memory. Bits mark what is rare, so few threads contend for them. */
struct tile {
	uint32_t missed[CMS_TILE_GROUPS], errors[CMS_TILE_GROUPS];
	uint32_t runs, first_module;
	uint16_t modules[CMS_TILE];
};

KERNEL_INLINE void store_16(const struct kernel_call *call, unsigned param, uint64_t i, uint16_t value)
{
	if (call->args[param].data)
		((uint16_t *)call->args[param].data)[i] = value;
}

KERNEL_INLINE void store_32(const struct kernel_call *call, unsigned param, uint64_t i, uint32_t value)
{
	if (call->args[param].data)
		((uint32_t *)call->args[param].data)[i] = value;
}

KERNEL_INLINE struct halves split(uint32_t value)
{
	struct halves halves = { (uint16_t)value, (uint16_t)(value >> 16) };
	return halves;
}

KERNEL_INLINE void decode_word(const struct kernel_call *call, uint64_t i, struct tile *tile)
{
	uint32_t lane = i % CMS_TILE;
	if (i >= 2 * call->dims[DIGI_PAIRS]) {
		set_bit(tile->missed, lane);
		return;
	}
	struct halves word = split(__ldg((const uint32_t *)call->args[DIGI_WORDS].data + i));
	uint16_t fed = __ldg((const uint8_t *)call->args[DIGI_FEDS].data + i / 2);
	uint2 entry = __ldg((const uint2 *)call->args[DIGI_TABLE].data + word_slot(word, fed));
	struct digis digi = decode_words(word, split(entry.x), silencing_bits(call));
	store_16(call, DIGI_XX, i, digi.x);
	store_16(call, DIGI_YY, i, digi.y);
	store_16(call, DIGI_ADC, i, digi.adc);
	store_16(call, DIGI_MODULE, i, digi.module);
	store_32(call, DIGI_PACKED, i, (uint32_t)digi.packed.high << 16 | digi.packed.low);
	store_32(call, DIGI_RAW_ID, i, digi.hit ? entry.y : 0);

	tile->modules[lane] = digi.module;
	if (!digi.hit)
		set_bit(tile->missed, lane);
	if (digi.error)
		set_bit(tile->errors, lane);
}

/* The module of the last digi up to and including `lane`, which may be -1. */
KERNEL_INLINE uint32_t module_up_to(const struct tile *tile, int lane)
{
	for (; lane >= 0; lane -= lane % CMS_GROUP + 1) {
		uint32_t hits = ~tile->missed[lane / CMS_GROUP] << (CMS_GROUP - 1 - lane % CMS_GROUP);
		if (hits)
			return tile->modules[lane - __clz((int)hits)];
	}
	return CMS_NO_MODULE;
}

KERNEL_INLINE void count_run(struct tile *tile, int lane)
{
	uint32_t before = module_up_to(tile, lane - 1), module = module_up_to(tile, lane);
	if (module == before)
		return;
	atomicAdd(&tile->runs, 1);
	if (before == CMS_NO_MODULE)
		tile->first_module = module;
}

KERNEL_INLINE struct cms_tile summarise(const struct tile *tile)
{
	struct cms_tile summary = {};
	summary.runs = (uint16_t)tile->runs;
	summary.first_module = (uint16_t)tile->first_module;
	summary.last_module = (uint16_t)module_up_to(tile, CMS_TILE - 1);
#pragma unroll
	for (int group = 0; group < CMS_TILE_GROUPS; group++) {
		summary.error_bits[group] = tile->errors[group];
		summary.errors += __popc(tile->errors[group]);
		summary.digis += __popc(~tile->missed[group]);
	}
	return summary;
}

extern "C" __global__ void ANY_BLOCK cms_decode(const struct kernel_call call)
{
	__shared__ struct tile tile;
	for (uint64_t t = block_share().index; t < tile_count(&call); t += block_share().count) {
		if (block_thread() == 0) {
			for (int group = 0; group < CMS_TILE_GROUPS; group++)
				tile.missed[group] = tile.errors[group] = 0;
			tile.runs = tile.first_module = 0;
		}
		__syncthreads();
		for (uint32_t lane = block_thread(); lane < CMS_TILE; lane += block_threads())
			decode_word(&call, t * CMS_TILE + lane, &tile);
		__syncthreads();
		for (uint32_t lane = block_thread(); lane < CMS_TILE; lane += block_threads())
			count_run(&tile, (int)lane);
		__syncthreads();
		if (block_thread() == 0)
			((struct cms_tile *)call.workspace)[t] = summarise(&tile);
	}
}

/* All threads of the block call this, and each gets the sum. */
KERNEL_INLINE uint32_t errors_before(const struct cms_tile *tiles, uint64_t end)
{
	__shared__ uint32_t sum;
	if (block_thread() == 0)
		sum = 0;
	__syncthreads();
	uint32_t own = 0;
	for (uint64_t t = block_thread(); t < end; t += block_threads())
		own += tiles[t].errors;
	if (own)
		atomicAdd(&sum, own);
	__syncthreads();
	return sum;
}

KERNEL_INLINE void write_records(const struct kernel_call *call, uint64_t t, uint64_t place)
{
	const uint32_t *bits = ((const struct cms_tile *)call->workspace)[t].error_bits;
	for (uint32_t lane = block_thread(); lane < CMS_TILE; lane += block_threads()) {
		uint32_t own = bits[lane / CMS_GROUP];
		if (!(own >> lane % CMS_GROUP & 1))
			continue;
		uint32_t before = __popc(own & bits_below(lane));
		for (uint32_t group = 0; group < lane / CMS_GROUP; group++)
			before += __popc(bits[group]);
		write_record(call, t * CMS_TILE + lane, place + before);
	}
}

extern "C" __global__ void ANY_BLOCK cms_gather(const struct kernel_call call)
{
	const struct cms_tile *tiles = (const struct cms_tile *)call.workspace;
	struct kernel_range all = { kernel_thread(), tile_count(&call) };
	count_tiles(&call, all, kernel_threads());

	struct kernel_range part = kernel_part(block_share(), tile_count(&call), 1);
	if (call.dims[DIGI_RECORDS] == 0 || part.begin == part.end)
		return;
	uint64_t place = errors_before(tiles, part.begin);
	for (uint64_t t = part.begin; t < part.end; place += tiles[t++].errors)
		if (tiles[t].errors)
			write_records(&call, t, place);
}
