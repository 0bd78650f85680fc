/* Sparse output and clusters. */
#include "tests/unit/jungfrau_model.h"

static void model_sparse(const struct kernel_call *call, enum type type)
{
	size_t pixels = call->dims[JUNGFRAU_PIXELS];
	int32_t *photons = zeros(pixels, sizeof *photons), (*out)[2] = call->args[CONVERT_OUT].data;
	uint32_t(*counts)[2] = call->args[SPARSE_COUNTS].data;
	int64_t(*statistics)[6] = call->args[CONVERT_STATISTICS].data;
	int64_t threshold = call->args[SPARSE_THRESHOLD].integer ? call->args[SPARSE_THRESHOLD].integer : 1;
	for (size_t f = 0; f < call->dims[JUNGFRAU_FRAMES]; f++) {
		model_frame(call, pixels, f, I32, photons);
		counts[f][0] = 0;
		for (size_t i = 0; i < pixels; i++)
			counts[f][0] += photons[i] >= threshold;
		counts[f][1] = (call->args[SPARSE_VETO_SWITCHED].integer
					? statistics[f][0] + statistics[f][1]
					: counts[f][0]) >= call->args[SPARSE_VETO].integer;
		for (size_t i = 0; counts[f][1] && i < pixels; i++)
			if (photons[i] >= threshold && call->results[0]++ < call->dims[LIST_DIM_CAPACITY])
				memcpy(out[call->results[0] - 1], (int32_t[]){ (int32_t)i, photons[i] },
				       sizeof *out);
	}
}

JungfrauTest(sparse, lists_frames_of_any_size_with_any_options)
{
	static const size_t sizes[] = { 0, 1, 31, 33, 1000, 2048, 8200, 30011 };
	for (size_t i = 0; i < (on_cuda() ? 2 : 9) * COUNT(sizes); i++) {
		size_t pixels = sizes[i % COUNT(sizes)], frames = rig_random(5);
		struct kernel_call call = conversion_call(frames, pixels, rig_random(2) ? 500 : 3);
		choose_options(&call, pixels);
		call.dims[LIST_DIM_CAPACITY] = rig_random(2) ? frames * pixels : rig_random(pixels / 20 + 1);
		call.args[SPARSE_THRESHOLD].integer = (int64_t)rig_random(4);
		trial("jungfrau.sparse", call, model_sparse, I32);
	}
}

/* The values are every half around a small threshold, and every float around a large one. */
JungfrauTest(sparse, lists_the_values_that_round_to_the_threshold)
{
	enum { PIXELS = 64 };
	static const uint32_t thresholds[] = {
		1, 2, 3, (1 << 23) - 1, 1 << 23, (1 << 24) + 1, INT32_MAX - 1, INT32_MAX
	};
	for (size_t i = 0; i < COUNT(thresholds); i++) {
		struct kernel_call call = conversion_call(1, PIXELS, 1);
		float *table = call.args[CONVERT_TABLE].data;
		for (int at = 0; at < PIXELS; at++) {
			((uint16_t *)call.args[CONVERT_RAW].data)[at] = 1;
			table[at] = 0;
			table[3 * PIXELS + at] =
				thresholds[i] < PIXELS
					? (float)at / 2
					: float_of(bits_of((float)thresholds[i]) + at - PIXELS / 2);
		}
		call.dims[LIST_DIM_CAPACITY] = PIXELS;
		call.args[SPARSE_THRESHOLD].integer = thresholds[i];
		trial("jungfrau.sparse", call, model_sparse, I32);
	}
}

JungfrauTest(sparse, vetoes_frames_with_too_few_pixels)
{
	enum { FRAMES = 12, PIXELS = 7000 };
	for (int switched = 0; switched < 2; switched++) {
		struct kernel_call call = conversion_call(FRAMES, PIXELS, 100);
		choose_options(&call, PIXELS);
		call.dims[LIST_DIM_CAPACITY] = 5000;
		struct kernel_call all = trial("jungfrau.sparse", call, model_sparse, I32);
		const int64_t *first = all.args[CONVERT_STATISTICS].data;
		call.args[SPARSE_VETO_SWITCHED].integer = switched;
		call.args[SPARSE_VETO].integer =
			switched ? first[0] + first[1] : *(uint32_t *)all.args[SPARSE_COUNTS].data;
		call = trial("jungfrau.sparse", call, model_sparse, I32);
		cr_expect(call.results[0] > 0 && call.results[0] < all.results[0]);
	}
}

