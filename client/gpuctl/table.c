#include "client/gpuctl/table.h"
#include "proto/minmax.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { GAP = 2, NARROWEST_CUT = 6, READABLE_CUT = 11 };

struct cell {
	enum style style;
	char text[128];
};

void table_add(struct table *table, enum style style, const char *format, ...)
{
	table->cells = must(realloc(table->cells, (table->cell_count + 1) * sizeof *table->cells));
	struct cell *cell = &table->cells[table->cell_count++];
	cell->style = style;
	va_list args;
	va_start(args, format);
	vsnprintf(cell->text, sizeof cell->text, format, args);
	va_end(args);
}

static int screen_width(void)
{
	struct winsize size;
	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? MAX(size.ws_col, SCREEN_WIDTH) : SCREEN_WIDTH;
}

static bool is_blank(const char *text)
{
	return !*text || strcmp(text, "0") == 0 || strcmp(text, "-") == 0;
}

/* The columns of the screen that it takes, with its gap; 0 if it is left out. */
static int natural_width(const struct table *table, size_t column, size_t count)
{
	bool shown = !(table->columns[column].layout & SHOW_IF_ANY);
	int width = plain_width(table->columns[column].title);
	for (size_t i = column; i < table->cell_count; i += count) {
		width = MAX(width, plain_width(table->cells[i].text));
		shown |= !is_blank(table->cells[i].text);
	}
	return shown ? width + GAP : 0;
}

static void measure(const struct table *table, size_t count, int widths[TABLE_MAX_COLUMNS])
{
	int excess = -GAP - screen_width(), painless = 0;
	for (size_t column = 0; column < count; column++) {
		widths[column] = natural_width(table, column, count);
		excess += widths[column];
		if (table->columns[column].layout & ALIGN_LEFT_CUT)
			painless = MAX(widths[column] - GAP - READABLE_CUT, 0);
	}
	for (size_t column = 0; column < count && excess > painless; column++) {
		if (table->columns[column].layout & SHOW_IF_ROOM) {
			excess -= widths[column];
			widths[column] = 0;
		}
	}
	for (size_t column = 0; column < count; column++)
		if (table->columns[column].layout & ALIGN_LEFT_CUT && excess > 0)
			widths[column] = MAX(widths[column] - excess, NARROWEST_CUT + GAP);
}

/* `owed` is the space before the cell, and the result that after it, so that no line ends in any. */
static int print_cell(const struct column *column, int width, int owed, enum style style, const char *text)
{
	if (!width || !*text)
		return owed + width;
	int indent = column->layout & (ALIGN_LEFT | ALIGN_LEFT_CUT) ? 0 : width - GAP - plain_width(text);
	printf("%*s", owed + indent, "");
	if (style != STYLE_PLAIN)
		set_style(style);
	int used = (column->layout & KEEP_END ? print_elided : print_plain)(stdout, text, width - GAP);
	if (style != STYLE_PLAIN)
		set_style(STYLE_PLAIN);
	return width - indent - used;
}

void table_flush(struct table *table)
{
	const struct column *columns = table->columns;
	size_t count = 0;
	while (columns[count].title)
		count++;
	int widths[TABLE_MAX_COLUMNS] = { 0 }, owed = 0;
	measure(table, count, widths);
	for (size_t i = 0; i < count; i++)
		owed = print_cell(&columns[i], widths[i], owed, STYLE_BOLD, columns[i].title);
	for (size_t i = 0; count && i < table->cell_count; i++) {
		if (i % count == 0) {
			putchar('\n');
			owed = 0;
		}
		owed = print_cell(&columns[i % count], widths[i % count], owed, table->cells[i].style,
				  table->cells[i].text);
	}
	putchar('\n');
	free(table->cells);
	table->cells = NULL;
	table->cell_count = 0;
}
