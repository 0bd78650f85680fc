#include "proto/fields.h"

#include <stdlib.h>
#include <string.h>

void fields_begin(struct fields *fields, json_t *object, const char *name, struct error *err)
{
	fields->object = object;
	fields->name = name;
	fields->err = err;
	fields->found = 0;
	if (!json_is_object(object) && !err->code)
		fail(err, -EINVAL, "%s: must be a JSON object", name ? name : "message");
}

void fields_refuse(struct fields *fields, const char *key, const char *problem)
{
	if (!fields->err->code)
		fail(fields->err, -EINVAL, "%s%s%.64s: %s", fields->name ? fields->name : "",
		     fields->name ? "." : "", key, problem);
}

static bool was_read(const struct fields *fields, const char *key)
{
	for (unsigned i = 0; i < fields->found; i++)
		if (strcmp(fields->keys[i], key) == 0)
			return true;
	return false;
}

int fields_end(struct fields *fields)
{
	const char *key;
	json_t *value;
	if (fields->found == json_object_size(fields->object))
		return fields->err->code;
	json_object_foreach(fields->object, key, value) {
		if (fields->err->code)
			break;
		if (!was_read(fields, key))
			fields_refuse(fields, key, "is not a known field here");
	}
	return fields->err->code;
}

json_t *field_any(struct fields *fields, const char *key, bool required)
{
	json_t *value = json_object_get(fields->object, key);
	if (value && fields->found < FIELDS_MAX_KEYS)
		fields->keys[fields->found++] = key;
	if (json_is_null(value))
		value = NULL;
	if (!value && required)
		fields_refuse(fields, key, "is missing");
	return value;
}

static uint64_t as_count(struct fields *fields, const char *key, const json_t *value)
{
	if (json_is_integer(value) && json_integer_value(value) >= 0)
		return (uint64_t)json_integer_value(value);
	fields_refuse(fields, key, "must be an integer from 0 to 2^63 - 1");
	return 0;
}

uint64_t field_count_or(struct fields *fields, const char *key, uint64_t absent)
{
	const json_t *value = field_any(fields, key, false);
	return value ? as_count(fields, key, value) : absent;
}

uint64_t field_count(struct fields *fields, const char *key)
{
	return as_count(fields, key, field_any(fields, key, true));
}

uint32_t field_narrow(struct fields *fields, const char *key, uint64_t count)
{
	if (count > UINT32_MAX)
		fields_refuse(fields, key, "must be below 2^32");
	return (uint32_t)count;
}

int64_t field_integer_or(struct fields *fields, const char *key, int64_t absent)
{
	const json_t *value = field_any(fields, key, false);
	if (value && !json_is_integer(value))
		fields_refuse(fields, key, "must be an integer");
	return json_is_integer(value) ? json_integer_value(value) : absent;
}

const char *field_string_or(struct fields *fields, const char *key, const char *absent)
{
	const json_t *value = field_any(fields, key, false);
	if (value && !json_is_string(value))
		fields_refuse(fields, key, "must be a string");
	return json_is_string(value) ? json_string_value(value) : absent;
}

const char *field_string(struct fields *fields, const char *key)
{
	const char *value = field_string_or(fields, key, NULL);
	if (!value)
		fields_refuse(fields, key, "is missing");
	return value ? value : "";
}

bool field_flag(struct fields *fields, const char *key)
{
	const json_t *value = field_any(fields, key, false);
	if (value && !json_is_boolean(value))
		fields_refuse(fields, key, "must be true or false");
	return json_is_true(value);
}

int field_counts(struct fields *fields, const char *key, uint64_t *counts, unsigned max)
{
	const json_t *list = field_any(fields, key, false);
	if (!list)
		return -1;
	if (!json_is_array(list) || json_array_size(list) > max) {
		char problem[64];
		snprintf(problem, sizeof problem, "must be a list of at most %u integers", max);
		fields_refuse(fields, key, problem);
		return 0;
	}
	for (size_t i = 0; i < json_array_size(list); i++)
		counts[i] = as_count(fields, key, json_array_get(list, i));
	return (int)json_array_size(list);
}

uint32_t field_extent(struct fields *fields, uint32_t item_size, uint64_t *shape, unsigned max_rank)
{
	int rank = field_counts(fields, "shape", shape, max_rank);
	if (rank >= 0)
		return (uint32_t)rank;
	uint64_t size = field_count(fields, "size");
	if (item_size && size % item_size)
		fields_refuse(fields, "size", "must be a whole number of items");
	shape[0] = item_size ? size / item_size : 0;
	return 1;
}

json_t *counts_to_json(const uint64_t *counts, unsigned length)
{
	json_t *list = json_array();
	for (unsigned i = 0; i < length; i++)
		json_array_append_new(list, json_integer((json_int_t)counts[i]));
	return list;
}

json_t *text_to_json(const char *text)
{
	json_t *string = json_string(text);
	char *ascii = string ? NULL : strdup(text);
	if (!ascii)
		return string;
	for (char *byte = ascii; *byte; byte++)
		if (*byte & 0x80)
			*byte = '?';
	string = json_string(ascii);
	free(ascii);
	return string;
}

json_t *hex_to_json(const void *bytes, size_t size)
{
	char *hex = calloc(2 * size + 1, 1);
	for (size_t i = 0; hex && i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
	json_t *string = json_string_nocheck(hex);
	free(hex);
	return string;
}

size_t hex_decode(const char *hex, void *bytes, size_t max)
{
	size_t digits = strspn(hex, "0123456789abcdefABCDEF");
	if (hex[digits] || digits % 2 || digits / 2 > max)
		return 0;
	for (size_t i = 0; i < digits / 2; i++)
		((unsigned char *)bytes)[i] =
			(unsigned char)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	return digits / 2;
}

json_t *error_to_json(const struct error *error)
{
	return json_pack("{s:s, s:o}", "code", error_name(error->code), "message",
			 text_to_json(error->message));
}

int error_from_json(const json_t *json, struct error *error)
{
	const char *message = json_string_value(json_object_get(json, "message"));
	return fail(error, error_from_name(json_string_value(json_object_get(json, "code"))), "%s",
		    message ? message : "the daemon gave no reason");
}
