/* File names: their extensions, and their short form for messages. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static inline bool path_ends_with(const char *path, const char *extension)
{
	size_t length = strlen(path), tail = strlen(extension);
	return length >= tail && strcasecmp(path + length - tail, extension) == 0;
}

struct path_label {
	char text[84];
};

/* A long path loses its start, so that the cause still fits in an error message after it. */
static inline struct path_label path_label(const char *path)
{
	struct path_label label;
	size_t length = strlen(path);
	if (length < sizeof label.text)
		snprintf(label.text, sizeof label.text, "%s", path);
	else
		snprintf(label.text, sizeof label.text, "...%s", path + length - (sizeof label.text - 4));
	return label;
}
