/* Test data, and the rules of conversion as docs/jungfrau.md gives them, one word at a time. */
#pragma once

#include "tests/unit/jungfrau_rig.h"

/* A plausible detector in which one word in `one_in` is special or has any code. The others are near the
 * pedestal, or have caught a photon. */
struct detector {
	size_t pixels;
	double photon_energy;
	float *pedestal, *rms;
	double *gain;
	uint8_t *mask;
	uint16_t *raw;
	int lacking; /* a bit for each stage without darks */
};

struct detector random_detector(size_t frames, size_t pixels, uint32_t one_in);
float *table_of(const struct detector *detector);

/* With the table, the frames and the rms. */
struct kernel_call conversion_call(size_t frames, size_t pixels, uint32_t one_in);

/* Sets each of conversion's optional parameters, or leaves it out. */
void choose_options(struct kernel_call *call, size_t pixels);

int32_t bits_of(float value);
float float_of(uint32_t bits);
int64_t type_max(enum type type);

/* An element is an integer's value or a float's bits. */
int64_t element(const void *array, enum type type, size_t i);
void set_element(void *array, enum type type, size_t i, int64_t value);

/* `marked` says whether +inf stands for a saturated word. */
int64_t model_round(float value, enum type type, bool marked);

bool model_invalid(const struct kernel_call *call, unsigned word);

/* Converts a frame as `call` says, and does its tracking, statistics and stages. */
void model_frame(const struct kernel_call *call, size_t pixels, size_t frame, enum type type, void *out);

/* The same for a group of frames, which are added up. */
void model_sum(const struct kernel_call *call, size_t pixels, size_t group, float *sums);
