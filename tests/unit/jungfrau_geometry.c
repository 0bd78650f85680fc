/* Images and assembly. The model works forwards, from each pixel to its cells. */
#include "tests/unit/jungfrau_model.h"

enum { ROWS = 514, COLUMNS = 1030, CELLS = ROWS * COLUMNS };

struct expansion {
	enum type from, to;
	int64_t gaps;
	bool plain;
};

/* The way from a large pixel to its gap cell. */
static int way_to_gap(int pixel, int pixels)
{
	return pixel == 0 || pixel == pixels - 1 ? 0 : pixel % 256 == 255 ? 1 : pixel % 256 == 0 ? -1 : 0;
}

static int64_t empty_cell(struct expansion how)
{
	return how.plain ? 0 : model_round(NAN, how.to, true);
}

static int64_t model_cell(struct expansion how, const void *module, int i, int down, int right, bool own)
{
	int parts = how.gaps == GAPS_KEEP ? 1 : (down ? 2 : 1) * (right ? 2 : 1);
	if ((how.gaps == GAPS_KEEP && !own) || (how.gaps == GAPS_MASK && parts > 1))
		return empty_cell(how);
	if (how.from != F32) {
		int64_t count = element(module, how.from, i);
		bool mark = !how.plain && (count == type_max(how.from) || count == -type_max(how.from) - 1);
		return mark ? count : count / parts;
	}
	const float *values = module;
	float value = values[i] / (float)parts;
	if (how.gaps == GAPS_INTERP && parts == 2) {
		double a = values[i - down * 1024 - right], b = values[i],
		       c = values[i + down * 1024 + right];
		double share = b * (4 * a + c) / (6 * a + 3 * c);
		if (6 * a + 3 * c != 0 && isfinite(a + b + c))
			value = (float)(own ? share : b - share);
	}
	return model_round(value, how.to, !how.plain);
}

static int32_t *model_expand(struct expansion how, const void *module)
{
	int32_t *cells = zeros(CELLS, sizeof *cells);
	for (int i = 0; i < MODULE_PIXELS; i++) {
		int y = i / 1024, x = i % 1024, down = way_to_gap(y, 512), right = way_to_gap(x, 1024);
		for (int dy = 0; dy <= abs(down); dy++)
			for (int dx = 0; dx <= abs(right); dx++)
				cells[(y + 2 * (y / 256) + dy * down) * COLUMNS + x + 2 * (x / 256) +
				      dx * right] =
					(int32_t)model_cell(how, module, i, down, right, !dy && !dx);
	}
	return cells;
}

static void model_image(const struct kernel_call *call, enum type type)
{
	struct expansion how = { F32, type, call->args[IMAGE_GAPS].integer,
				 call->args[CONVERT_PLAIN].integer };
	size_t modules = call->dims[JUNGFRAU_MODULES];
	float *sums = zeros(modules * MODULE_PIXELS, sizeof *sums);
	for (size_t m = 0; m < call->dims[JUNGFRAU_FRAMES] * modules; m++) {
		if (m % modules == 0)
			model_sum(call, modules * MODULE_PIXELS, m / modules, sums);
		const int32_t *cells = model_expand(how, sums + m % modules * MODULE_PIXELS);
		for (size_t i = 0; i < CELLS; i++)
			set_element(call->args[CONVERT_OUT].data, type, m * CELLS + i, cells[i]);
	}
}

JungfrauTest(image, converts_sums_and_expands)
{
	static const struct {
		size_t modules, groups, count;
	} jobs[TYPES] = { { 1, 2, 1 }, { 2, 1, 1 }, { 1, 1, 2 } };
	struct kernel_call one = conversion_call(2, MODULE_PIXELS, 20);
	for (enum type type = 0; type < TYPES; type++) {
		size_t pixels = jobs[type].modules * MODULE_PIXELS;
		struct kernel_call call = pixels == MODULE_PIXELS ? one : conversion_call(1, pixels, 20);
		if (type == I32)
			choose_options(&call, pixels);
		call.dims[JUNGFRAU_MODULES] = jobs[type].modules;
		call.dims[JUNGFRAU_FRAMES] = jobs[type].groups;
		call.dims[SUM_DIM_COUNT] = jobs[type].count;
		call.args[IMAGE_GAPS].integer = type == I16   ? GAPS_SPLIT
						: type == F32 ? GAPS_KEEP
							      : GAPS_MASK;
		trial(typed("image", type), call, model_image, type);
	}
}

/* Where a cell of the canvas is after the turns. */
static size_t turned(size_t y, size_t x, size_t height, size_t width, int64_t turns)
{
	for (; turns > 0; turns--) {
		size_t old_y = y, old_width = width;
		y = width - 1 - x;
		x = old_y;
		width = height;
		height = old_width;
	}
	return y * width + x;
}

