/* Reads the fields of a JSON object so that every mistake is reported by the field's name.
 *
 * The first mistake sticks and later reads give harmless values, so a decoder reads straight through and
 * asks fields_end() once. That also refuses the keys that nobody read. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/error.h"

enum { FIELDS_MAX_KEYS = 32 };

struct fields {
	json_t *object;
	const char *name;  /* of the object, for messages; NULL at the top */
	struct error *err; /* its code is 0 until the first mistake */
	unsigned found;
	const char *keys[FIELDS_MAX_KEYS];
};

void fields_begin(struct fields *fields, json_t *object, const char *name, struct error *err);
int fields_end(struct fields *fields);

/* Records that `key` is wrong; `problem` continues the sentence. */
void fields_refuse(struct fields *fields, const char *key, const char *problem);

/* NULL if the key is absent or null, which is a mistake if it is required. */
json_t *field_any(struct fields *fields, const char *key, bool required);

/* These give `absent` for a key that is not there. */
uint64_t field_count_or(struct fields *fields, const char *key, uint64_t absent);
int64_t field_integer_or(struct fields *fields, const char *key, int64_t absent);
const char *field_string_or(struct fields *fields, const char *key, const char *absent);
bool field_flag(struct fields *fields, const char *key);

/* These require it. A count is an integer that is not negative. */
uint64_t field_count(struct fields *fields, const char *key);
const char *field_string(struct fields *fields, const char *key);

/* Refuses a count that was read from `key` unless it fits 32 bits. */
uint32_t field_narrow(struct fields *fields, const char *key, uint64_t count);

/* A list of up to `max` counts. Returns how many, or -1 if the key is absent. */
int field_counts(struct fields *fields, const char *key, uint64_t *counts, unsigned max);

/* `shape`, or else `size` in bytes as one axis of items. Returns the rank. */
uint32_t field_extent(struct fields *fields, uint32_t item_size, uint64_t *shape, unsigned max_rank);

/* For what the daemon wrote, which needs no checks. 0 if it is absent. */
static inline uint64_t count_at(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

json_t *counts_to_json(const uint64_t *counts, unsigned length);

/* A string of the text, in which bytes that are not UTF-8, as after a cut, become '?'. */
json_t *text_to_json(const char *text);

json_t *hex_to_json(const void *bytes, size_t size);

/* Returns how many bytes `hex` spells, or 0 if it is not pairs of hex digits or they exceed `max`. */
size_t hex_decode(const char *hex, void *bytes, size_t max);

json_t *error_to_json(const struct error *error);
int error_from_json(const json_t *json, struct error *error);
