#include "client/formats/bitshuffle.h"

#include <endian.h>
#include <lz4.h>
#include <string.h>

#include "proto/minmax.h"

enum { HEADER_BYTES = 12, LARGEST_ELEMENT = 4 };

/* A plane is mostly either noise or long runs, so a close search finds little that a quick one misses. */
enum { ACCELERATION = 8 };

#ifdef __clang__
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle(a, b, (type){ __VA_ARGS__ })
#endif
#define PAIRS_2(i) (i), (i) + WIDTH, (i) + 1, (i) + 1 + WIDTH
#define PAIRS_8(i) PAIRS_2(i), PAIRS_2((i) + 2), PAIRS_2((i) + 4), PAIRS_2((i) + 6)

typedef uint8_t unaligned_lane __attribute__((vector_size(16), aligned(1), may_alias));

#define WIDTH 16
#define NAMED(name) name##_narrow
#define TARGET
#define INTERLEAVED(first) PAIRS_8(first)
#define LOAD(at, lane_distance) *(const unaligned_lane *)(at)
#include "client/formats/bitshuffle_lanes.h"

#ifdef __x86_64__
#include <immintrin.h>
#define WIDTH 32
#define NAMED(name) name##_avx2
#define TARGET __attribute__((target("avx2")))
#define INTERLEAVED(first) PAIRS_8(first), PAIRS_8((first) + 16)
#define LOAD(at, lane_distance) \
	_mm256_loadu2_m128i((const __m128i_u *)((at) + (lane_distance)), (const __m128i_u *)(at))
#include "client/formats/bitshuffle_lanes.h" // NOLINT(readability-duplicate-include)
#endif

static void shuffle(const uint8_t *from, size_t groups, size_t size, uint8_t *to)
{
	size_t group = 0;
#ifdef __x86_64__
	if (groups % 32 == 0 && __builtin_cpu_supports("avx2"))
		group = shuffle_avx2(from, groups, size, to);
#endif
	if (group == 0)
		group = shuffle_narrow(from, groups, size, to);
	for (; group < groups; group++)
		for (size_t plane = 0; plane < 8 * size; plane++) {
			unsigned bits = 0;
			for (size_t i = 0; i < 8; i++)
				bits |= (from[(8 * group + i) * size + plane / 8] >> plane % 8 & 1U) << i;
			to[plane * groups + group] = (uint8_t)bits;
		}
}

static char *put_big_endian(char *at, uint32_t value)
{
	value = htobe32(value);
	memcpy(at, &value, sizeof value);
	return at + sizeof value;
}

uint64_t bitshuffle_bound(uint64_t bytes)
{
	return HEADER_BYTES +
	       (bytes / BITSHUFFLE_BLOCK + 1) * (sizeof(uint32_t) + LZ4_COMPRESSBOUND(BITSHUFFLE_BLOCK));
}

char *bitshuffle_begin(uint64_t bytes, char *chunk)
{
	char *at = put_big_endian(chunk, (uint32_t)(bytes >> 32));
	return put_big_endian(put_big_endian(at, (uint32_t)bytes), BITSHUFFLE_BLOCK);
}

char *bitshuffle_add(const void *data, uint64_t bytes, unsigned size, char *at)
{
	const uint8_t *from = data;
	uint64_t left = bytes;
	_Alignas(64) uint8_t planes[BITSHUFFLE_BLOCK];
	/* A vector that starts at the last 8 single bytes goes beyond them. */
	uint8_t padded[BITSHUFFLE_BLOCK + 8];
	while (left >= 8 * size) {
		size_t groups = MIN(left, BITSHUFFLE_BLOCK) / (8 * size), block = groups * 8 * size;
		shuffle(size == 1 ? memcpy(padded, from, block) : from, groups, size, planes);
		int length = LZ4_compress_fast((const char *)planes, at + sizeof(uint32_t), (int)block,
					       LZ4_COMPRESSBOUND(BITSHUFFLE_BLOCK), ACCELERATION);
		at = put_big_endian(at, (uint32_t)length) + length;
		from += block;
		left -= block;
	}
	return mempcpy(at, from, left);
}

uint64_t bitshuffle_compress(const void *data, uint64_t count, unsigned size, void *chunk)
{
	char *end = bitshuffle_add(data, count * size, size, bitshuffle_begin(count * size, chunk));
	return (uint64_t)(end - (char *)chunk);
}
