#include "client/support/simulator.h"

#include "client/formats/frames.h"
#include "proto/error.h"

#include <math.h>
#include <stdlib.h>

enum { STAGES = 3, SATURATED_WORD = 0xC000, PIXELS_PER_MASKED = 2000, SWITCHED_PER_SATURATED = 150 };
enum { MOST_PHOTONS = 30000, ATTEMPTS = 32, LARGEST_READING = 0x3FFF };

/* No signal strays further than this from its count, in photons. It leaves room for f32 arithmetic. */
static const double largest_error = 0.4;

static const struct stage {
	uint16_t code;
	double pedestal, pedestal_spread; /* ADU */
	double gain;                      /* ADU/keV */
	double lowest_kev, highest_kev;   /* the signals that switch a pixel to this stage */
} stages[STAGES] = {
	{ 0x0000, 2500, 500, 41, 0, 0 },
	{ 0x4000, 13600, 400, -1.44, 300, 8000 },
	{ 0xC000, 14100, 300, -0.115, 8000, 100000 },
};

/* SplitMix64 */
static uint64_t next_random(uint64_t *state)
{
	uint64_t bits = *state += 0x9E3779B97F4A7C15;
	bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
	bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
	return bits ^ bits >> 31;
}

static double uniform(uint64_t *state, double low, double high)
{
	return low + (high - low) * (double)(next_random(state) >> 11) * 0x1p-53;
}

/* MurmurHash3's finaliser: it has no state, so a loop over it can be vectorised. */
static uint32_t scramble(uint32_t bits)
{
	bits = (bits ^ bits >> 16) * 0x85EBCA6B;
	bits = (bits ^ bits >> 13) * 0xC2B2AE35;
	return bits ^ bits >> 16;
}

int simulator_init(struct simulator *simulator, struct simulator_options options, gpujob_error *err)
{
	int rc = frame_shape_check((struct frame_shape){ options.rows, options.columns }, err);
	if (rc < 0)
		return rc;
	if (!(options.photon_energy >= SIMULATOR_MIN_KEV && options.photon_energy <= SIMULATOR_MAX_KEV))
		return fail(err, -EINVAL, "a simulated photon has %d to %d keV", SIMULATOR_MIN_KEV,
			    SIMULATOR_MAX_KEV);
	if (!(options.switched >= 0 && options.switched <= 1))
		return fail(err, -EINVAL, "the share of switched pixels is from 0 to 1");

	uint64_t pixels = options.rows * options.columns, random = options.seed;
	struct simulator made = {
		.options = options,
		.pixels = pixels,
		.pedestal = calloc(STAGES * pixels, sizeof *made.pedestal),
		.gain = calloc(STAGES * pixels, sizeof *made.gain),
		.mask = calloc(pixels, sizeof *made.mask),
		.photon_adu = calloc(pixels, sizeof *made.photon_adu),
	};
	if (!made.pedestal || !made.gain || !made.mask || !made.photon_adu) {
		simulator_free(&made);
		return fail(err, -ENOMEM, "no memory for the simulated detector");
	}
	for (uint64_t i = 0; i < pixels; i++) {
		for (uint64_t s = 0; s < STAGES; s++) {
			const struct stage *stage = &stages[s];
			made.pedestal[s * pixels + i] =
				(float)(stage->pedestal + stage->pedestal_spread * uniform(&random, -1, 1));
			made.gain[s * pixels + i] = stage->gain * uniform(&random, 0.93, 1.07);
		}
		made.mask[i] = next_random(&random) % PIXELS_PER_MASKED == 0;
		made.photon_adu[i] = (float)(made.gain[i] * options.photon_energy);
	}
	*simulator = made;
	return 0;
}

/* 0 to 3 photons, with about two pixels in three lit, as in a diffraction image. */
static int background_count(uint32_t bits)
{
	int draw = (int)(bits & 255);
	return (draw >= 90) + (draw >= 184) + (draw >= 233);
}

/* The sum of three bytes, which is nearly Gaussian. */
static float noise(uint32_t bits)
{
	return (float)(int)((bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)) - 382.5F;
}

static uint16_t reading(float pedestal, float signal)
{
	float above = pedestal + signal + 0.5F; /* never negative, and lroundf() would not be vectorised */
	return (uint16_t)(int)above;
}

/* For 15 ADU rms, unless photons are faint. */
static float noise_scale(const struct simulator *simulator)
{
	return (float)(fmin(45, 0.3 * stages[0].gain * simulator->options.photon_energy) / 382.5);
}

static void draw_background(const struct simulator *simulator, uint32_t key, uint16_t *restrict raw,
			    int16_t *restrict photons)
{
	float scale = noise_scale(simulator);
	const float *pedestal = simulator->pedestal, *photon_adu = simulator->photon_adu;
	const uint8_t *mask = simulator->mask;
	size_t pixels = simulator->pixels;

	for (size_t i = 0; i < pixels; i++) {
		uint32_t bits = scramble(key + (uint32_t)i);
		float signal = (float)background_count(bits) * photon_adu[i] + noise(bits) * scale;
		raw[i] = reading(pedestal[i], signal);
	}
	for (size_t i = 0; photons && i < pixels; i++) {
		int count = background_count(scramble(key + (uint32_t)i));
		photons[i] = (int16_t)(mask[i] ? INT16_MIN : count);
	}
}

