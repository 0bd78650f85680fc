/* From dark frames to the table, and the drift since. */
#include "kernels/jungfrau/cuda/scan.h"
#include "kernels/jungfrau/darks.h"

ENTRY(jungfrau_darks_clear)
{
	for (uint64_t i = kernel_thread(); i < call.dims[JUNGFRAU_FRAMES] * CODES; i += kernel_threads())
		votes_of(&call, 0)[i] = 0;
}

/* A warp counts a run of one frame's words. */
ENTRY(jungfrau_darks_vote)
{
	enum { RUN = WARP * JUNGFRAU_THREAD_VOTES };
	uint64_t pixels = call.dims[JUNGFRAU_PIXELS], runs = (pixels + RUN - 1) / RUN;
	uint64_t frames = call.dims[JUNGFRAU_FRAMES];
	for (uint64_t i = kernel_thread(); i < frames * runs * WARP; i += kernel_threads()) {
		uint64_t frame = i / WARP / runs, first = i / WARP % runs * RUN, counts = 0;
		const uint16_t *raw = (const uint16_t *)call.args[DARKS_RAW].data + frame * pixels;
		for (uint64_t at = first + i % WARP; at < least(first + RUN, pixels); at += WARP) {
			uint16_t word = raw[at];
			counts += (uint64_t)(word != WORD_LOST) << 16 * (word >> WORD_CODE_SHIFT);
		}
		if (warp_agrees(frame)) {
			counts = warp_sum(counts);
			counts = block_thread() % WARP ? 0 : counts;
		}
		add_counts(votes_of(&call, frame), counts);
	}
}

KERNEL_INLINE void add_darks(const struct kernel_call *call, uint64_t i, unsigned stage)
{
	uint64_t pixels = call->dims[JUNGFRAU_PIXELS], count = 0, readings = 0, squares = 0;
	bool has_frames = false, wrong_code = false;
	for (uint64_t frame = 0; frame < call->dims[JUNGFRAU_FRAMES]; frame++) {
		if (stage_of_dark(call, frame) != stage)
			continue;
		has_frames = true;
		uint32_t word = ((const uint16_t *)call->args[DARKS_RAW].data)[frame * pixels + i];
		if (word == WORD_LOST)
			continue;
		count++;
		readings += word & WORD_ADC;
		squares += (word & WORD_ADC) * (word & WORD_ADC);
		wrong_code |= word >> WORD_CODE_SHIFT != code_of_stage(stage);
	}
	uint64_t *sums = (uint64_t *)call->args[DARKS_SUMS].data + 2 * stage * pixels + i;
	if (has_frames)
		add_to_sums(sums, sums + pixels, count, readings, squares, wrong_code);
}

ENTRY(jungfrau_darks_add)
{
	for (uint64_t i = kernel_thread(); i < call.dims[JUNGFRAU_PIXELS]; i += kernel_threads())
#pragma unroll 1
		for (unsigned stage = 0; stage < STAGES; stage++)
			add_darks(&call, i, stage);
	for (uint64_t frame = kernel_thread(); frame < call.dims[JUNGFRAU_FRAMES]; frame += kernel_threads())
		kernel_result_add(&call, stage_of_dark(&call, frame), 1);
}

ENTRY(jungfrau_calibrate)
{
	for (uint64_t i = kernel_thread(); i < call.dims[JUNGFRAU_PIXELS]; i += kernel_threads())
		if (calibrate_pixel(&call, i))
			kernel_result_add(&call, 0, 1);
}

ENTRY(jungfrau_prepare)
{
	for (uint64_t i = kernel_thread(); i < call.dims[JUNGFRAU_PIXELS]; i += kernel_threads())
		prepare_pixel(&call, i);
}

ENTRY(jungfrau_drift)
{
	for (uint64_t i = kernel_thread(); i < call.dims[JUNGFRAU_PIXELS]; i += kernel_threads())
		drift_pixel(&call, i);
}
