/* The GPU's side of the phases that list.h describes. All threads of a block make each call together. */
#pragma once

#include "kernels/jungfrau/cuda/scan.h"
#include "kernels/jungfrau/list.h"

struct ticket {
	uint64_t frame;
	unsigned phase, part, parts;
	uint64_t begin, end; /* its bits */
};

/* Returns false when there is none left. The fence pairs with that of every earlier ticket_finish(). */
KERNEL_INLINE bool ticket_take(const struct kernel_call *call, unsigned phases, uint64_t bits,
			       struct ticket *ticket)
{
	__shared__ uint64_t number;
	struct list_progress *progress = &list_header(call)->progress;
	unsigned parts = list_chunked_parts(bits);
	uint64_t tickets = call->dims[JUNGFRAU_FRAMES] * phases * parts;
	if (block_thread() == 0) {
		number = atomicAdd((unsigned long long *)&progress->taken, 1);
		while (number < tickets && *(volatile uint64_t *)&progress->finished < number / parts * parts)
			__nanosleep(100);
		__threadfence();
	}
	__syncthreads();
	uint64_t round = number / parts;
	struct kernel_share share = { (unsigned)(number % parts), parts, 0 };
	struct kernel_range range = kernel_part(share, bits, LIST_CHUNK);
	*ticket = { round / phases, (unsigned)(round % phases), share.index, parts, range.begin, range.end };
	return number < tickets;
}

KERNEL_INLINE void ticket_finish(const struct kernel_call *call)
{
	__syncthreads();
	if (block_thread() == 0) {
		__threadfence();
		add_atomically(&list_header(call)->progress.finished, 1);
	}
}

KERNEL_INLINE uint32_t block_sum(uint32_t value)
{
	__shared__ uint32_t sum;
	__syncthreads();
	if (block_thread() == 0)
		sum = 0;
	__syncthreads();
	if (value)
		atomicAdd(&sum, value);
	__syncthreads();
	return sum;
}

KERNEL_INLINE void list_mark(const struct kernel_call *call, uint64_t bit)
{
	atomicOr(&list_bits(call)[bit / LIST_WORD_BITS], 1U << bit % LIST_WORD_BITS);
}

/* Each thread tells how many bits it has marked. */
KERNEL_INLINE void list_count(const struct kernel_call *call, const struct ticket *ticket, uint32_t marked)
{
	uint32_t sum = block_sum(marked);
	if (block_thread() == 0)
		list_header(call)->counts[ticket->part] = sum;
}

/* What the parts before this one found in the current frame. */
KERNEL_INLINE uint32_t found_before(const struct kernel_call *call, unsigned part)
{
	uint32_t found = 0;
	for (unsigned i = block_thread(); i < part; i += block_threads())
		found += list_header(call)->counts[i];
	return block_sum(found);
}

/* Clears a chunk's bits, and returns how many were set. `offsets` then has their places in the chunk. */
KERNEL_INLINE unsigned take_bits(uint32_t *chunk, unsigned words, uint16_t *offsets)
{
	__shared__ uint32_t bits[LIST_CHUNK / LIST_WORD_BITS];
	unsigned count = 0;
	__syncthreads();
	for (unsigned i = block_thread(); i < words; i += block_threads()) {
		bits[i] = chunk[i];
		chunk[i] = 0;
	}
	__syncthreads();
	for (unsigned i = block_thread(); i < words; i += block_threads()) {
		unsigned before = 0;
		for (unsigned j = 0; bits[i] && j < i; j++)
			before += __popc(bits[j]);
		for (uint32_t left = bits[i]; left; left &= left - 1, count++)
			offsets[before++] = (uint16_t)(i * LIST_WORD_BITS + __ffs((int)left) - 1);
	}
	return block_sum(count);
}

/* Writes a row of `record` elements for each of the part's bits, while there is room. Neighbouring threads
 * write neighbouring elements, since `out` is often across the bus. */
template <typename Element>
KERNEL_INLINE void list_rows(const struct kernel_call *call, const struct ticket *ticket, uint64_t capacity,
			     unsigned record, Element element)
{
	__shared__ uint16_t offsets[LIST_CHUNK];
	if (list_header(call)->counts[ticket->part] == 0)
		return;
	int32_t *out = (int32_t *)call->args[CONVERT_OUT].data;
	uint64_t row = list_header(call)->progress.rows[ticket->frame % 2] + found_before(call, ticket->part);
	for (uint64_t first = ticket->begin; first < ticket->end; first += LIST_CHUNK) {
		unsigned words = (unsigned)(least(LIST_CHUNK, ticket->end - first) + LIST_WORD_BITS - 1) /
				 LIST_WORD_BITS;
		unsigned found = take_bits(list_bits(call) + first / LIST_WORD_BITS, words, offsets);
		unsigned elements = row < capacity ? (unsigned)least(found, capacity - row) * record : 0;
		for (unsigned i = block_thread(); i < elements; i += block_threads())
			out[row * record + i] = element(first + offsets[i / record], i % record);
		row += found;
	}
}

/* The header, the bits and whatever follows them. */
KERNEL_INLINE void clear_workspace(const struct kernel_call *call, uint64_t size)
{
	for (uint64_t i = kernel_thread(); i < size / sizeof(uint4); i += kernel_threads())
		((uint4 *)call->workspace)[i] = {};
}
