/* Only a bit for each pixel is kept from finding to listing. The blocks that have any are converted again. */
#include "kernels/jungfrau/cpu/scan.h"
#include "kernels/jungfrau/cpu/tickets.h"

#include <assert.h>
#include <stdalign.h>

static_assert((int)BLOCK == LIST_WORD_BITS, "a block has one word of bits");

/* Ties are rounded to even, and only a saturated word counts as INT32_MAX. */
static struct threshold threshold_of(int32_t count)
{
	double tie = count - 0.5;
	float value = (float)tie;
	if (value < tie || (value == tie && count % 2))
		value = nextafterf(value, INFINITY);
	return (struct threshold){ count, count == INT32_MAX ? NAN : value };
}

static void find(const struct kernel_call *call, const struct conversion *job, struct ticket ticket,
		 struct kernel_range pixels)
{
	struct totals totals = NO_TOTALS;
	struct threshold threshold = threshold_of(sparse_threshold(call));
	uint32_t lit = 0;
	for (uint64_t first = pixels.begin; first < pixels.end; first += TILE) {
		size_t count = least(TILE, pixels.end - first);
		uint32_t *words = list_bits(call) + first / BLOCK;
		scan(job,
		     &(struct span){ ticket.frame, first, count, SINK_LIT, words, .ahead = NEAR, threshold },
		     &totals);
		for (size_t i = 0; i * BLOCK < count; i++)
			lit += __builtin_popcount(words[i]);
	}
	totals_add(job, ticket.frame, &totals);
	list_header(call)->counts[ticket.part] = lit;
}

static void list(const struct kernel_call *call, struct conversion job, struct ticket ticket,
		 struct kernel_range pixels)
{
	alignas(SIMD_CACHE_LINE) int32_t counts[TILE];
	int32_t(*out)[2] = call->args[CONVERT_OUT].data;
	const uint32_t *words = list_bits(call);
	uint64_t row = first_row(call, ticket), capacity = call->dims[LIST_DIM_CAPACITY];
	job.statistics = NULL;
	job.stages = NULL;
	job.sigmas = 0; /* the pedestals have moved already */
	for (uint64_t first = pixels.begin; first < pixels.end && row < capacity;) {
		while (first + SIMD_LANES * BLOCK < pixels.end &&
		       !simd_any_bit((simd_words)simd_load_i32(words + first / BLOCK)))
			first += SIMD_LANES * BLOCK;
		while (first + BLOCK < pixels.end && !words[first / BLOCK])
			first += BLOCK;
		uint64_t end = first + BLOCK;
		while (end < pixels.end && end - first < TILE && words[end / BLOCK])
			end += BLOCK;
		scan(&job,
		     &(struct span){ ticket.frame, first, least(end, pixels.end) - first, SINK_I32,
				     .out = counts },
		     NULL);
		for (const int32_t *block = counts; first < end; first += BLOCK, block += BLOCK) {
			for (uint32_t bits = words[first / BLOCK]; bits && row < capacity;
			     bits &= bits - 1, row++) {
				out[row][0] = (int32_t)(first + __builtin_ctz(bits));
				out[row][1] = block[__builtin_ctz(bits)];
			}
		}
	}
}

void KERNEL_CPU(jungfrau_sparse)(const struct kernel_call *call, struct kernel_share share)
{
	struct conversion job = conversion_of(call, call->dims[JUNGFRAU_PIXELS]);
	if (share.step == CLEAR_STEP) {
		clear_share_of_statistics(&job, share, call->dims[JUNGFRAU_FRAMES]);
		if (share.index == 0)
			tickets_clear(call);
		return;
	}
	unsigned parts = parts_for(share, job.pixels / TILE);
	for (struct ticket ticket; ticket_take(call, share, SPARSE_PHASES, parts, &ticket);
	     ticket_finish(call)) {
		struct kernel_range pixels =
			kernel_part((struct kernel_share){ ticket.part, parts, 0 }, job.pixels, TILE);
		if (ticket.phase == SPARSE_FIND) {
			find(call, &job, ticket, pixels);
			continue;
		}
		uint64_t lit = found_before(call, parts);
		bool kept = sparse_keeps(call, ticket.frame, lit);
		if (kept)
			list(call, job, ticket, pixels);
		if (ticket.part == 0)
			sparse_end_frame(call, ticket.frame, lit, kept);
	}
}
