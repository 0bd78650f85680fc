/* The launches of cms.cluster, in order. A thread has a word, however long its module's run is.
 *
 * A hash table finds the digi at a pixel of a run, and neighbours are joined without locks. A cluster's
 * number is the count of roots between the beginning of its run and its own root. */
#pragma once

#include "kernels/cms/block.h"
#include "kernels/cms/cluster.h"

#define NO_WORD UINT32_MAX

struct forest {
	uint32_t words, groups, buckets;
	uint32_t *pixel, *run, *parent; /* for each word; a run is known by its first word */
	uint32_t *bucket;
	uint32_t *begins, *roots; /* a bit for each word */
	uint32_t *before; /* for each group: the last run to begin before it, and later the count of roots */
};

KERNEL_INLINE struct forest forest_of(const struct kernel_call *call)
{
	struct forest forest;
	forest.words = (uint32_t)call->dims[CLUSTER_WORDS];
	forest.groups = (forest.words + CMS_GROUP - 1) / CMS_GROUP;
	forest.buckets = 2 * forest.words;
	forest.pixel = (uint32_t *)call->workspace;
	forest.run = forest.pixel + forest.words;
	forest.parent = forest.run + forest.words;
	forest.bucket = forest.parent + forest.words;
	forest.begins = forest.bucket + forest.buckets;
	forest.roots = forest.begins + forest.groups;
	forest.before = forest.roots + forest.groups;
	return forest;
}

extern "C" __global__ void ANY_BLOCK cms_cluster_clear(const struct kernel_call call)
{
	struct forest forest = forest_of(&call);
	for (uint64_t i = kernel_thread(); i < forest.buckets; i += kernel_threads())
		forest.bucket[i] = NO_WORD;
	for (uint64_t group = kernel_thread(); group < forest.groups; group += kernel_threads())
		forest.begins[group] = forest.roots[group] = 0;
}

extern "C" __global__ void ANY_BLOCK cms_cluster_mark_runs(const struct kernel_call call)
{
	struct forest forest = forest_of(&call);
	for (uint64_t i = kernel_thread(); i < forest.words; i += kernel_threads()) {
		forest.pixel[i] = pixel_at(&call, i);
		forest.parent[i] = (uint32_t)i;
		if (begins_run(&call, i))
			set_bit(forest.begins, i);
	}
}

enum scan { LAST_RUN, ROOT_COUNT };

/* What some bits of a group say by themselves. */
KERNEL_INLINE uint32_t scan_value(enum scan scan, uint32_t group, uint32_t bits)
{
	if (scan == ROOT_COUNT)
		return __popc(bits);
	return bits ? (group + 1) * CMS_GROUP - 1 - __clz((int)bits) : 0;
}

KERNEL_INLINE uint32_t scan_join(enum scan scan, uint32_t a, uint32_t b)
{
	return scan == ROOT_COUNT ? a + b : max(a, b);
}

KERNEL_INLINE uint32_t scan_groups(enum scan scan, const uint32_t *bits, struct kernel_range part,
				   uint32_t value, uint32_t *before)
{
	for (uint32_t group = (uint32_t)part.begin; group < part.end; group++) {
		if (before)
			before[group] = value;
		value = scan_join(scan, value, scan_value(scan, group, bits[group]));
	}
	return value;
}

/* Fills in `before`. There is only a bit for each word to read, so one block does it. */
KERNEL_INLINE void scan_all(const struct kernel_call *call, enum scan scan)
{
	__shared__ uint32_t totals[CLUSTER_SCAN_THREADS];
	if (block_share().index > 0)
		return;
	struct forest forest = forest_of(call);
	const uint32_t *bits = scan == ROOT_COUNT ? forest.roots : forest.begins;
	struct kernel_share share = { block_thread(), min(block_threads(), (uint32_t)CLUSTER_SCAN_THREADS),
				      0 };
	struct kernel_range part = kernel_part(share, forest.groups, 1);
	if (share.index < share.count)
		totals[share.index] = scan_groups(scan, bits, part, 0, NULL);
	__syncthreads();
	if (share.index >= share.count)
		return;
	uint32_t value = 0;
	for (uint32_t i = 0; i < share.index; i++)
		value = scan_join(scan, value, totals[i]);
	value = scan_groups(scan, bits, part, value, forest.before);
	if (scan == ROOT_COUNT && share.index == share.count - 1)
		kernel_result_add(call, CLUSTER_CLUSTERS, value);
}

