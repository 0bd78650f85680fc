/* Shuffles bits with vectors of WIDTH bytes. bitshuffle.c includes this once for each width.
 *
 * Byte j of a bit plane comes from the j-th group of 8 elements. So WIDTH groups are first transposed, which
 * gives a vector for each byte of a group; then 8 of those trade bits until each holds one plane. */

typedef uint8_t NAMED(bytes) __attribute__((vector_size(WIDTH)));
typedef uint64_t NAMED(words) __attribute__((vector_size(WIDTH)));

/* Transposes 16 x 16 bytes in each 16-byte lane. */
TARGET static inline void NAMED(transpose)(NAMED(bytes) rows[16])
{
#pragma GCC unroll 4
	for (int round = 0; round < 4; round++) {
		NAMED(bytes) mixed[16];
#pragma GCC unroll 8
		for (int i = 0; i < 8; i++) {
			mixed[2 * i] = SHUFFLE(NAMED(bytes), rows[i], rows[i + 8], INTERLEAVED(0));
			mixed[2 * i + 1] = SHUFFLE(NAMED(bytes), rows[i], rows[i + 8], INTERLEAVED(8));
		}
#pragma GCC unroll 16
		for (int i = 0; i < 16; i++)
			rows[i] = mixed[i];
	}
}

/* Transposes 8 x 8 bits in each byte. */
TARGET static inline void NAMED(trade_bits)(NAMED(words) rows[8])
{
	static const uint64_t masks[] = { 0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F };
#pragma GCC unroll 3
	for (int round = 0; round < 3; round++) {
		int step = 1 << round;
#pragma GCC unroll 8
		for (int i = 0; i < 8; i++) {
			if (i & step)
				continue;
			NAMED(words) differs = ((rows[i] >> step) ^ rows[i + step]) & masks[round];
			rows[i + step] ^= differs;
			rows[i] ^= differs << step;
		}
	}
}

/* Returns how many of the groups it did. */
TARGET static size_t NAMED(shuffle)(const uint8_t *from, size_t groups, size_t size, uint8_t *to)
{
	size_t group = 0;
	for (; group + WIDTH <= groups; group += WIDTH) {
		NAMED(bytes) columns[8 * LARGEST_ELEMENT];
		for (size_t first = 0; first < 8 * size; first += 16) {
			NAMED(bytes) rows[16];
#pragma GCC unroll 16
			for (size_t i = 0; i < 16; i++)
				rows[i] = (NAMED(bytes))LOAD(from + (group + i) * 8 * size + first,
							     16 * 8 * size);
			NAMED(transpose)(rows);
#pragma GCC unroll 16
			for (size_t i = 0; i < 16; i++)
				columns[first + i] = rows[i];
		}
		for (size_t byte = 0; byte < size; byte++) {
			NAMED(words) rows[8];
#pragma GCC unroll 8
			for (size_t i = 0; i < 8; i++)
				rows[i] = (NAMED(words))columns[i * size + byte];
			NAMED(trade_bits)(rows);
#pragma GCC unroll 8
			for (size_t bit = 0; bit < 8; bit++)
				memcpy(to + (8 * byte + bit) * groups + group, &rows[bit], WIDTH);
		}
	}
	return group;
}

#undef WIDTH
#undef NAMED
#undef TARGET
#undef INTERLEAVED
#undef LOAD
