#include "tests/unit/jungfrau_model.h"

struct detector random_detector(size_t frames, size_t pixels, uint32_t one_in)
{
	static const float pedestals[] = { 2500, 13600, 14100 };
	static const double gains[] = { 41, -1.44, -0.115 };
	static const uint16_t edges[] = { 0, 0x3fff, 0x4000, 0x4001, 0x7fff, 0x8000, 0xbfff, 0xc000, 0xffff };
	struct detector detector = {
		.pixels = pixels,
		.photon_energy = 12.4,
		.pedestal = zeros(3 * pixels, sizeof(float)),
		.rms = zeros(pixels, sizeof(float)),
		.gain = zeros(3 * pixels, sizeof(double)),
		.mask = zeros(pixels, 1),
		.raw = zeros(frames * pixels, sizeof(uint16_t)),
	};
	for (size_t i = 0; i < 3 * pixels; i++) {
		detector.pedestal[i] = pedestals[i / pixels] + (float)rig_random(100000) / 317;
		detector.gain[i] = gains[i / pixels] * (0.9 + (double)rig_random(100000) / 5e5);
	}
	for (size_t i = 0; i < pixels; i++) {
		detector.mask[i] = rig_random(20) ? 0 : 1 << rig_random(8);
		detector.rms[i] = 8 + (float)rig_random(1000) / 123;
	}
	for (size_t i = 0; pixels > 0 && i < frames * pixels; i++) {
		uint64_t usual = (uint64_t)detector.pedestal[i % pixels] - 30 + rig_random(61);
		if (rig_random(one_in))
			detector.raw[i] = usual + (rig_random(100) ? 0 : rig_random(2000));
		else
			detector.raw[i] =
				rig_random(2) ? edges[rig_random(COUNT(edges))] : rig_random(0x10000);
	}
	return detector;
}

float *table_of(const struct detector *detector)
{
	size_t pixels = detector->pixels;
	float *table = zeros(6 * pixels, sizeof(float));
	for (size_t i = 0; i < pixels; i++) {
		bool masked = detector->mask && detector->mask[i];
		for (size_t at = i; at < 3 * pixels; at += pixels) {
			table[at] = detector->pedestal[at];
			table[3 * pixels + at] =
				(float)(1 / (detector->photon_energy == 0 ? 1 : detector->photon_energy)) /
				(detector->gain ? (float)detector->gain[at] : 1);
			masked |= !isfinite(table[at]) || !isfinite(table[3 * pixels + at]);
			if (detector->lacking >> at / pixels & 1)
				table[at] = float_of(NO_VALUE);
		}
		for (size_t row = 0; masked && row < 6; row++)
			table[row * pixels + i] = row < 3 ? 0 : float_of(NO_VALUE);
	}
	return table;
}

struct kernel_call conversion_call(size_t frames, size_t pixels, uint32_t one_in)
{
	struct detector detector = random_detector(frames, pixels, one_in);
	detector.lacking = rig_random(3) ? 0 : 2 * (1 + (int)rig_random(3));
	return (struct kernel_call){ .args = { [CONVERT_TABLE].data = table_of(&detector),
					       [CONVERT_RAW].data = detector.raw,
					       [CONVERT_RMS].data = detector.rms },
				     .dims = { pixels, frames } };
}

void choose_options(struct kernel_call *call, size_t pixels)
{
	static const int64_t saturated[] = { 0, 0xc000, 0x3fff, 0x4000 };
	uint32_t *track = zeros(pixels, sizeof *track);
	for (size_t i = 0; i < pixels; i++)
		track[i] = rig_random(1 << 14); /* up to 4 ADU */
	call->args[CONVERT_PLAIN].integer = (int64_t)rig_random(2);
	call->args[CONVERT_SATURATED].integer = saturated[rig_random(COUNT(saturated))];
	call->args[CONVERT_TRACK].data = rig_random(2) ? track : NULL;
	call->args[CONVERT_SIGMAS].real = rig_random(2) ? 0 : 3.3;
	call->args[CONVERT_WINDOW].integer = rig_random(2) ? 0 : 1 + (int64_t)rig_random(9);
	call->args[CONVERT_STATISTICS].data = rig_random(2) ? any_bytes : NULL;
	call->args[CONVERT_STAGES].data = rig_random(2) ? any_bytes : NULL;
}

int32_t bits_of(float value)
{
	int32_t bits;
	memcpy(&bits, &value, sizeof bits);
	return bits;
}

float float_of(uint32_t bits)
{
	float value;
	memcpy(&value, &bits, sizeof value);
	return value;
}

int64_t type_max(enum type type)
{
	return type == I16 ? INT16_MAX : INT32_MAX;
}

int64_t element(const void *array, enum type type, size_t i)
{
	return type == I16 ? ((const int16_t *)array)[i] : ((const int32_t *)array)[i];
}

