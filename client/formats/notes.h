/* Warnings for the user, which a library collects and its caller shows. */
#pragma once

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { NOTES_MAX = 8, NOTE_SIZE = 248 };

struct notes {
	unsigned count;
	char text[NOTES_MAX][NOTE_SIZE];
};

/* Leaves out a repetition, and whatever comes once the list is full. */
__attribute__((format(printf, 2, 3))) static inline void notes_add(struct notes *notes, const char *format,
								   ...)
{
	if (notes->count == NOTES_MAX)
		return;
	va_list args;
	va_start(args, format);
	vsnprintf(notes->text[notes->count], NOTE_SIZE, format, args);
	va_end(args);
	for (unsigned i = 0; i < notes->count; i++)
		if (strcmp(notes->text[i], notes->text[notes->count]) == 0)
			return;
	notes->count++;
}

/* The ending of a noun that follows `count`. */
static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
