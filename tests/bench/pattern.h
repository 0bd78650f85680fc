/* Test data in which a byte that is misplaced, or left from another seed, shows. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline void pattern_write(void *data, uint64_t size, uint64_t seed)
{
	for (uint64_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = (at + (seed << 40)) * 0x9e3779b97f4a7c15;
		word ^= word >> 32;
		memcpy((char *)data + at, &word, size - at < sizeof word ? size - at : sizeof word);
	}
}
