/* The CPU entries of the JUNGFRAU kernels, at each instruction set, against a scalar model of the rule. */
#include "kernels/jungfrau/jungfrau.h"
#include "kernels/isa.h"
#include "kernels/table.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { NO_VALUE = 0x7fffffff, GUARD = 128, GUARD_BYTE = 0xa5 };
enum type { F32, I16, I32, TYPES };

static const char *const converters[TYPES] = { "jungfrau.convert_f32", "jungfrau.convert_i16",
					       "jungfrau.convert_i32" };

struct run {
	size_t frames, pixels;
	size_t offset; /* of each array from a cache line, in elements */
	double photon_energy;
	float *pedestal;
	double *gain;
	uint8_t *mask;
	uint16_t *raw;
};

static uint32_t random_below(uint32_t limit)
{
	static uint64_t state = 1;
	state = state * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(state >> 32) % limit;
}

/* ---- the model: an element is an integer's value or a float's bits ---- */

static int64_t bits_of(float value)
{
	int32_t bits;
	memcpy(&bits, &value, sizeof bits);
	return bits;
}

static float model_scale(const struct run *run, size_t at)
{
	return (float)(1 / (run->photon_energy == 0 ? 1 : run->photon_energy)) / (float)run->gain[at];
}

static bool model_masked(const struct run *run, size_t pixel)
{
	for (size_t at = pixel; at < 3 * run->pixels; at += run->pixels)
		if (!isfinite(run->pedestal[at]) || !isfinite(model_scale(run, at)))
			return true;
	return run->mask && run->mask[pixel];
}

static int64_t model(const struct run *run, size_t index, enum type type, bool plain)
{
	static const size_t stage_of_code[] = { 0, 1, 2, 2 };
	int64_t max = type == I16 ? INT16_MAX : INT32_MAX;
	int64_t min = -max - 1;
	int64_t blank = type == F32 ? NO_VALUE : min;
	size_t pixel = index % run->pixels;
	unsigned word = run->raw[index];

	if (model_masked(run, pixel))
		return plain ? 0 : blank;
	if (!plain && (word >> 14 == 2 || word == 0xffff || word == 0x4000))
		return blank;
	if (!plain && word == 0xc000)
		return type == F32 ? bits_of(INFINITY) : max;

	size_t at = stage_of_code[word >> 14] * run->pixels + pixel;
	float value = ((float)(word % 16384) - run->pedestal[at]) * model_scale(run, at);
	if (type == F32)
		return bits_of(value);
	return (int64_t)fmin(fmax(nearbyint((double)value), (double)(min + 1)), (double)(max - 1));
}

/* ---- calling the kernels ---- */

struct array {
	unsigned char *memory, *data;
	size_t bytes;
};

static struct array array_new(size_t count, size_t size, size_t offset)
{
	void *memory;
	size_t before = GUARD + offset * size;
	size_t bytes = count * size;
	cr_assert_eq(posix_memalign(&memory, 64, before + bytes + GUARD), 0);
	memset(memory, GUARD_BYTE, before + bytes + GUARD);
	return (struct array){ memory, (unsigned char *)memory + before, bytes };
}

static void array_check_and_free(struct array array)
{
	bool intact = true;
	for (size_t i = 0; i < GUARD; i++)
		intact &= (array.data - GUARD)[i] == GUARD_BYTE && array.data[array.bytes + i] == GUARD_BYTE;
	cr_assert(intact, "bytes beside an array were overwritten");
	free(array.memory);
}

static int64_t element(struct array array, enum type type, size_t i)
{
	return type == I16 ? ((int16_t *)array.data)[i] : ((int32_t *)array.data)[i];
}

static void call_kernel(const char *name, const struct kernel_call *call, unsigned isa, unsigned shares)
{
	const struct kernel *kernel = kernel_named(name);
	cr_assert_null(kernel->check(call));
	for (unsigned i = 0; i < shares; i++)
		kernel->cpu[isa](call, (struct kernel_share){ .index = i, .count = shares });
}

static struct array prepare(const struct run *run, unsigned isa, unsigned shares)
{
	struct array table = array_new(6 * run->pixels, sizeof(float), run->offset);
	struct kernel_call call = { .dims[JUNGFRAU_PIXELS] = run->pixels };
	call.args[PREPARE_PEDESTAL].data = run->pedestal;
	call.args[PREPARE_GAIN].data = run->gain;
	call.args[PREPARE_TABLE].data = table.data;
	call.args[PREPARE_PHOTON_ENERGY].real = run->photon_energy;
	call.args[PREPARE_MASK].data = run->mask;
	call_kernel("jungfrau.prepare", &call, isa, shares);
	return table;
}