static void model_assemble(const struct kernel_call *call, enum type type)
{
	const char *values = call->args[ASSEMBLE_VALUES].data,
		   *in = values ? values : call->args[ASSEMBLE_IN].data;
	struct expansion how = { values ? F32 : type, type, call->args[ASSEMBLE_GAPS].integer,
				 call->args[ASSEMBLE_PLAIN].integer };
	const uint32_t(*origins)[2] = call->args[ASSEMBLE_ORIGINS].data;
	void *out = call->args[ASSEMBLE_OUT].data;
	int64_t turns = call->args[ASSEMBLE_TURNS].integer;
	size_t height = call->dims[ASSEMBLE_DIM_HEIGHT + turns % 2],
	       width = call->dims[ASSEMBLE_DIM_WIDTH - turns % 2];
	size_t frames = call->dims[JUNGFRAU_FRAMES], modules = call->dims[JUNGFRAU_MODULES];
	for (size_t i = 0; i < frames * height * width; i++)
		set_element(out, type, i, empty_cell(how));
	for (size_t m = 0; m < frames * modules; m++) {
		const int32_t *cells = model_expand(how, in + m * MODULE_PIXELS * (how.from == I16 ? 2 : 4));
		for (size_t i = 0; i < CELLS; i++) {
			size_t y = origins[m % modules][0] + i / COLUMNS,
			       x = origins[m % modules][1] + i % COLUMNS;
			if (y < height && x < width)
				set_element(out, type,
					    m / modules * height * width + turned(y, x, height, width, turns),
					    cells[i]);
		}
	}
}

/* Small counts, with marks and zeros among them. */
static void *random_modules(size_t modules, enum type type)
{
	static const float specials[] = { NAN, INFINITY, 0, 0, 1e30F };
	void *array = zeros(modules * MODULE_PIXELS, sizeof(float));
	for (size_t i = 0; i < modules * MODULE_PIXELS; i++) {
		uint64_t draw = rig_random(4000);
		float value = draw < 500 ? specials[draw % COUNT(specials)] : (float)draw / 7 - 200;
		set_element(array, type, i, model_round(value, type, true));
	}
	return array;
}

JungfrauTest(assemble, places_and_turns_modules_in_each_mode)
{
	static const struct {
		enum type from, to;
		int64_t gaps, turns, plain;
		uint64_t frames, modules, height, width; /* of the canvas */
		uint32_t origins[3][2];
	} jobs[] = {
		{ F32, F32, GAPS_INTERP, 0, 0, 1, 1, ROWS, COLUMNS, { { 0 } } },
		{ I16, I16, GAPS_SPLIT, 1, 0, 2, 1, 300, 531, { { 7, 9 } } },
		{ I32, I32, GAPS_SPLIT, 2, 1, 1, 2, 290, 1100, { { 1, 50 }, { 280, 3 } } },
		{ F32, I16, GAPS_INTERP, 3, 0, 1, 3, 270, 300, { { 0 }, { UINT32_MAX, 0 }, { 100, 290 } } },
		{ F32, I32, GAPS_SPLIT, 2, 1, 1, 1, 3, 17000, { { 1, 16000 } } },
		{ I16, I16, GAPS_KEEP, 0, 1, 1, 1, 260, 261, { { 0 } } },
		{ I32, I32, GAPS_MASK, 3, 0, 1, 1, 260, 261, { { 0 } } },
		{ I16, I16, GAPS_SPLIT, 1, 0, 3, 0, 1, 5, { { 0 } } },
	};
	void *modules[TYPES] = { random_modules(3, F32), random_modules(2, I16), random_modules(2, I32) };
	for (__auto_type job = jobs; job < jobs + COUNT(jobs); job++) {
		struct kernel_call call = { .args = { [ASSEMBLE_ORIGINS].data = (void *)job->origins,
						      [ASSEMBLE_GAPS].integer = job->gaps,
						      [ASSEMBLE_TURNS].integer = job->turns,
						      [ASSEMBLE_PLAIN].integer = job->plain },
					    .dims = { job->modules, job->frames } };
		call.args[job->from == job->to ? ASSEMBLE_IN : ASSEMBLE_VALUES].data = modules[job->from];
		call.dims[ASSEMBLE_DIM_HEIGHT + job->turns % 2] = job->height;
		call.dims[ASSEMBLE_DIM_WIDTH - job->turns % 2] = job->width;
		trial(typed("assemble", job->to), call, model_assemble, job->to);
	}
}
