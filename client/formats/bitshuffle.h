/* Chunks for HDF5's filter 32008: blocks of bits sorted by significance, then compressed with LZ4. */
#pragma once

#include <stdint.h>

enum { BITSHUFFLE_FILTER = 32008, BITSHUFFLE_BLOCK = 8192 };

uint64_t bitshuffle_bound(uint64_t bytes);

/* Compresses `count` elements of 1, 2 or 4 bytes into a chunk of at most bitshuffle_bound() bytes. Returns
 * its size. */
uint64_t bitshuffle_compress(const void *data, uint64_t count, unsigned size, void *chunk);

/* The same in pieces, all but the last of whole blocks. Both return where the chunk goes on. */
char *bitshuffle_begin(uint64_t bytes, char *chunk);
char *bitshuffle_add(const void *data, uint64_t bytes, unsigned size, char *at);
