#include "client/gpuctl/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum { GAP = 2, NARROWEST_CUT = 6 };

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

/* Returns the number of columns. */
static size_t measure(const struct table *table, int widths[TABLE_MAX_COLUMNS])
{
	size_t count = 0;
	while (table->columns[count].title)
		count++;
	int excess = -GAP - screen_width();
	for (size_t column = 0; column < count; column++) {
		widths[column] = plain_width(table->columns[column].title);
		for (size_t i = column; i < table->cell_count; i += count)
			widths[column] = MAX(widths[column], plain_width(table->cells[i].text));
		excess += widths[column] + GAP;
	}
	for (size_t column = 0; column < count; column++)
		if (table->columns[column].align == ALIGN_LEFT_CUT && excess > 0)
			widths[column] = MAX(widths[column] - excess, NARROWEST_CUT);
	return count;
}

static void print_cell(const struct column *column, int width, enum style style, const char *text)
{
	if (column->align == ALIGN_RIGHT)
		width -= printf("%*s", width - plain_width(text), "");
	if (style != STYLE_PLAIN)
		set_style(style);
	width -= print_plain(stdout, text, width);
	if (style != STYLE_PLAIN)
		set_style(STYLE_PLAIN);
	if (column[1].title)
		printf("%*s", width + GAP, "");
	else
		putchar('\n');
}

void table_flush(struct table *table)
{
	int widths[TABLE_MAX_COLUMNS] = { 0 };
	size_t count = measure(table, widths);
	for (size_t i = 0; i < count; i++)
		print_cell(&table->columns[i], widths[i], STYLE_BOLD, table->columns[i].title);
	for (size_t i = 0; count && i < table->cell_count; i++)
		print_cell(&table->columns[i % count], widths[i % count], table->cells[i].style,
			   table->cells[i].text);
	free(table->cells);
	table->cells = NULL;
	table->cell_count = 0;
}
