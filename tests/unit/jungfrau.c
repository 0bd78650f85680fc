/* The table, conversion, tracking and sums. */
#include "kernels/table.h"
#include "tests/unit/jungfrau_model.h"

#include <float.h>

static const size_t sizes[] = { 0, 1, 7, 31, 32, 33, 100, 1023, 2048, 8191, 8192, 8193, 17000 };

static void model_convert(const struct kernel_call *call, enum type type)
{
	size_t pixels = call->dims[JUNGFRAU_PIXELS];
	for (size_t frame = 0; frame < call->dims[JUNGFRAU_FRAMES]; frame++)
		model_frame(call, pixels, frame, type,
			    (char *)call->args[CONVERT_OUT].data + frame * pixels * (type == I16 ? 2 : 4));
}

static void model_sums(const struct kernel_call *call, enum type type)
{
	size_t pixels = call->dims[JUNGFRAU_PIXELS];
	float *sums = zeros(pixels, sizeof *sums);
	for (size_t group = 0; group < call->dims[JUNGFRAU_FRAMES]; group++) {
		model_sum(call, pixels, group, sums);
		for (size_t i = 0; i < pixels; i++)
			set_element(call->args[CONVERT_OUT].data, type, group * pixels + i,
				    model_round(sums[i], type, !call->args[CONVERT_PLAIN].integer));
	}
}

static float *prepare(const struct detector *detector)
{
	struct kernel_call call = { .args = { [PREPARE_PEDESTAL].data = detector->pedestal,
					      [PREPARE_GAIN].data = detector->gain,
					      [PREPARE_PHOTON_ENERGY].real = detector->photon_energy,
					      [PREPARE_MASK].data = detector->mask,
					      [PREPARE_LACKING].integer = detector->lacking },
				    .dims = { detector->pixels } };
	float *table = trial("jungfrau.prepare", call, NULL, F32).args[PREPARE_TABLE].data;
	cr_assert_arr_eq(table, table_of(detector), 6 * detector->pixels * sizeof *table);
	return table;
}

static void convert_in_every_mode(const struct detector *detector, size_t frames)
{
	struct kernel_call call = {
		.args = { [CONVERT_TABLE].data = prepare(detector), [CONVERT_RAW].data = detector->raw },
		.dims = { detector->pixels, frames }
	};
	for (int mode = 0; mode < 2 * TYPES; mode++) {
		call.args[CONVERT_PLAIN].integer = mode % 2;
		call.args[CONVERT_STATISTICS].data = mode / 2 == I32 ? any_bytes : NULL;
		trial(typed("convert", mode / 2), call, model_convert, mode / 2);
	}
}

JungfrauTest(convert, gives_words_worked_out_from_a_real_frame)
{
	static const struct {
		uint16_t word;
		float pedestal;
		double gain;
		float kev, photons;
		int64_t count;
	} worked[] = {
		{ 0x0e4c, 2499.242F, 39.942474, 29.060745F, 2.3436084F, 2 },
		{ 0x5fb6, 13542.082F, -1.4498787, 3741.0593F, 301.6983F, 302 },
		{ 0xf38f, 14259.707F, -0.11578508, 9160.999F, 738.7902F, 739 },
		{ 0xc000, 14100, -0.115, INFINITY, INFINITY, 32767 },
	};
	for (size_t i = 0; i < COUNT(worked); i++) {
		uint16_t word = worked[i].word;
		float pedestal[] = { worked[i].pedestal, worked[i].pedestal, worked[i].pedestal };
		double gain[] = { worked[i].gain, worked[i].gain, worked[i].gain };
		const struct {
			double photon_energy;
			enum type type;
			int64_t expected;
		} outputs[] = {
			{ 0, F32, bits_of(worked[i].kev) },
			{ 12.4, F32, bits_of(worked[i].photons) },
			{ 12.4, I16, worked[i].count },
		};
		for (size_t j = 0; j < COUNT(outputs); j++) {
			struct detector detector = { 1, outputs[j].photon_energy, pedestal, .gain = gain };
			struct kernel_call call = { .args = { { prepare(&detector) }, { &word } },
						    .dims = { 1, 1 } };
			call = trial(typed("convert", outputs[j].type), call, model_convert, outputs[j].type);
			cr_expect_eq(element(call.args[CONVERT_OUT].data, outputs[j].type, 0),
				     outputs[j].expected, "word %#x, output %zu", word, j);
		}
	}
}