static struct array convert(const struct run *run, struct array table, enum type type, bool plain,
			    unsigned isa, unsigned shares)
{
	size_t words = run->frames * run->pixels;
	struct array raw = array_new(words, sizeof(uint16_t), 3 * run->offset);
	struct array out = array_new(words, type == I16 ? 2 : 4, run->offset);
	struct kernel_call call = { .dims[JUNGFRAU_PIXELS] = run->pixels,
				    .dims[JUNGFRAU_FRAMES] = run->frames };
	call.args[CONVERT_TABLE].data = table.data;
	call.args[CONVERT_RAW].data = memcpy(raw.data, run->raw, raw.bytes);
	call.args[CONVERT_OUT].data = out.data;
	call.args[CONVERT_PLAIN].integer = plain;
	call_kernel(converters[type], &call, isa, shares);
	array_check_and_free(raw);
	return out;
}

static void check_output(const struct run *run, enum type type, bool plain, unsigned isa, unsigned shares)
{
	struct array table = prepare(run, isa, shares);
	struct array out = convert(run, table, type, plain, isa, shares);
	for (size_t i = 0; i < run->frames * run->pixels; i++) {
		long got = element(out, type, i);
		long expected = model(run, i, type, plain);
		if (got != expected)
			cr_assert_fail("%s, %s, plain %d, %zu x %zu: word %zu (%#x) gave %ld, not %ld",
				       converters[type], kernel_isa_names[isa], plain, run->frames,
				       run->pixels, i, run->raw[i], got, expected);
	}
	array_check_and_free(out);
	array_check_and_free(table);
}

static void check_and_free(struct run *run, unsigned shares)
{
	for (unsigned isa = 0; isa <= kernel_isa_best(); isa++) {
		for (enum type type = 0; type < TYPES; type++) {
			check_output(run, type, false, isa, shares);
			check_output(run, type, true, isa, shares);
		}
	}
	free(run->pedestal);
	free(run->gain);
	free(run->mask);
	free(run->raw);
}

/* A plausible detector in which one word in `one_in` is special or has any code. */
static struct run random_run(size_t frames, size_t pixels, uint32_t one_in)
{
	static const float pedestals[] = { 2500, 13600, 14100 };
	static const double gains[] = { 41, -1.44, -0.115 };
	static const uint16_t edges[] = { 0, 0x3fff, 0x4000, 0x4001, 0x7fff, 0x8000, 0xbfff, 0xc000, 0xffff };
	struct run run = {
		.frames = frames,
		.pixels = pixels,
		.photon_energy = 12.4,
		.pedestal = calloc(3 * pixels + 1, sizeof(float)),
		.gain = calloc(3 * pixels + 1, sizeof(double)),
		.mask = calloc(pixels + 1, 1),
		.raw = calloc(frames * pixels + 1, sizeof(uint16_t)),
	};
	cr_assert(run.pedestal && run.gain && run.mask && run.raw);
	for (size_t i = 0; i < 3 * pixels; i++) {
		run.pedestal[i] = pedestals[i / pixels] + (float)random_below(100000) / 317;
		run.gain[i] = gains[i / pixels] * (0.9 + random_below(100000) / 5e5);
	}
	for (size_t i = 0; i < pixels; i++)
		run.mask[i] = random_below(20) ? 0 : 1 << random_below(8);
	for (size_t i = 0; i < frames * pixels; i++) {
		uint16_t unusual =
			random_below(2) ? edges[random_below(COUNT(edges))] : random_below(0x10000);
		run.raw[i] = random_below(one_in) ? random_below(0x4000) : unusual;
	}
	return run;
}

/* ---- the tests ---- */

Test(jungfrau, converts_words_worked_out_from_a_real_frame)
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
			struct run run = { 1, 1, 0, outputs[j].photon_energy, pedestal, gain, NULL, &word };
			struct array table = prepare(&run, kernel_isa_best(), 1);
			struct array out = convert(&run, table, outputs[j].type, false, kernel_isa_best(), 1);
			cr_expect_eq(element(out, outputs[j].type, 0), outputs[j].expected,
				     "word %#x, output %zu", word, j);
			array_check_and_free(out);
			array_check_and_free(table);
		}
	}
}

Test(jungfrau, converts_every_word)
{
	struct run run = random_run(1, 0x10000, 1);
	for (size_t i = 0; i < run.pixels; i++)
		run.raw[i] = (uint16_t)i;
	free(run.mask);
	run.mask = NULL;
	run.photon_energy = 0;
	check_and_free(&run, 1);
}

