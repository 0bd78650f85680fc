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

/* The same for JSON `text` that the library returned, which it frees. */
int reply_parse(char *text, const char *topic, json_t **out, gpujob_error *err);

/* Sends a request of the protocol, and releases it. `out` may be NULL. */
int ask(gpujob *client, json_t *request, json_t **out, gpujob_error *err);

/* A manifest in the reply to "kernels". */
int find_kernel(const json_t *reply, const char *name, const json_t **out, gpujob_error *err);

/* A member that is absent or null reads as "" or 0. */
const char *text_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);

/* Prints ASCII only, so that no string can drive a terminal. */
void print_json(const json_t *value);