JungfrauTest(convert, takes_every_word)
{
	struct detector detector = random_detector(1, 0x10000, 1);
	for (size_t i = 0; i < detector.pixels; i++)
		detector.raw[i] = (uint16_t)i;
	detector.mask = NULL;
	detector.photon_energy = 0;
	convert_in_every_mode(&detector, 1);
}

JungfrauTest(convert, marks_and_counts_the_words_of_a_stage_without_darks)
{
	struct detector detector = random_detector(3, 999, 10);
	for (detector.lacking = 2; detector.lacking <= 6; detector.lacking += 2)
		convert_in_every_mode(&detector, 3);
}

JungfrauTest(convert, finds_a_lone_special_word_among_switched_ones)
{
	static const uint16_t specials[] = { 0x3fff, 0x4000, 0x8000, 0x9999, 0xbfff, 0xc000, 0xffff };
	enum { BLOCK = 32, PIXELS = 2 * BLOCK * BLOCK * COUNT(specials) };
	for (int i = 0; i < 6; i++) {
		struct kernel_call call = conversion_call(1, PIXELS, UINT32_MAX);
		uint16_t *raw = call.args[CONVERT_RAW].data;
		for (size_t at = 0; at < PIXELS; at++)
			raw[at] |= at % 3 == 0 ? 0 : at % 3 == 1 ? 0x4000 : 0xc000;
		for (size_t block = 0; block < PIXELS / BLOCK; block += 2)
			raw[block * BLOCK + block / 2 % BLOCK] = specials[block / 2 / BLOCK];
		choose_options(&call, PIXELS);
		call.args[CONVERT_PLAIN].integer = 0;
		call.args[CONVERT_SATURATED].integer = i < 2 ? 0x3fff : i < 4 ? 0x4000 : 0;
		trial(typed("convert", i % TYPES), call, model_convert, i % TYPES);
	}
}

JungfrauTest(convert, takes_frames_of_any_size_with_any_options)
{
	for (size_t i = 0; i < (on_cuda() ? 3 : 18) * COUNT(sizes); i++) {
		size_t pixels = sizes[i % COUNT(sizes)];
		struct kernel_call call = conversion_call(rig_random(7), pixels, rig_random(2) ? 300 : 3);
		if (i % 4)
			choose_options(&call, pixels);
		trial(typed("convert", i % TYPES), call, model_convert, i % TYPES);
	}
}

/* The frames are more than a GPU's thread loads at once, and most are all ordinary. */
JungfrauTest(convert, finds_a_lone_unusual_word_in_a_later_frame)
{
	static const uint16_t unusual[] = { 0x3fff, 0x4000, 0x5123, 0x8000, 0xc000, 0xd123, 0xffff };
	enum { FRAMES = 11, PIXELS = 512 };
	for (int i = 0; i < 8 * TYPES; i++) {
		struct kernel_call call = conversion_call(FRAMES, PIXELS, UINT32_MAX);
		uint16_t *raw = call.args[CONVERT_RAW].data;
		for (size_t k = 0; k < COUNT(unusual); k++)
			raw[PIXELS + rig_random((uint64_t)(FRAMES - 1) * PIXELS)] = unusual[k];
		call.args[CONVERT_PLAIN].integer = i % 4 == 0;
		call.args[CONVERT_SATURATED].integer = i % 2 ? 0x3fff : 0;
		trial(typed("convert", i % TYPES), call, model_convert, i % TYPES);
	}
}

/* Long jobs leave out the clamping where a tile's constants make it needless. */
JungfrauTest(convert, clamps_the_counts_of_a_lone_wild_pixel_in_a_long_job)
{
	enum { FRAMES = 40, TILE = 8192, PIXELS = TILE + 101 };
	static const float scales[] = { 2.1F, -2.1F, 1e9F, -1e9F, INFINITY, 0.001F };
	for (size_t i = 0; i < (on_cuda() ? 1 : 2 * COUNT(scales)); i++) {
		struct kernel_call call = conversion_call(FRAMES, PIXELS, 1000);
		float *table = call.args[CONVERT_TABLE].data;
		uint16_t *raw = call.args[CONVERT_RAW].data;
		size_t wild = i % 3 ? TILE + rig_random(8) : rig_random(PIXELS);
		table[wild] = i / 2 == COUNT(scales) - 1 ? -1e13F : 0;
		table[3 * PIXELS + wild] = scales[i / 2];
		for (size_t frame = 0; frame < FRAMES; frame++)
			raw[frame * PIXELS + wild] = 16000;
		enum type type = i % 2 ? I32 : I16;
		trial(typed("convert", type), call, model_convert, type);
	}
}