Test(jungfrau, converts_frames_of_any_size_on_any_number_of_threads)
{
	static const size_t sizes[] = { 0, 1, 7, 31, 32, 33, 100, 1023, 2047, 2048, 2049, 8211, 16411 };
	static const size_t frames[] = { 0, 1, 2, 5 };
	for (size_t i = 0; i < COUNT(sizes); i++) {
		for (size_t j = 0; j < COUNT(frames); j++) {
			struct run run = random_run(frames[j], sizes[i], j % 2 ? 100 : 3);
			run.offset = random_below(32);
			check_and_free(&run, 1 + random_below(7));
		}
	}
}

Test(jungfrau, converts_at_every_alignment)
{
	for (size_t offset = 0; offset < 32; offset++) {
		struct run run = random_run(2, 2048 + 16, 50);
		run.offset = offset;
		check_and_free(&run, 2);
	}
}

Test(jungfrau, rounds_ties_to_even_and_clamps_short_of_the_marks)
{
	static const float sizes[] = { 0,        0x1p-140F, 0.49999997F, 0.5F,           0.50000006F,
				       1.5F,     2.5F,      32765.5F,    32766.5F,       32767,
				       32767.5F, 32768,     65536,       4194304.5F,     8388607.5F,
				       8388609,  16777215,  0x1p31F,     0x1.fffffep30F, 0x1p32F,
				       FLT_MAX };
	/* A reading of 0 gives minus the pedestal at a gain of 1. At 1/2 the largest overflows. */
	for (int gain = 2; gain > 0; gain--) {
		struct run run = random_run(2, 4 * COUNT(sizes), 1);
		run.photon_energy = 0;
		for (size_t i = 0; i < 3 * run.pixels; i++) {
			run.pedestal[i] = sizes[i / 2 % COUNT(sizes)] * (i % 2 ? 1.0F : -1.0F);
			run.gain[i] = gain / 2.0;
		}
		for (size_t i = 0; i < run.pixels; i++) {
			run.mask[i] = 0;
			run.raw[i] = 0;
			run.raw[run.pixels + i] = i % 5 ? 0 : 0x8000;
		}
		check_and_free(&run, 1);
	}
}

Test(jungfrau, masks_a_pixel_with_an_unusable_constant_in_any_stage)
{
	static const float pedestals[] = { NAN, -NAN, INFINITY, -INFINITY };
	static const double gains[] = { NAN, 0, -0.0, 1e-300, 1e-42, INFINITY, 1e300 };
	struct run run = random_run(4, 999, 40);
	for (size_t i = 0; i < 100; i++) {
		run.pedestal[random_below(3 * run.pixels)] = pedestals[i % COUNT(pedestals)];
		run.gain[random_below(3 * run.pixels)] = gains[i % COUNT(gains)];
	}
	check_and_free(&run, 1);
}

Test(jungfrau, gives_the_same_bits_at_each_instruction_set_from_a_garbage_table)
{
	struct run run = random_run(3, 5001, 60);
	struct array table = array_new(6 * run.pixels, sizeof(float), 0);
	for (size_t i = 0; i < table.bytes; i++)
		table.data[i] = (unsigned char)random_below(256);
	for (enum type type = 0; type < TYPES; type++) {
		struct array first = convert(&run, table, type, false, KERNEL_BASELINE, 1);
		struct array best = convert(&run, table, type, false, kernel_isa_best(), 3);
		cr_expect_arr_eq(best.data, first.data, first.bytes);
		array_check_and_free(first);
		array_check_and_free(best);
	}
	array_check_and_free(table);
	check_and_free(&run, 1);
}

Test(jungfrau, refuses_unusable_scalars_by_name)
{
	static const double energies[] = { -12.4, -1e-300, 1e-300, 1e300 };
	struct kernel_call call = { 0 };
	for (size_t i = 0; i < COUNT(energies); i++) {
		call.args[PREPARE_PHOTON_ENERGY].real = energies[i];
		const char *refusal = kernel_named("jungfrau.prepare")->check(&call);
		cr_expect(refusal && strstr(refusal, "photon_energy"), "%g was not refused", energies[i]);
	}
	call.args[CONVERT_PLAIN].integer = 2;
	for (enum type type = 0; type < TYPES; type++) {
		const char *refusal = kernel_named(converters[type])->check(&call);
		cr_expect(refusal && strstr(refusal, "plain"));
	}
}
