/* Writes JSON straight to a stream. Jobs and verdicts take this way, as building a tree of each costs more
 * than all the rest of its trip. */
#pragma once

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

/* These continue an object that has a member already. */
static inline void print_key(FILE *out, const char *key)
{
	fprintf(out, ",\"%s\":", key);
}

/* One of 2^63 or more comes out negative, which the reader refuses by the field's name. */
static inline void print_count(FILE *out, const char *key, uint64_t count)
{
	fprintf(out, ",\"%s\":%" PRId64, key, (int64_t)count);
}

static inline void print_counts(FILE *out, const char *key, const uint64_t *counts, unsigned length)
{
	fprintf(out, ",\"%s\":[", key);
	for (unsigned i = 0; i < length; i++)
		fprintf(out, "%s%" PRId64, i ? "," : "", (int64_t)counts[i]);
	fputc(']', out);
}

/* For text and real numbers, which need care. Takes over the reference to `value`. */
static inline void print_json(FILE *out, json_t *value)
{
	json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}
