/* What clustering means, for both compilers: where a digi lies, and where a module's run begins.
 *
 * Both back ends build a forest over the words in which a parent comes before its child. A cluster's root is
 * then its first word, so the numbering does not depend on the order in which digis were joined. */
#pragma once

#include "kernels/cms/word.h"

/* Pixels are numbered in an image with a border, so that each has eight neighbours and none is 0. */
enum { IMAGE_PITCH = CMS_ROWS + 2, IMAGE_PIXELS = IMAGE_PITCH * (CMS_COLUMNS + 2), NO_PIXEL = 0 };

KERNEL_INLINE uint32_t module_at(const struct kernel_call *call, uint64_t i)
{
	return ((const uint16_t *)call->args[CLUSTER_MODULE].data)[i];
}

/* NO_PIXEL for a word without a digi, or with one outside its module. */
KERNEL_INLINE uint32_t pixel_at(const struct kernel_call *call, uint64_t i)
{
	uint32_t packed = ((const volatile uint32_t *)call->args[CLUSTER_PACKED].data)[i];
	uint32_t x = packed & DIGI_FIELD, y = packed >> DIGI_Y_SHIFT & DIGI_FIELD;
	if (module_at(call, i) == CMS_NO_MODULE || x >= CMS_ROWS || y >= CMS_COLUMNS)
		return NO_PIXEL;
	return (y + 1) * IMAGE_PITCH + x + 1;
}

KERNEL_INLINE bool begins_run(const struct kernel_call *call, uint64_t i)
{
	if (pixel_at(call, i) == NO_PIXEL)
		return false;
	uint64_t after = i;
	while (after > 0 && pixel_at(call, after - 1) == NO_PIXEL)
		after--;
	return after == 0 || module_at(call, after - 1) != module_at(call, i);
}

/* Neighbours 0 to 3 come before the pixel, 4 is the pixel itself, and 5 to 8 come after it. */
enum { EARLIER_NEIGHBOURS = 4, NEIGHBOURS = 9 };

KERNEL_INLINE uint32_t neighbour(uint32_t pixel, uint32_t number)
{
	return pixel - IMAGE_PITCH - 1 + number / 3 * IMAGE_PITCH + number % 3;
}

/* Shortens the path on its way. Other threads may do the same, and may give roots a parent. */
KERNEL_INLINE uint32_t find_root(volatile uint32_t *parent, uint32_t word)
{
	for (uint32_t above = parent[word]; above != word;) {
		uint32_t next = parent[above];
		if (next != above)
			parent[word] = next;
		word = above;
		above = next;
	}
	return word;
}