JungfrauTest(sparse, lists_a_frame_of_more_chunks_than_parts)
{
	enum { PIXELS = 512 * 2048 + 5000 };
	struct kernel_call call = conversion_call(1, PIXELS, 1000);
	call.dims[LIST_DIM_CAPACITY] = PIXELS / 50;
	trial("jungfrau.sparse", call, model_sparse, I32);
}

struct picture {
	int rows, columns, reach;
	float *values;
	bool *usable;
};

static float value_at(const struct picture *picture, int y, int x)
{
	return y < 0 || y >= picture->rows || x < 0 || x >= picture->columns
		       ? 0
		       : picture->values[y * picture->columns + x];
}

static void model_values(const struct kernel_call *call, const uint16_t *raw, const struct picture *picture)
{
	const float *table = call->args[CONVERT_TABLE].data;
	const uint32_t *track = call->args[CONVERT_TRACK].data;
	bool gains = call->args[CLUSTERS_GAINS].integer;
	size_t pixels = (size_t)picture->rows * picture->columns;
	for (size_t i = 0; i < pixels; i++) {
		size_t stage = raw[i] >> 14 == 3 ? 2 : raw[i] >> 14;
		float pedestal = stage ? table[stage * pixels + i] : float_of(bits_of(table[i]) ^ track[i]);
		float value =
			((float)(raw[i] % 16384) - pedestal) * (gains ? table[(3 + stage) * pixels + i] : 1);
		picture->usable[i] = !isnan(table[3 * pixels + i]) &&
				     (gains ? !model_invalid(call, raw[i]) && !isnan(pedestal) : stage == 0);
		picture->values[i] = picture->usable[i] ? value : 0;
	}
}

/* Returns whether the pixel is a centre. */
static bool model_classify(const struct kernel_call *call, const uint16_t *raw, const struct picture *picture,
			   int y, int x)
{
	const float *table = call->args[CONVERT_TABLE].data, *rms = call->args[CONVERT_RMS].data;
	uint32_t *track = call->args[CONVERT_TRACK].data;
	int i = y * picture->columns + x, reach = picture->reach;
	float value = picture->values[i], peak = -INFINITY, total = 0;
	bool first = true;
	for (int dy = -reach; dy <= reach; dy++) {
		float row = 0;
		for (int dx = -reach; dx <= reach; dx++) {
			float other = value_at(picture, y + dy, x + dx);
			row += other;
			peak = other > peak ? other : peak;
			first &= dy > 0 || (dy == 0 && dx >= 0) || value > other;
		}
		total += row;
	}
	float limit =
		(call->args[CONVERT_SIGMAS].real == 0 ? 5 : (float)call->args[CONVERT_SIGMAS].real) * rms[i];
	if (call->args[CLUSTERS_GAINS].integer)
		limit *= fabsf(table[3 * picture->rows * picture->columns + i]);
	bool lit = peak > limit || total > (float)(2 * reach + 1) * limit;
	double window =
		call->args[CONVERT_WINDOW].integer ? (double)call->args[CONVERT_WINDOW].integer : 1000;
	float pedestal = float_of(bits_of(table[i]) ^ track[i]);
	if (picture->usable[i] && raw[i] < 0x4000 && !lit && value >= -limit)
		track[i] = bits_of(table[i]) ^
			   bits_of(pedestal + ((float)raw[i] - pedestal) * (float)(1 / window));
	return picture->usable[i] && lit && value == peak && first;
}

