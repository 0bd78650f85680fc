/* The daemon's descriptions of itself. */
#pragma once

#include "gpujob.h"

#include <jansson.h>

#define JSON_OPTION                                               \
	{                                                         \
		.name = "json", .help = "print JSON, for scripts" \
	}

/* The caller releases *out with json_decref(). */
int query(const char *socket, const char *topic, json_t **out, gpujob_error *err);

/* A member that is absent or null reads as "" or 0. */
const char *text_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);

/* Prints ASCII only, so that no string can drive a terminal. */
void print_json(const json_t *value);