JungfrauTest(convert, keeps_the_statistics_of_many_frames_apart)
{
	size_t pixels = on_cuda() ? 40 : 8200;
	struct kernel_call call = conversion_call(270, pixels, 50);
	call.args[CONVERT_STATISTICS].data = any_bytes;
	trial("jungfrau.convert_i16", call, model_convert, I16);
}

JungfrauTest(convert, totals_ordinary_words_of_any_size)
{
	enum { PIXELS = 8192 };
	for (int power = 15; power < 33; power++) {
		struct kernel_call call = conversion_call(1, PIXELS, UINT32_MAX);
		float *table = call.args[CONVERT_TABLE].data;
		for (size_t i = 0; i < PIXELS; i++) {
			table[i] = (float)((uint16_t *)call.args[CONVERT_RAW].data)[i] +
				   (power % 2 ? 1.0F : -1.0F);
			table[3 * PIXELS + i] = i % 101 ? ldexpf(0.999F, power) : NAN;
		}
		call.args[CONVERT_STATISTICS].data = any_bytes;
		trial("jungfrau.convert_f32", call, model_convert, F32);
	}
}

JungfrauTest(convert, finds_the_saturated_word_of_fixed_g0_among_ordinary_ones)
{
	struct kernel_call call = conversion_call(1, 64, UINT32_MAX);
	struct detector unmasked = random_detector(0, 64, 1);
	unmasked.mask = NULL;
	call.args[CONVERT_TABLE].data = table_of(&unmasked);
	call.args[CONVERT_SATURATED].integer = ((uint16_t *)call.args[CONVERT_RAW].data)[40] = 0x3fff;
	call = trial("jungfrau.convert_i16", call, model_convert, I16);
	cr_expect_eq(element(call.args[CONVERT_OUT].data, I16, 40), INT16_MAX);
}

JungfrauTest(convert, rounds_ties_to_even_and_clamps_short_of_the_marks)
{
	static const float values[] = { 0,        0x1p-140F, 0.49999997F, 0.5F,           0.50000006F,
					1.5F,     2.5F,      32765.5F,    32766.5F,       32767,
					32767.5F, 32768,     65536,       4194304.5F,     8388607.5F,
					8388609,  16777215,  0x1p31F,     0x1.fffffep30F, 0x1p32F,
					FLT_MAX };
	/* A reading of 0 gives minus the pedestal at a gain of 1. At 1/2 the largest overflows. */
	for (int gain = 2; gain > 0; gain--) {
		struct detector detector = random_detector(2, 4 * COUNT(values), 1);
		detector.photon_energy = 0;
		detector.mask = NULL;
		for (size_t i = 0; i < 3 * detector.pixels; i++) {
			detector.pedestal[i] = values[i / 2 % COUNT(values)] * (i % 2 ? 1.0F : -1.0F);
			detector.gain[i] = gain / 2.0;
		}
		for (size_t i = 0; i < detector.pixels; i++) {
			detector.raw[i] = 0;
			detector.raw[detector.pixels + i] = i % 5 ? 0 : 0x8000;
		}
		convert_in_every_mode(&detector, 2);
	}
}

JungfrauTest(convert, masks_a_pixel_with_an_unusable_constant_in_any_stage)
{
	static const float pedestals[] = { NAN, -NAN, INFINITY, -INFINITY };
	static const double gains[] = { NAN, 0, -0.0, 1e-300, 1e-42, INFINITY, 1e300 };
	struct detector detector = random_detector(4, 999, 40);
	for (size_t i = 0; i < 100; i++) {
		detector.pedestal[rig_random(3 * detector.pixels)] = pedestals[i % COUNT(pedestals)];
		detector.gain[rig_random(3 * detector.pixels)] = gains[i % COUNT(gains)];
	}
	convert_in_every_mode(&detector, 4);
	detector.gain = NULL;
	prepare(&detector);
}