void set_element(void *array, enum type type, size_t i, int64_t value)
{
	if (type == I16)
		((int16_t *)array)[i] = (int16_t)value;
	else
		((int32_t *)array)[i] = (int32_t)value;
}

int64_t model_round(float value, enum type type, bool marked)
{
	int64_t max = type_max(type);
	if (type == F32)
		return isnan(value) ? NO_VALUE : bits_of(value);
	if (isnan(value))
		return -max - 1;
	if (marked && value == INFINITY)
		return max;
	return (int64_t)fmin(fmax(nearbyint((double)value), (double)-max), (double)(max - 1));
}

bool model_invalid(const struct kernel_call *call, unsigned word)
{
	return word >> 14 == 2 || word == 0xffff ||
	       (word == 0x4000 && call->args[CONVERT_SATURATED].integer != 0x4000);
}

/* The pedestal for this word. */
static float model_tracking(const struct kernel_call *call, size_t pixel, unsigned word, bool masked)
{
	float start = ((const float *)call->args[CONVERT_TABLE].data)[pixel];
	uint32_t *track = call->args[CONVERT_TRACK].data;
	if (!track)
		return start;
	float sigmas = call->args[CONVERT_SIGMAS].real == 0 ? 2 : (float)call->args[CONVERT_SIGMAS].real;
	double window = call->args[CONVERT_WINDOW].integer ? (double)call->args[CONVERT_WINDOW].integer : 100;
	float pedestal = float_of(bits_of(start) ^ track[pixel]), distance = (float)word - pedestal;
	if (!masked && word < 0x4000 &&
	    fabsf(distance) < sigmas * ((const float *)call->args[CONVERT_RMS].data)[pixel])
		pedestal += distance * (float)(1 / window);
	track[pixel] = bits_of(start) ^ bits_of(pedestal);
	return pedestal;
}

void model_frame(const struct kernel_call *call, size_t pixels, size_t frame, enum type type, void *out)
{
	static const size_t stage_of_code[] = { 0, 1, 2, 2 };
	const float *table = call->args[CONVERT_TABLE].data;
	uint8_t *stages = call->args[CONVERT_STAGES].data;
	bool plain = call->args[CONVERT_PLAIN].integer;
	unsigned saturated_word =
		call->args[CONVERT_SATURATED].integer ? call->args[CONVERT_SATURATED].integer : 0xc000;
	int64_t statistics[6] = { 0 };
	float largest = -INFINITY;
	for (size_t i = 0; i < pixels; i++) {
		unsigned word = ((const uint16_t *)call->args[CONVERT_RAW].data)[frame * pixels + i];
		size_t stage = stage_of_code[word >> 14];
		bool masked = isnan(table[3 * pixels + i]),
		     uncalibrated = stage && isnan(table[stage * pixels + i]);
		bool invalid = uncalibrated || model_invalid(call, word);
		bool saturated = !uncalibrated && word == saturated_word;
		float pedestal = model_tracking(call, i, word, masked);
		float value = ((float)(word % 16384) - (stage ? table[stage * pixels + i] : pedestal)) *
			      table[(3 + stage) * pixels + i];

		if (masked || uncalibrated || (invalid && !plain))
			set_element(out, type, i, plain ? 0 : model_round(NAN, type, true));
		else
			set_element(out, type, i,
				    model_round(saturated && !plain ? INFINITY : value, type,
						saturated && !plain));
		if (stages)
			stages[frame * pixels + i] = masked ? 4 : invalid ? 3 : stage;
		if (masked)
			continue;
		statistics[0] += !invalid && stage == 1;
		statistics[1] += !invalid && stage == 2;
		statistics[2] += saturated;
		statistics[3] += invalid;
		if (!invalid && !saturated) {
			statistics[4] += model_round(value, I32, false);
			largest = fmaxf(largest, value);
		}
	}
	statistics[5] = largest == 0 ? 0 : (uint32_t)bits_of(largest);
	if (call->args[CONVERT_STATISTICS].data)
		memcpy((int64_t *)call->args[CONVERT_STATISTICS].data + 6 * frame, statistics,
		       sizeof statistics);
}

void model_sum(const struct kernel_call *call, size_t pixels, size_t group, float *sums)
{
	const float *start = call->args[SUM_START].data;
	float *values = zeros(pixels, sizeof *values);
	size_t count = call->dims[SUM_DIM_COUNT];
	for (size_t frame = 0; frame < count; frame++) {
		model_frame(call, pixels, group * count + frame, F32, values);
		for (size_t i = 0; i < pixels; i++)
			sums[i] = frame   ? sums[i] + values[i]
				  : start ? start[group * pixels + i] + values[i]
					  : values[i];
	}
}
