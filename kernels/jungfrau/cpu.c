/* Conversion is bound by memory, so this file is about moving few bytes:
 *
 * - a tile of pixels goes through all the frames of a call while its constants are in the cache;
 * - a block of words that are all in G0, as nearly all are, reads a third of its constants;
 * - output is streamed in whole cache lines, which are never read. */
#include "kernels/jungfrau/pixel.h"

enum {
	BLOCK = SIMD_CACHE_LINE / sizeof(uint16_t), /* pixels */
	TILE = 2048, /* pixels; their G0 constants and two frames' words fit in a first-level cache */
};

void KERNEL_CPU(jungfrau_prepare)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_PIXELS], TILE);
	for (uint64_t i = part.begin; i < part.end; i++)
		prepare_pixel(call, i);
}

/* A frame, or the rest of one from some pixel on. */
struct frame {
	const float *table;
	const uint16_t *raw;
	char *out;
	uint64_t pixels; /* in the whole frame, and so in a row of the table */
	enum output type;
	bool plain;
};

KERNEL_INLINE struct frame from_pixel(struct frame frame, uint64_t pixel)
{
	frame.table += pixel;
	frame.raw += pixel;
	frame.out += pixel * output_size(frame.type);
	return frame;
}

KERNEL_INLINE simd_i32 convert_lanes(const struct frame *frame, uint64_t first, bool all_g0)
{
	struct pixels pixels = { .word = simd_load_u16(frame->raw + first), .all_g0 = all_g0 };
#pragma GCC unroll 6
	for (int r = 0; r < TABLE_ROWS; r++)
		pixels.row[r] = simd_load_f32(frame->table + r * frame->pixels + first);
	return convert_pixels(&pixels, frame->type, frame->plain);
}

/* A register's worth of output. */
KERNEL_INLINE simd_i32 convert_register(const struct frame *frame, uint64_t first, bool all_g0)
{
	simd_i32 out = convert_lanes(frame, first, all_g0);
	if (frame->type == OUTPUT_I16)
		return simd_narrow(out, convert_lanes(frame, first + SIMD_LANES, all_g0));
	return out;
}

KERNEL_INLINE bool is_all_g0(const struct frame *block)
{
	return !simd_any_u16(block->raw, WORD_CODE);
}

/* Converts the first block and those of its kind that follow. With a loop for each kind, the usual one
 * pays nothing for the other's addresses and constants. */
KERNEL_INLINE void stream_blocks(struct frame *rest, const uint16_t *end, ptrdiff_t ahead, bool all_g0)
{
	size_t size = output_size(rest->type);
	do {
		simd_prefetch_once(rest->raw + ahead);
#pragma GCC unroll 8
		for (size_t i = 0; i < BLOCK; i += SIMD_BYTES / size)
			simd_stream(rest->out + i * size, convert_register(rest, i, all_g0));
		*rest = from_pixel(*rest, BLOCK);
	} while (rest->raw != end && is_all_g0(rest) == all_g0);
}

/* Converts less than a block, with ordinary stores, as part of a whole block that lies within the frame. */
KERNEL_INLINE void convert_edge(const struct frame *frame, uint64_t begin, uint64_t end)
{
	if (begin == end)
		return;
	size_t size = output_size(frame->type);
	uint64_t first = begin + BLOCK <= frame->pixels ? begin : frame->pixels - BLOCK;
	simd_i32 block[BLOCK / SIMD_LANES];
	for (size_t i = 0; i < BLOCK * size / SIMD_BYTES; i++)
		block[i] = convert_register(frame, first + i * SIMD_BYTES / size, false);
	memcpy(frame->out + begin * size, (char *)block + (begin - first) * size, (end - begin) * size);
}