JungfrauTest(convert, follows_a_drifting_pedestal_and_reports_the_drift)
{
	enum { FRAMES = 60, PIXELS = 50 };
	struct kernel_call call = conversion_call(FRAMES, PIXELS, UINT32_MAX);
	const float *table = call.args[CONVERT_TABLE].data;
	uint16_t *raw = call.args[CONVERT_RAW].data;
	for (size_t i = 0; i < FRAMES * PIXELS; i++)
		raw[i] = (uint16_t)lrintf(table[i % PIXELS] + 10);
	call.args[CONVERT_TRACK].data = zeros(PIXELS, sizeof(uint32_t));
	call.args[CONVERT_WINDOW].integer = 5;
	call = trial("jungfrau.convert_f32", call, model_convert, F32);

	call = (struct kernel_call){ .args = { call.args[CONVERT_TABLE], call.args[CONVERT_TRACK] },
				     .dims = { PIXELS } };
	const float *drift = trial("jungfrau.drift", call, NULL, F32).args[DRIFT_OUT].data;
	for (size_t i = 0; i < PIXELS; i++)
		cr_assert_float_eq(drift[i], isnan(table[3 * PIXELS + i]) ? 0 : (float)raw[i] - table[i],
				   0.01);
}

JungfrauTest(sum, adds_groups_of_any_size_with_any_options)
{
	for (size_t i = 0; i < (on_cuda() ? 2 : 9) * COUNT(sizes); i++) {
		size_t pixels = sizes[i % COUNT(sizes)], groups = rig_random(4), count = 1 + rig_random(4);
		struct kernel_call call = conversion_call(groups * count, pixels, rig_random(2) ? 300 : 5);
		choose_options(&call, pixels);
		call.dims[JUNGFRAU_FRAMES] = groups;
		call.dims[SUM_DIM_COUNT] = count;
		call.args[SUM_START].data = rig_random(3) ? NULL : any_bytes;
		trial(typed("sum", i % TYPES), call, model_sums, i % TYPES);
	}
}

JungfrauTest(sum, continues_a_group_from_its_first_piece)
{
	enum { PIXELS = 333, FIRST = 4, SECOND = 3 };
	struct kernel_call call = conversion_call(FIRST + SECOND, PIXELS, 20);
	call.dims[JUNGFRAU_FRAMES] = 1;
	call.dims[SUM_DIM_COUNT] = FIRST + SECOND;
	void *whole = trial("jungfrau.sum_i32", call, model_sums, I32).args[CONVERT_OUT].data;
	call.dims[SUM_DIM_COUNT] = FIRST;
	call.args[SUM_START] = trial("jungfrau.sum_f32", call, model_sums, F32).args[CONVERT_OUT];
	call.dims[SUM_DIM_COUNT] = SECOND;
	call.args[CONVERT_RAW].data = (uint16_t *)call.args[CONVERT_RAW].data + FIRST * PIXELS;
	cr_expect_arr_eq(trial("jungfrau.sum_i32", call, model_sums, I32).args[CONVERT_OUT].data, whole,
			 PIXELS * sizeof(int32_t));
}

JungfrauTest(any_kernel, gives_the_same_bits_everywhere_from_garbage)
{
	static const struct {
		const char *name;
		uint64_t dims[KERNEL_MAX_DIMS];
	} jobs[] = {
		{ "jungfrau.darks", { 2500, 9 } },
		{ "jungfrau.calibrate", { 2500 } },
		{ "jungfrau.prepare", { 2500 } },
		{ "jungfrau.drift", { 2500 } },
		{ "jungfrau.convert_f32", { 5001, 3 } },
		{ "jungfrau.convert_i16", { 5001, 3 } },
		{ "jungfrau.convert_i32", { 5001, 3 } },
		{ "jungfrau.sum_f32", { 5001, 2, 2 } },
		{ "jungfrau.sum_i16", { 5001, 2, 2 } },
		{ "jungfrau.sparse", { 5001, 3, 4000 } },
		{ "jungfrau.clusters", { 43, 3, 500, 77, 10 } },
		{ "jungfrau.clusters", { 43, 3, 500, 77, 50 } },
	};
	for (size_t i = 0; i < 2 * COUNT(jobs); i++) {
		const struct kernel *kernel = kernel_named(jobs[i / 2].name);
		struct kernel_call call = { 0 };
		memcpy(call.dims, jobs[i / 2].dims, sizeof call.dims);
		for (const struct kernel_param *param = kernel->params; param->name; param++) {
			if (param->access)
				call.args[param - kernel->params].data = any_bytes;
			else if (strcmp(param->name, "plain") == 0 || strcmp(param->name, "gains") == 0)
				call.args[param - kernel->params].integer = (int64_t)i % 2;
		}
		trial(kernel->name, call, NULL, F32);
	}
}

