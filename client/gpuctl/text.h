/* Text for people. What came from a user, a file or the daemon is printed here, and stays text. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

enum { SCREEN_WIDTH = 80 };

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_GOOD, STYLE_WARNING, STYLE_BAD };

/* Styles what follows on stdout, if that is a terminal that wants colour. */
void set_style(enum style style);

/* These two write what is not printable as \xNN, and count in columns. print_plain() cuts the text short
 * with "..." to fit in `room`, and returns the columns that it used. */
int plain_width(const char *text);
int print_plain(FILE *to, const char *text, int room);

/* As print_plain(), but cuts the middle out. */
int print_elided(FILE *to, const char *text, int room);

/* Prints a paragraph and a newline. The cursor is at column `indent` already. */
void print_wrapped(FILE *to, int indent, const char *text);
__attribute__((format(printf, 3, 0))) void vprint_wrapped(FILE *to, int indent, const char *format,
							  va_list args);

/* Prints a word so that it can be pasted into a shell. */
void print_quoted(const char *word);

/* Prints "gpuctl: " and a line to stderr. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* For small allocations: exits with a message if `pointer` is NULL. */
__attribute__((returns_nonnull)) void *must(void *pointer);

/* A figure to three digits. Returned by value, to be used within a call: bytes_text(n).text */
struct figure {
	char text[16];
};
struct figure bytes_text(double bytes);      /* 1.50 GiB */
struct figure count_text(double count);      /* 987, 12.3k */
struct figure duration_text(double seconds); /* 450 us, 3.20 h */