static void model_clusters(const struct kernel_call *call, enum type type)
{
	int size = (int)sqrt((double)call->dims[CLUSTERS_DIM_RECORD]), reach = size / 2;
	int rows = (int)call->dims[JUNGFRAU_ROWS], columns = (int)call->dims[CLUSTERS_DIM_COLUMNS],
	    pixels = rows * columns;
	struct picture picture = { rows, columns, reach, zeros(pixels, sizeof(float)),
				   zeros(pixels, sizeof(bool)) };
	uint32_t *counts = call->args[CLUSTERS_COUNTS].data;
	int32_t *out = call->args[CONVERT_OUT].data;
	float unit = call->args[CLUSTERS_GAINS].integer ? 1000 : 1;
	for (size_t f = 0; f < call->dims[JUNGFRAU_FRAMES]; f++) {
		const uint16_t *raw = (const uint16_t *)call->args[CONVERT_RAW].data + f * pixels;
		model_values(call, raw, &picture);
		counts[f] = 0;
		for (int i = 0; i < pixels; i++) {
			int y = i / columns, x = i % columns;
			if (!model_classify(call, raw, &picture, y, x))
				continue;
			counts[f]++;
			if (call->results[0]++ >= call->dims[LIST_DIM_CAPACITY])
				continue;
			memcpy(out++, (int16_t[]){ (int16_t)x, (int16_t)y }, sizeof *out);
			for (int k = 0; k < size * size; k++)
				*out++ = (int32_t)model_round(
					value_at(&picture, y - reach + k / size, x - reach + k % size) * unit,
					I32, false);
		}
	}
}

static struct kernel_call clusters_call(size_t frames, size_t rows, size_t columns, size_t size)
{
	struct kernel_call call = conversion_call(frames, rows * columns, rig_random(2) ? 2000 : 30);
	while (!call.args[CONVERT_TRACK].data)
		choose_options(&call, rows * columns);
	size_t spacing = (size + 1) / 2,
	       most = (rows + spacing - 1) / spacing * ((columns + spacing - 1) / spacing);
	memcpy(call.dims, (uint64_t[]){ rows, frames, frames * most, columns, 1 + size * size },
	       5 * sizeof *call.dims);
	return call;
}

JungfrauTest(clusters, are_found_in_frames_of_any_size_with_any_window)
{
	static const size_t shapes[][2] = { { 0, 5 },     { 1, 1 },    { 1, 70 },  { 90, 1 },
					    { 24, 40 },   { 33, 26 },  { 17, 27 }, { 130, 32 },
					    { 19, 1031 }, { 3, 2100 }, { 64, 58 } };
	uint64_t found = 0;
	for (size_t i = 0; i < (on_cuda() ? 2 : 10) * COUNT(shapes); i++) {
		const size_t *shape = shapes[i % COUNT(shapes)];
		struct kernel_call call = clusters_call(rig_random(5), shape[0], shape[1], 3 + 2 * (i % 5));
		if (rig_random(4) == 0)
			call.dims[LIST_DIM_CAPACITY] = rig_random(10);
		found += trial("jungfrau.clusters", call, model_clusters, I32).results[0];
	}
	cr_expect_gt(found, 500);
}

JungfrauTest(clusters, are_found_in_a_moench_frame)
{
	struct kernel_call call =
		trial("jungfrau.clusters", clusters_call(2, 400, 400, 3), model_clusters, I32);
	cr_expect_gt(call.results[0], 1000);
}

/* Whole pedestals and few levels make ties everywhere. With a negative rms even a value of 0 is lit. */
JungfrauTest(clusters, have_the_first_of_equal_maxima_as_their_centre)
{
	enum { ROWS = 40, COLUMNS = 45, PIXELS = ROWS * COLUMNS, FRAMES = 2 };
	for (int levels = 0; levels < 3; levels++) {
		struct kernel_call call = clusters_call(FRAMES, ROWS, COLUMNS, levels == 2 ? 5 : 3);
		float *table = call.args[CONVERT_TABLE].data, *rms = call.args[CONVERT_RMS].data;
		uint16_t *raw = call.args[CONVERT_RAW].data;
		call.args[CONVERT_TRACK].data = zeros(PIXELS, sizeof(uint32_t));
		call.args[CLUSTERS_GAINS].integer = 0;
		for (size_t i = 0; i < FRAMES * PIXELS; i++) {
			table[i % PIXELS] = 1000;
			rms[i % PIXELS] = levels ? 10 : -10;
			raw[i] = rig_random(20) ? 800 + 200 * (rig_random(4) ? 0 : 1 + rig_random(1 + levels))
						: 0xffff;
		}
		cr_expect_gt(trial("jungfrau.clusters", call, model_clusters, I32).results[0], 20);
	}
}