extern "C" __global__ void ANY_BLOCK cms_cluster_scan_runs(const struct kernel_call call)
{
	scan_all(&call, LAST_RUN);
}

KERNEL_INLINE uint32_t run_of(const struct forest *forest, uint32_t word)
{
	uint32_t group = word / CMS_GROUP;
	uint32_t bits = forest->begins[group] & (bits_below(word) << 1 | 1);
	return max(forest->before[group], scan_value(LAST_RUN, group, bits));
}

/* The word that stands for a pixel of a run, or NO_WORD. If there is none yet, `newcomer` becomes it, unless
 * that is NO_WORD. At most half the buckets are ever full, so the search ends. */
KERNEL_INLINE uint32_t word_at(const struct forest *forest, uint32_t run, uint32_t pixel, uint32_t newcomer)
{
	uint32_t hash = (run * IMAGE_PIXELS + pixel) * 0x9e3779b1U;
	hash = (hash ^ hash >> 15) * 0x85ebca6bU;
	for (uint32_t at = __umulhi(hash, forest->buckets);; at = at + 1 < forest->buckets ? at + 1 : 0) {
		uint32_t word = newcomer == NO_WORD ? forest->bucket[at]
						    : atomicCAS(&forest->bucket[at], NO_WORD, newcomer);
		if (word == NO_WORD || (forest->pixel[word] == pixel && run_of(forest, word) == run))
			return word;
	}
}

KERNEL_INLINE void join(uint32_t *parent, uint32_t a, uint32_t b)
{
	for (;;) {
		a = find_root(parent, a);
		b = find_root(parent, b);
		if (a == b || atomicCAS(&parent[max(a, b)], max(a, b), min(a, b)) == max(a, b))
			return;
	}
}

extern "C" __global__ void ANY_BLOCK cms_cluster_insert(const struct kernel_call call)
{
	struct forest forest = forest_of(&call);
	for (uint64_t i = kernel_thread(); i < forest.words; i += kernel_threads()) {
		uint32_t word = (uint32_t)i;
		if (forest.pixel[i] == NO_PIXEL)
			continue;
		forest.run[i] = run_of(&forest, word);
		uint32_t twin = word_at(&forest, forest.run[i], forest.pixel[i], word);
		if (twin != NO_WORD)
			join(forest.parent, word, twin);
	}
}

/* A thread for each word and each of half its neighbours. The other half find this word in their turn. */
extern "C" __global__ void ANY_BLOCK cms_cluster_join(const struct kernel_call call)
{
	struct forest forest = forest_of(&call);
	for (uint64_t i = kernel_thread(); i < (uint64_t)forest.words * EARLIER_NEIGHBOURS;
	     i += kernel_threads()) {
		uint32_t word = (uint32_t)(i / EARLIER_NEIGHBOURS), pixel = forest.pixel[word];
		if (pixel == NO_PIXEL)
			continue;
		uint32_t other =
			word_at(&forest, forest.run[word], neighbour(pixel, i % EARLIER_NEIGHBOURS), NO_WORD);
		if (other != NO_WORD)
			join(forest.parent, word, other);
	}
}

extern "C" __global__ void ANY_BLOCK cms_cluster_mark_roots(const struct kernel_call call)
{
	struct forest forest = forest_of(&call);
	for (uint64_t i = kernel_thread(); i < forest.words; i += kernel_threads())
		if (forest.pixel[i] != NO_PIXEL && forest.parent[i] == i)
			set_bit(forest.roots, i);
}

extern "C" __global__ void ANY_BLOCK cms_cluster_scan_roots(const struct kernel_call call)
{
	scan_all(&call, ROOT_COUNT);
}

KERNEL_INLINE uint32_t roots_before(const struct forest *forest, uint32_t word)
{
	return forest->before[word / CMS_GROUP] + __popc(forest->roots[word / CMS_GROUP] & bits_below(word));
}

extern "C" __global__ void ANY_BLOCK cms_cluster_number(const struct kernel_call call)
{
	struct forest forest = forest_of(&call);
	int32_t *cluster = (int32_t *)call.args[CLUSTER_OUT].data;
	for (uint64_t i = kernel_thread(); i < forest.words; i += kernel_threads()) {
		if (forest.pixel[i] == NO_PIXEL) {
			cluster[i] = CMS_NO_CLUSTER;
			continue;
		}
		uint32_t root = find_root(forest.parent, (uint32_t)i);
		cluster[i] = (int32_t)(roots_before(&forest, root) - roots_before(&forest, forest.run[i]));
	}
}
