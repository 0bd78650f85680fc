#include "client/formats/picture.h"

#include "proto/error.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>

enum { GREY = 253, WHITE, BLACK, LEVELS = GREY }; /* the palette */
enum { SAMPLES = 1 << 16, SMALLEST_SIDE = 256, SMALLEST_WIDTH = 320 };
enum { GLYPH_ROWS = 5, GLYPH_COLUMNS = 3, DOT = 2, MARGIN = 4, BAR_ROWS = 10 };
enum { LEGEND_ROWS = 3 * MARGIN + BAR_ROWS + GLYPH_ROWS * DOT, TICKS = 5 };

/* A value's level is asinh((value - low) / knee) / top: linear below the knee, logarithmic above. */
struct scale {
	double low, knee, top;
};

static int compare_floats(const void *left, const void *right)
{
	float a = *(const float *)left, b = *(const float *)right;
	return (a > b) - (a < b);
}

static struct scale choose_scale(const float *values, uint64_t count, float *samples)
{
	size_t taken = 0;
	double largest = -INFINITY;
	for (uint64_t i = 0, step = (count / SAMPLES + 1) | 1; i < count; i++) {
		if (isfinite(values[i]) && values[i] > largest)
			largest = values[i];
		if (isfinite(values[i]) && i % step == 0)
			samples[taken++] = values[i];
	}
	if (!taken)
		return (struct scale){ 0, 1, 1 };
	qsort(samples, taken, sizeof *samples, compare_floats);
	double low = samples[taken / 100], middle = samples[taken / 2],
	       high = samples[taken - 1 - taken / 2000];
	if (high <= low)
		high = largest > low ? largest : low + 1;
	double knee = fmax(2 * (middle - low), (high - low) / 20);
	return (struct scale){ low, knee, asinh((high - low) / knee) };
}

static uint8_t level(struct scale scale, float value)
{
	if (!isfinite(value))
		return value > 0 ? WHITE : GREY;
	return (uint8_t)lround(fmin(1, fmax(0, asinh((value - scale.low) / scale.knee) / scale.top)) *
			       (LEVELS - 1));
}

/* From black through violet, red and orange to pale yellow, growing steadily lighter. */
static void make_palette(uint8_t palette[256][3])
{
	static const uint8_t stops[][3] = { { 2, 2, 12 },    { 62, 16, 106 },  { 142, 36, 108 },
					    { 218, 78, 62 }, { 250, 160, 20 }, { 250, 250, 160 } };
	enum { SPANS = sizeof stops / sizeof *stops - 1 };
	for (int i = 0; i < LEVELS; i++) {
		int span = i * SPANS / LEVELS, part = i * SPANS % LEVELS;
		for (int c = 0; c < 3; c++)
			palette[i][c] =
				(uint8_t)((stops[span][c] * (LEVELS - part) + stops[span + 1][c] * part) /
					  LEVELS);
	}
	memset(palette[GREY], 128, 3);
	memset(palette[WHITE], 255, 3);
	memset(palette[BLACK], 0, 3);
}

static void draw_text(uint8_t *canvas, struct window whole, uint64_t top, uint64_t left, const char *text)
{
	/* An octal digit for each row of three dots. */
	static const char letters[] = "0123456789-+.e";
	static const uint16_t glyphs[] = { 075557, 026227, 071747, 071717, 055711, 074717, 074757,
					   071111, 075757, 075717, 000700, 002720, 000002, 025743 };
	for (; *text; text++, left += (GLYPH_COLUMNS + 1) * DOT) {
		const char *letter = strchr(letters, *text);
		for (uint64_t dot = 0; letter && dot < GLYPH_ROWS * GLYPH_COLUMNS; dot++)
			if (glyphs[letter - letters] >> (GLYPH_ROWS * GLYPH_COLUMNS - 1 - dot) & 1)
				window_fill(canvas, whole,
					    (struct window){ top + dot / GLYPH_COLUMNS * DOT,
							     left + dot % GLYPH_COLUMNS * DOT, DOT, DOT },
					    WHITE, 1);
	}
}

static void draw_legend(uint8_t *canvas, struct window whole, struct scale scale)
{
	uint64_t top = whole.rows - LEGEND_ROWS + MARGIN, width = whole.columns - 2 * MARGIN;
	for (uint64_t x = 0; x < width; x++)
		window_fill(canvas, whole, (struct window){ top, MARGIN + x, BAR_ROWS, 1 },
			    (int)(x * LEVELS / width), 1);
	for (uint64_t tick = 0; tick < TICKS; tick++) {
		char text[32];
		double value = scale.low + scale.knee * sinh(scale.top * (double)tick / (TICKS - 1));
		uint64_t length = (uint64_t)snprintf(
			text, sizeof text, fabs(value) >= 100 && fabs(value) < 1e6 ? "%.0f" : "%.3g", value);
		uint64_t room = width - length * (GLYPH_COLUMNS + 1) * DOT;
		window_fill(canvas, whole,
			    (struct window){ top + BAR_ROWS, MARGIN + (width - 1) * tick / (TICKS - 1),
					     MARGIN / 2, 1 },
			    WHITE, 1);
		draw_text(canvas, whole, top + BAR_ROWS + MARGIN, MARGIN + room * tick / (TICKS - 1), text);
	}
}

static int save(struct output *output, const uint8_t *canvas, struct window whole, gpujob_error *err)
{
	uint8_t palette[256][3];
	make_palette(palette);
	png_image image = { .version = PNG_IMAGE_VERSION,
			    .width = (png_uint_32)whole.columns,
			    .height = (png_uint_32)whole.rows,
			    .format = PNG_FORMAT_RGB_COLORMAP,
			    .colormap_entries = 256 };
	png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
	void *file = malloc(size);
	int rc = file && png_image_write_to_memory(&image, file, &size, 0, canvas, 0, palette)
			 ? output_write(output, file, size, err)
			 : fail(err, -EIO, "%s: cannot be written: %s", output_name(output),
				file ? image.message : "no memory");
	free(file);
	return rc;
}

int picture_write(struct output *output, struct frame_shape shape, const float *values, gpujob_error *err)
{
	uint64_t zoom = howmany(SMALLEST_SIDE, MAX(shape.rows, shape.columns));
	struct window whole = { 0, 0, shape.rows * zoom + LEGEND_ROWS,
				MAX(shape.columns * zoom, SMALLEST_WIDTH) };
	uint8_t *canvas = malloc(window_pixels(whole));
	float *samples = malloc(SAMPLES * sizeof *samples);
	int rc = canvas && samples ? 0 : fail(err, -ENOMEM, "no memory for a picture");
	if (canvas && samples) {
		struct scale scale = choose_scale(values, shape.rows * shape.columns, samples);
		memset(canvas, BLACK, window_pixels(whole));
		for (uint64_t y = 0; y < shape.rows * zoom; y++)
			for (uint64_t x = 0; x < shape.columns * zoom; x++)
				canvas[y * whole.columns + x] =
					level(scale, values[y / zoom * shape.columns + x / zoom]);
		draw_legend(canvas, whole, scale);
		rc = save(output, canvas, whole, err);
	}
	free(canvas);
	free(samples);
	return rc;
}