/* A frame of less than a block is converted from a padded copy. */
KERNEL_INLINE void convert_tiny(const struct frame *frame)
{
	float table[TABLE_ROWS][BLOCK] = { 0 };
	uint16_t raw[BLOCK] = { 0 };
	for (int r = 0; r < TABLE_ROWS; r++)
		memcpy(table[r], frame->table + r * frame->pixels, frame->pixels * sizeof(float));
	memcpy(raw, frame->raw, frame->pixels * sizeof *raw);
	struct frame padded = { (float *)table, raw, frame->out, BLOCK, frame->type, frame->plain };
	convert_edge(&padded, 0, frame->pixels);
}

/* The first pixel from `pixel` on whose output starts a cache line, or else the frame's end. */
KERNEL_INLINE uint64_t next_line(const struct frame *frame, uint64_t pixel)
{
	size_t size = output_size(frame->type);
	pixel += -((uintptr_t)frame->out + pixel * size) % SIMD_CACHE_LINE / size;
	return pixel < frame->pixels ? pixel : frame->pixels;
}

/* A tile's edges move up to the next line of output, so only a frame's two ends need ordinary stores.
 * The words that will be converted next are `ahead` of these. */
KERNEL_INLINE void convert_tile(const struct frame *frame, uint64_t tile, ptrdiff_t ahead)
{
	uint64_t begin = next_line(frame, tile * TILE);
	uint64_t end = next_line(frame, (tile + 1) * TILE);
	uint64_t blocks_end = end - (end - begin) % BLOCK;
	if (tile == 0)
		convert_edge(frame, 0, begin);
	for (struct frame rest = from_pixel(*frame, begin); rest.raw != frame->raw + blocks_end;) {
		if (is_all_g0(&rest))
			stream_blocks(&rest, frame->raw + blocks_end, ahead, true);
		else
			stream_blocks(&rest, frame->raw + blocks_end, ahead, false);
	}
	convert_edge(frame, blocks_end, end);
}

/* Threads share out the list of each tile in each frame, which suits one large frame and many small ones. */
KERNEL_INLINE void convert_share(const struct kernel_call *call, struct kernel_share share, enum output type,
				 bool plain)
{
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS];
	uint64_t frames = call->dims[JUNGFRAU_FRAMES];
	uint64_t tiles = (pixels + TILE - 1) / TILE;
	struct kernel_range part = kernel_part(share, tiles * frames, 1);
	for (uint64_t i = part.begin; i < part.end; i++) {
		uint64_t f = i % frames;
		struct frame frame = {
			.table = call->args[CONVERT_TABLE].data,
			.raw = (const uint16_t *)call->args[CONVERT_RAW].data + f * pixels,
			.out = (char *)call->args[CONVERT_OUT].data + f * pixels * output_size(type),
			.pixels = pixels,
			.type = type,
			.plain = plain,
		};
		/* Next comes this tile in the next frame, or else the next tile in the first. */
		ptrdiff_t ahead = f + 1 < frames ? (ptrdiff_t)pixels : TILE - (ptrdiff_t)(f * pixels);
		if (pixels < BLOCK)
			convert_tiny(&frame);
		else
			convert_tile(&frame, i / frames, ahead);
	}
}

/* With `type` and `plain` as constants, each combination gets a loop of its own. */
KERNEL_INLINE void convert(const struct kernel_call *call, struct kernel_share share, enum output type)
{
	if (call->args[CONVERT_PLAIN].integer)
		convert_share(call, share, type, true);
	else
		convert_share(call, share, type, false);
	simd_stream_fence();
}

void KERNEL_CPU(jungfrau_convert_f32)(const struct kernel_call *call, struct kernel_share share)
{
	convert(call, share, OUTPUT_F32);
}

void KERNEL_CPU(jungfrau_convert_i16)(const struct kernel_call *call, struct kernel_share share)
{
	convert(call, share, OUTPUT_I16);
}

void KERNEL_CPU(jungfrau_convert_i32)(const struct kernel_call *call, struct kernel_share share)
{
	convert(call, share, OUTPUT_I32);
}
