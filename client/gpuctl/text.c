#include "client/gpuctl/text.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

void set_style(enum style style)
{
	static const char *const codes[] = {
		[STYLE_PLAIN] = "0",    [STYLE_BOLD] = "1",   [STYLE_GOOD] = "32",
		[STYLE_WARNING] = "33", [STYLE_BAD] = "1;31",
	};
	const char *terminal = getenv("TERM"), *refusal = getenv("NO_COLOR");
	if (isatty(STDOUT_FILENO) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0))
		printf("\033[%sm", codes[style]);
}

/* Goes through as much of the first `length` bytes as fits in `room` columns, printing it unless `to` is
 * NULL. Characters of no width are escaped too: some of them turn the direction of the rest of the line. */
static int escape(FILE *to, const char *text, size_t length, int room)
{
	int used = 0;
	for (const char *end = text + length; text < end;) {
		mbstate_t state = { 0 };
		wchar_t character;
		size_t size = mbrtowc(&character, text, (size_t)(end - text), &state);
		int width = size <= MB_LEN_MAX ? wcwidth(character) : -1;
		bool printable = width > 0;
		width = printable ? width : (int)strlen("\\x00");
		if (width > room - used)
			break;
		if (to && printable)
			fwrite(text, 1, size, to);
		else if (to)
			fprintf(to, "\\x%02x", (unsigned char)*text);
		text += printable ? size : 1;
		used += width;
	}
	return used;
}

int plain_width(const char *text)
{
	return escape(NULL, text, strlen(text), INT_MAX);
}

int print_plain(FILE *to, const char *text, int room)
{
	const char *mark = plain_width(text) > room ? "..." : "";
	int used = escape(to, text, strlen(text), room - (int)strlen(mark));
	return used + fprintf(to, "%s", mark);
}

int print_elided(FILE *to, const char *text, int room)
{
	if (plain_width(text) <= room)
		return print_plain(to, text, room);
	const char *end = text;
	while (*end && (plain_width(end) > room / 3 || (*end & 0xc0) == 0x80))
		end++;
	int used = escape(to, text, strlen(text), room - 2 - plain_width(end));
	used += fprintf(to, "..");
	return used + print_plain(to, end, room);
}

void print_wrapped(FILE *to, int indent, const char *text)
{
	int column = indent;
	for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
		size_t length = strcspn(text, " ");
		if (column > indent && column + 1 + escape(NULL, text, length, INT_MAX) > SCREEN_WIDTH)
			column = fprintf(to, "\n%*s", indent, "") - 1;
		else if (column > indent)
			column += fprintf(to, " ");
		column += escape(to, text, length, INT_MAX);
		text += length;
	}
	fputc('\n', to);
}

void vprint_wrapped(FILE *to, int indent, const char *format, va_list args)
{
	char text[1024];
	vsnprintf(text, sizeof text, format, args);
	print_wrapped(to, indent, text);
}

void print_quoted(const char *word)
{
	static const char harmless[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
	if (*word && !word[strspn(word, harmless)]) {
		fputs(word, stdout);
		return;
	}
	fputs("$'", stdout); /* the kind of quotes in which \xNN means that byte */
	while (*word) {
		size_t length = strcspn(word, "'\\");
		escape(stdout, word, length, INT_MAX);
		word += length;
		if (*word)
			printf("\\%c", *word++);
	}
	putchar('\'');
}

void say(const char *format, ...)
{
	char line[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(line, sizeof line, format, args);
	va_end(args);
	fflush(stdout);
	fputs("gpuctl: ", stderr);
	print_plain(stderr, line, INT_MAX);
	fputc('\n', stderr);
}

void *must(void *pointer)
{
	if (!pointer) {
		say("out of memory");
		exit(EXIT_FAILURE);
	}
	return pointer;
}

struct unit {
	const char *name;
	double next; /* how many of these make the next one; 0 for the last */
};

static struct figure scaled(double value, const struct unit *units)
{
	const struct unit *unit = units;
	for (; unit->next && value >= (unit->next < 1000 ? unit->next : 999.5); unit++)
		value /= unit->next;
	bool whole = value >= 99.95 || (unit == units && value == (int)value);
	struct figure figure;
	snprintf(figure.text, sizeof figure.text, "%.*f%s", whole ? 0 : 1 + (value < 9.995), value,
		 unit->name);
	return figure;
}

struct figure bytes_text(double bytes)
{
	static const struct unit units[] = {
		{ " B", 1024 }, { " KiB", 1024 }, { " MiB", 1024 }, { " GiB", 1024 }, { " TiB", 0 },
	};
	return scaled(bytes, units);
}

struct figure count_text(double count)
{
	static const struct unit units[] = {
		{ "", 1000 }, { "k", 1000 }, { "M", 1000 }, { "G", 1000 }, { "T", 0 }
	};
	return scaled(count, units);
}

struct figure duration_text(double seconds)
{
	static const struct unit units[] = {
		{ " ns", 1000 }, { " us", 1000 }, { " ms", 1000 }, { " s", 60 },
		{ " min", 60 },  { " h", 24 },    { " d", 0 },
	};
	return scaled(seconds * 1e9, units);
}
