/* A request's text, parsed. Its `jobs` are nearly all of a busy daemon's input, and are read one at a time.
 */
#pragma once

#include <jansson.h>

#include "proto/error.h"

struct message {
	const char *text;
	json_t *tree; /* without the members of `jobs` */
	size_t job_count;

	size_t jobs_read;
	const char *next_job, *jobs_end;
};

/* The message points into `text`. On success the caller owns message->tree. */
int message_parse(const char *text, size_t size, struct message *message, struct error *err);

/* A reference to the next job, whose numbers the call after may change, or NULL if it is not JSON. */
json_t *message_next_job(struct message *message, struct error *err);