/* One ADU of G2 can be several photons, so not every count can be told from its word. Draws until one can. */
static bool draw_switched(const struct simulator *simulator, uint64_t pixel, uint64_t *random, uint16_t *word,
			  int16_t *count)
{
	if (next_random(random) % SWITCHED_PER_SATURATED == 0) {
		*word = SATURATED_WORD;
		*count = INT16_MAX;
		return true;
	}
	double energy = simulator->options.photon_energy;
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		uint64_t s = next_random(random) % 16 ? 1 : 2, at = s * simulator->pixels + pixel;
		double kev = uniform(random, stages[s].lowest_kev, stages[s].highest_kev);
		double photons = fmin(ceil(kev / energy), MOST_PHOTONS), step = simulator->gain[at] * energy;
		double adc = round(simulator->pedestal[at] + (photons + uniform(random, -0.2, 0.2)) * step);
		if (fabs((adc - simulator->pedestal[at]) / step - photons) < largest_error) {
			*word = stages[s].code | (uint16_t)adc;
			*count = (int16_t)photons;
			return true;
		}
	}
	return false;
}

static void draw_spots(const struct simulator *simulator, uint64_t *random, uint16_t *raw, int16_t *photons)
{
	const struct simulator_options *options = &simulator->options;
	uint64_t side = options->scattered ? 1 : 2;
	uint64_t across = (options->columns + side - 1) / side,
		 cells = across * ((options->rows + side - 1) / side);
	if (options->switched == 0)
		return;

	/* Each cell of a grid is a spot with the same chance, so the gaps between spots are geometric. */
	double log_dark = log1p(-options->switched);
	for (uint64_t cell = 0;; cell++) {
		double gap = floor(log(uniform(random, 1, 0)) / log_dark);
		if (gap >= (double)(cells - cell))
			return;
		cell += (uint64_t)gap;
		for (uint64_t k = 0; k < side * side; k++) {
			uint64_t y = cell / across * side + k / side, x = cell % across * side + k % side;
			uint64_t pixel = y * options->columns + x;
			int16_t count;
			if (y < options->rows && x < options->columns &&
			    draw_switched(simulator, pixel, random, &raw[pixel], &count) && photons &&
			    !simulator->mask[pixel])
				photons[pixel] = count;
		}
	}
}

/* The pedestal of a stage and its noise. */
static void draw_dark(const struct simulator *simulator, uint32_t key, unsigned stage, uint16_t *restrict raw)
{
	const float *pedestal = simulator->pedestal + stage * simulator->pixels;
	float scale = stage ? 10 / 382.5F : noise_scale(simulator);
	for (size_t i = 0, pixels = simulator->pixels; i < pixels; i++)
		raw[i] =
			stages[stage].code | reading(pedestal[i], noise(scramble(key + (uint32_t)i)) * scale);
}

/* The chance that a photon aimed here arrives: powder rings on a faint background. */
static double ring_pattern(const struct simulator_options *options, double y, double x)
{
	double rows = (double)options->rows, columns = (double)options->columns, chance = 0.04;
	double radius = hypot(y - rows / 2, x - columns / 2) / fmax(rows, columns);
	for (int ring = 1; ring <= 6; ring++)
		chance += exp(-pow((radius - 0.08 * pow(ring, 0.95)) / 0.007, 2)) / sqrt(ring);
	return chance;
}

/* The part of a charge cloud at `centre` that the pixel at `index` collects along one axis. */
static double collected(double centre, uint64_t index)
{
	static const double cloud = 0.2; /* pixels */
	return (erf(((double)index + 1 - centre) / cloud) - erf(((double)index - centre) / cloud)) / 2;
}

static void draw_photons(const struct simulator *simulator, uint64_t *random, uint16_t *raw, int16_t *photons)
{
	const struct simulator_options *options = &simulator->options;
	for (size_t i = 0; photons && i < simulator->pixels; i++)
		photons[i] = (int16_t)(simulator->mask[i] ? INT16_MIN : 0);
	for (uint64_t left = options->flux; left;) {
		double y = uniform(random, 0, (double)options->rows),
		       x = uniform(random, 0, (double)options->columns);
		if (uniform(random, 0, 1) > ring_pattern(options, y, x))
			continue;
		left--;
		uint64_t row = (uint64_t)y, column = (uint64_t)x, hit = row * options->columns + column;
		if (photons && !simulator->mask[hit] && photons[hit] < MOST_PHOTONS)
			photons[hit]++;
		for (uint64_t j = row ? row - 1 : 0; j <= row + 1 && j < options->rows; j++)
			for (uint64_t i = column ? column - 1 : 0; i <= column + 1 && i < options->columns;
			     i++) {
				uint64_t at = j * options->columns + i;
				double signal = simulator->photon_adu[at] * collected(y, j) * collected(x, i);
				raw[at] = (uint16_t)fmin(raw[at] + signal + 0.5, LARGEST_READING);
			}
	}
}

void simulator_dark(const struct simulator *simulator, uint64_t index, unsigned stage, uint16_t *raw)
{
	uint64_t seed = simulator->options.seed + stage;
	draw_dark(simulator, (uint32_t)(next_random(&seed) ^ next_random(&index) >> 32), stage, raw);
	for (size_t i = 0; i < simulator->pixels; i++)
		raw[i] = simulator->mask[i] ? 0 : raw[i];
}

void simulator_frame(const struct simulator *simulator, uint64_t index, uint16_t *raw, int16_t *photons)
{
	uint64_t seed = ~simulator->options.seed, random = next_random(&seed) ^ next_random(&index);
	uint32_t key = (uint32_t)next_random(&random);
	if (simulator->options.flux) {
		draw_dark(simulator, key, 0, raw);
		draw_photons(simulator, &random, raw, photons);
	} else {
		draw_background(simulator, key, raw, photons);
		draw_spots(simulator, &random, raw, photons);
	}
}

void simulator_free(struct simulator *simulator)
{
	free(simulator->pedestal);
	free(simulator->gain);
	free(simulator->mask);
	free(simulator->photon_adu);
	*simulator = (struct simulator){ 0 };
}
