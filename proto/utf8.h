/* Text as editors save it. */
#pragma once

#include <string.h>

/* How many bytes to skip: some editors start a file with a byte-order mark, which parsers refuse. */
static inline size_t byte_order_mark_size(const char *text, size_t size)
{
	return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}