Test(any_kernel, refuses_unusable_parameters_by_name)
{
	/* clang-format off */
#define ARG(index, field, value) { .args[index].field = (value), .dims = { 1, 1, 1, 1, 10 } }
#define ASSEMBLY(index, value) { .args = { [ASSEMBLE_IN].data = any_bytes, [index].integer = (value) }, .dims = { 1, 1, 1, 1 } }
	static const struct {
		const char *kernel, *parameter;
		struct kernel_call call;
	} mistakes[] = {
		{ "jungfrau.calibrate", "max_rms", ARG(CALIBRATE_MAX_RMS, real, -1) },
		{ "jungfrau.calibrate", "hg0", ARG(CALIBRATE_HG0, integer, 2) },
		{ "jungfrau.prepare", "photon_energy", ARG(PREPARE_PHOTON_ENERGY, real, -12.4) },
		{ "jungfrau.prepare", "lacking", ARG(PREPARE_LACKING, integer, 1) },
		{ "jungfrau.prepare", "photon_energy", ARG(PREPARE_PHOTON_ENERGY, real, 1e-300) },
		{ "jungfrau.prepare", "photon_energy", ARG(PREPARE_PHOTON_ENERGY, real, 1e300) },
		{ "jungfrau.convert_f32", "plain", ARG(CONVERT_PLAIN, integer, 2) },
		{ "jungfrau.convert_i16", "saturated", ARG(CONVERT_SATURATED, integer, 7) },
		{ "jungfrau.convert_i32", "rms", ARG(CONVERT_TRACK, data, any_bytes) },
		{ "jungfrau.sum_i32", "sigmas", ARG(CONVERT_SIGMAS, real, -2) },
		{ "jungfrau.sum_i32", "count", { .dims = { 1, 1, 0 } } },
		{ "jungfrau.image_f32", "gaps", ARG(IMAGE_GAPS, integer, GAPS_INTERP) },
		{ "jungfrau.sparse", "threshold", ARG(SPARSE_THRESHOLD, integer, UINT32_MAX) },
		{ "jungfrau.sparse", "veto_switched", ARG(SPARSE_VETO_SWITCHED, integer, 2) },
		{ "jungfrau.clusters", "gains", ARG(CLUSTERS_GAINS, integer, 2) },
		{ "jungfrau.clusters", "record", { .dims = { 1, 1, 1, 1, 9 } } },
		{ "jungfrau.clusters", "record", { .dims = { 1, 1, 1, 1, 170 } } },
		{ "jungfrau.clusters", "columns", { .dims = { 1, 1, 1, 32768, 10 } } },
		{ "jungfrau.clusters", "rows", { .dims = { 32768, 1, 1, 1, 10 } } },
		{ "jungfrau.assemble_f32", "values", { .dims = { 1, 1, 1, 1 } } },
		{ "jungfrau.assemble_f32", "values", ASSEMBLY(ASSEMBLE_VALUES, 1) },
		{ "jungfrau.assemble_f32", "width", { .args[ASSEMBLE_IN].data = any_bytes, .dims = { 1, 1, 1, 65536 } } },
		{ "jungfrau.assemble_f32", "gaps", ASSEMBLY(ASSEMBLE_GAPS, 4) },
		{ "jungfrau.assemble_i16", "interp", ASSEMBLY(ASSEMBLE_GAPS, GAPS_INTERP) },
		{ "jungfrau.assemble_i32", "turns", ASSEMBLY(ASSEMBLE_TURNS, 4) },
		{ "jungfrau.assemble_i32", "plain", ASSEMBLY(ASSEMBLE_PLAIN, 2) },
	};
	/* clang-format on */
	for (size_t i = 0; i < COUNT(mistakes); i++) {
		const char *refusal = kernel_named(mistakes[i].kernel)->check(&mistakes[i].call);
		cr_expect(refusal && strstr(refusal, mistakes[i].parameter), "%s, %s: %s", mistakes[i].kernel,
			  mistakes[i].parameter, refusal ? refusal : "accepted");
	}
}
