/* Conversion is bound by memory, so this file is about moving few bytes:
 *
 * - a tile of pixels goes through all the frames of a call while its constants are in the cache;
 * - a block of words that are all in G0, as nearly all are, reads a third of its constants;
 * - output is streamed in whole cache lines, which are never read. */
#include "kernels/jungfrau/pixel.h"
#include "kernels/simd.h"

#include <stdalign.h>

enum {
	BLOCK = SIMD_LINE / sizeof(uint16_t), /* pixels */
	TILE = 4096,
};

void KERNEL_CPU(jungfrau_prepare)(const struct kernel_call *call, struct kernel_share share)
{
	struct kernel_range part = kernel_part(share, call->dims[JUNGFRAU_PIXELS], TILE);
	for (uint64_t i = part.begin; i < part.end; i++)
		prepare_pixel(call, i);
}

struct frame {
	const float *table;
	const uint16_t *raw;
	char *out;
	uint64_t pixels;
	enum output type;
	bool plain;
};

/* With WORD_ADC for `bits`, the compiler sees that every word is in G0 and drops the other cases. */
KERNEL_INLINE void convert_pixels(const struct frame *frame, uint64_t first, uint64_t count, uint32_t bits,
				  void *restrict out)
{
	const float *table = frame->table + first;
	const uint16_t *raw = frame->raw + first;
	for (uint64_t i = 0; i < count; i++) {
		struct pixel pixel;
		for (int r = 0; r < TABLE_ROWS; r++)
			pixel.row[r] = table[r * frame->pixels + i];
		convert_word(out, i, frame->type, raw[i] & bits, &pixel, frame->plain);
	}
}

KERNEL_INLINE void stream_block(const struct frame *frame, uint64_t first, uint32_t bits)
{
	alignas(SIMD_LINE) union {
		float f32[BLOCK];
		int16_t i16[BLOCK];
		int32_t i32[BLOCK];
	} block;
	size_t size = output_size(frame->type);
	convert_pixels(frame, first, BLOCK, bits, &block);
	for (size_t at = 0; at < BLOCK * size; at += SIMD_LINE)
		simd_stream_line(frame->out + first * size + at, (char *)&block + at);
}

/* The first pixel from `pixel` on whose output starts a cache line, or else the frame's end. */
KERNEL_INLINE uint64_t next_line(const struct frame *frame, uint64_t pixel)
{
	size_t size = output_size(frame->type);
	pixel += -((uintptr_t)frame->out + pixel * size) % SIMD_LINE / size;
	return pixel < frame->pixels ? pixel : frame->pixels;
}

/* A tile's edges move up to the next line of output, so only a frame's two ends need ordinary stores. */
KERNEL_INLINE void convert_tile(const struct frame *frame, uint64_t tile, uint64_t ahead)
{
	uint64_t i = next_line(frame, tile * TILE);
	uint64_t end = next_line(frame, (tile + 1) * TILE);
	if (tile == 0)
		convert_pixels(frame, 0, i, UINT16_MAX, frame->out);
	for (; i + BLOCK <= end; i += BLOCK) {
		__builtin_prefetch(frame->raw + i + ahead);
		if (simd_any_u16(frame->raw + i, WORD_CODE))
			stream_block(frame, i, UINT16_MAX);
		else
			stream_block(frame, i, WORD_ADC);
	}
	convert_pixels(frame, i, end - i, UINT16_MAX, frame->out + i * output_size(frame->type));
}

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
		convert_tile(&frame, i / frames, f + 1 < frames ? pixels : TILE - f * pixels);
	}
}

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
