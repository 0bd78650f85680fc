/* Writes JSON straight to a stream that no other thread uses. Jobs and verdicts take this way, as building a
 * tree of each, or even printf(), costs more than all the rest of its trip. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

static inline void print_text(FILE *out, const char *text)
{
	while (*text)
		putc_unlocked(*text++, out);
}

/* One of 2^63 or more comes out negative: right for a tag, and refused by the field's name otherwise. */
static inline void print_integer(FILE *out, uint64_t bits)
{
	char digits[sizeof "-9223372036854775808"], *first = digits + sizeof digits;
	uint64_t left = bits > INT64_MAX ? -bits : bits;
	*--first = '\0';
	do
		*--first = (char)('0' + left % 10);
	while (left /= 10);
	if (bits > INT64_MAX)
		*--first = '-';
	print_text(out, first);
}

/* For a name that needs no escapes. */
static inline void print_name(FILE *out, const char *name)
{
	putc_unlocked('"', out);
	print_text(out, name);
	putc_unlocked('"', out);
}

/* These continue an object that has a member already. */
static inline void print_key(FILE *out, const char *key)
{
	print_text(out, ",");
	print_name(out, key);
	print_text(out, ":");
}

static inline void print_count(FILE *out, const char *key, uint64_t count)
{
	print_key(out, key);
	print_integer(out, count);
}

static inline void print_counts(FILE *out, const char *key, const uint64_t *counts, unsigned length)
{
	print_key(out, key);
	print_text(out, "[");
	for (unsigned i = 0; i < length; i++) {
		print_text(out, i ? "," : "");
		print_integer(out, counts[i]);
	}
	print_text(out, "]");
}

/* For text and real numbers, which need care. Takes over the reference to `value`. */
static inline void print_json(FILE *out, json_t *value)
{
	json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}
