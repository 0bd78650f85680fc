/* A thread takes whole runs, and draws each on an image of a module. A pixel holds 1 plus a word of its
 * cluster. What earlier runs drew is lower than anything in this one, so the image is never wiped. */
#include "kernels/cms/cluster.h"

struct run {
	uint32_t *image, *parent;
	uint32_t begin;
};

/* Returns the root that all the clusters around the pixel then share with `word`. */
static uint32_t merge_around(const struct run *run, uint32_t pixel, uint32_t word)
{
	uint32_t root = find_root(run->parent, word);
	for (uint32_t n = 0; n < NEIGHBOURS; n++) {
		uint32_t *mark = &run->image[neighbour(pixel, n)];
		if (*mark <= run->begin)
			continue;
		uint32_t other = find_root(run->parent, *mark - 1);
		uint32_t later = other > root ? other : root;
		root = other < root ? other : root;
		run->parent[later] = root;
		*mark = root + 1;
	}
	return root;
}

/* Counted from the run's beginning, an old mark is negative, and very high if taken as unsigned. */
struct extremes {
	uint32_t lowest;
	int32_t highest;
};

KERNEL_INLINE struct extremes marks_around(const struct run *run, uint32_t pixel, struct extremes all)
{
#if SIMD_BYTES > 16
	/* The marks are loaded one by one, since a wider load would wait for the store of the digi before. */
	__m128i low = _mm_set1_epi32((int)all.lowest), high = _mm_set1_epi32(all.highest);
	for (uint32_t n = 0; n < NEIGHBOURS; n += 3) {
		const int *row = (const int *)run->image + neighbour(pixel, n);
		__m128i marks =
			_mm_insert_epi32(_mm_insert_epi32(_mm_cvtsi32_si128(row[0]), row[1], 1), row[2], 2);
		marks = _mm_sub_epi32(marks, _mm_set1_epi32((int)run->begin + 1));
		low = _mm_min_epu32(low, marks);
		high = _mm_max_epi32(high, marks);
	}
	low = _mm_min_epu32(_mm_min_epu32(low, _mm_srli_si128(low, 4)), _mm_srli_si128(low, 8));
	high = _mm_max_epi32(_mm_max_epi32(high, _mm_srli_si128(high, 4)), _mm_srli_si128(high, 8));
	return (struct extremes){ (uint32_t)_mm_cvtsi128_si32(low), _mm_cvtsi128_si32(high) };
#else
#pragma GCC unroll 9
	for (uint32_t n = 0; n < NEIGHBOURS; n++) {
		uint32_t mark = run->image[neighbour(pixel, n)] - 1 - run->begin;
		all.lowest = mark < all.lowest ? mark : all.lowest;
		all.highest = (int32_t)mark > all.highest ? (int32_t)mark : all.highest;
	}
	return all;
#endif
}

/* Nearly every digi touches one cluster or none, and takes no branch to tell which. */
KERNEL_INLINE void draw(const struct run *run, uint32_t pixel, uint32_t word)
{
	struct extremes marks = marks_around(run, pixel, (struct extremes){ word - run->begin, -1 });
	uint32_t joined = run->begin + marks.lowest;
	if (marks.highest > (int32_t)marks.lowest)
		joined = merge_around(run, pixel, joined);
	run->parent[word] = joined;
	run->image[pixel] = joined + 1;
}

/* Numbers the clusters of the run that ends before `end`, and returns how many there are. */
KERNEL_INLINE uint32_t number(const struct kernel_call *call, const struct run *run, uint32_t end)
{
	int32_t *cluster = call->args[CLUSTER_OUT].data;
	uint32_t count = 0;
	for (uint32_t i = run->begin; i < end; i++) {
		uint32_t parent = run->parent[i];
		bool is_digi = cluster[i] != CMS_NO_CLUSTER;
		cluster[i] = is_digi ? (int32_t)count : CMS_NO_CLUSTER;
		cluster[i] = cluster[parent];
		count += is_digi & (parent == i);
	}
	return count;
}

static uint32_t next_run(const struct kernel_call *call, uint64_t i)
{
	while (i > 0 && i < call->dims[CLUSTER_WORDS] && !begins_run(call, i))
		i++;
	return (uint32_t)i;
}

/* If the client changes its words meanwhile, two threads may take the same ones. No parent is ever above its
 * word, so that spoils only the result. */
void KERNEL_CPU(cms_cluster)(const struct kernel_call *shared, struct kernel_share share)
{
	const struct kernel_call own = *shared, *call = &own; /* no store can alias this copy */
	struct kernel_range part = kernel_part(share, call->dims[CLUSTER_WORDS], 1);
	uint32_t image[IMAGE_PIXELS] = { 0 };
	struct run run = { image, call->workspace, next_run(call, part.begin) };
	uint32_t end = next_run(call, part.end), module = CMS_NO_MODULE;
	int32_t *cluster = call->args[CLUSTER_OUT].data;
	uint64_t clusters = 0;

	for (uint32_t i = run.begin; i < end; i++) {
		uint32_t pixel = pixel_at(call, i);
		if (pixel == NO_PIXEL) {
			run.parent[i] = i;
			cluster[i] = CMS_NO_CLUSTER;
			continue;
		}
		if (module_at(call, i) != module) {
			clusters += number(call, &run, i);
			run.begin = i;
			module = module_at(call, i);
		}
		cluster[i] = 0;
		draw(&run, pixel, i);
	}
	kernel_result_add(call, CLUSTER_CLUSTERS, clusters + number(call, &run, end));
}
