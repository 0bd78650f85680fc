#include "client/gpuctl/cms/decoder.h"

#include "client/gpuctl/await.h"
#include "proto/minmax.h"

#include <string.h>

enum { TABLE_BYTES = (CMS_MAP_SLOTS + 1) * sizeof(uint64_t), ALIGNMENT = 256 };
enum { RESULT_MODULES, RESULT_DIGIS, RESULT_ERRORS }; /* of cms.digi */

static const uint8_t bytes_per_pair[EVENT_ARRAYS] = {
	[ARRAY_WORDS] = 8,  [ARRAY_FEDS] = 1, [ARRAY_XX] = 4,     [ARRAY_YY] = 4,       [ARRAY_ADC] = 4,
	[ARRAY_MODULE] = 4, [ARRAY_DIGI] = 8, [ARRAY_RAW_ID] = 8, [ARRAY_RECORDS] = 24, [ARRAY_CLUSTER] = 8,
};

/* The region has room for each column of the map as if it were u32. */
enum column { COLUMN_RAW_ID, COLUMN_ROC_IN_DET, COLUMN_MODULE, COLUMN_BAD, COLUMN_SKIP, COLUMNS };
enum { COLUMN_BYTES = CMS_MAP_SLOTS * sizeof(uint32_t) };

static gpujob_arg stage(gpujob_memory *region, enum column column, const void *data)
{
	uint64_t offset = (uint64_t)column * COLUMN_BYTES,
		 size = column < COLUMN_BAD ? COLUMN_BYTES : CMS_MAP_SLOTS;
	if (!data)
		return gpujob_none();
	memcpy((char *)gpujob_data(region) + offset, data, size);
	return gpujob_slice(region, offset, size);
}

static int prepare(struct decoder *decoder, gpujob *client, const struct cms_map *map, gpujob_error *err)
{
	const gpujob_kernel *kernel = NULL;
	int rc = gpujob_kernel_find(client, "cms.prepare", &kernel, err);
	if (rc == 0)
		rc = gpujob_constant_new(client, GPUJOB_ANY_DEVICE, TABLE_BYTES, &decoder->table, err);
	if (rc < 0)
		return rc;
	const gpujob_arg args[] = {
		stage(decoder->region, COLUMN_RAW_ID, map->raw_id),
		stage(decoder->region, COLUMN_ROC_IN_DET, map->roc_in_det),
		stage(decoder->region, COLUMN_MODULE, map->module),
		stage(decoder->region, COLUMN_BAD, map->bad),
		gpujob_integer(map->size),
		gpujob_all(decoder->table),
		stage(decoder->region, COLUMN_SKIP, map->skip),
	};
	rc = gpujob_run(decoder->queue, 0, kernel, args, sizeof args / sizeof *args, err);
	return rc < 0 ? rc : await_job(decoder->queue, err);
}

int decoder_open(struct decoder *decoder, gpujob *client, const struct cms_map *map, uint64_t most_words,
		 gpujob_error *err)
{
	uint64_t size = 0;
	for (enum event_array array = 0; array < EVENT_ARRAYS; array++) {
		decoder->offsets[array] = size;
		size += roundup(most_words / 2 * bytes_per_pair[array], ALIGNMENT);
	}
	int rc = gpujob_kernel_find(client, "cms.digi", &decoder->digi_kernel, err);
	if (rc == 0)
		rc = gpujob_kernel_find(client, "cms.cluster", &decoder->cluster_kernel, err);
	if (rc == 0)
		rc = gpujob_queue_new(client, GPUJOB_ANY_DEVICE, NULL, &decoder->queue, err);
	if (rc == 0)
		rc = gpujob_region_new(client, MAX(size, (uint64_t)COLUMNS * COLUMN_BYTES), &decoder->region,
				       err);
	return rc < 0 ? rc : prepare(decoder, client, map, err);
}

void *decoder_array(const struct decoder *decoder, enum event_array array)
{
	return (char *)gpujob_data(decoder->region) + decoder->offsets[array];
}

static gpujob_arg slice(const struct decoder *decoder, enum event_array array, uint64_t words)
{
	if (array == ARRAY_RECORDS && decoder->no_errors)
		return gpujob_none();
	return gpujob_slice(decoder->region, decoder->offsets[array], words / 2 * bytes_per_pair[array]);
}

static int submit(const struct decoder *decoder, uint64_t words, gpujob_error *err)
{
	gpujob_arg args[1 + EVENT_ARRAYS] = { gpujob_all(decoder->table) };
	size_t count = 1;
	for (enum event_array array = 0; array <= ARRAY_RECORDS; array++)
		args[count++] = slice(decoder, array, words);
	args[count++] = gpujob_integer(decoder->no_quality);
	int rc = gpujob_run(decoder->queue, 0, decoder->digi_kernel, args, count, err);
	if (rc < 0 || !decoder->clusters)
		return rc;
	const gpujob_arg more[] = { slice(decoder, ARRAY_DIGI, words), slice(decoder, ARRAY_MODULE, words),
				    slice(decoder, ARRAY_CLUSTER, words) };
	return gpujob_run(decoder->queue, 0, decoder->cluster_kernel, more, sizeof more / sizeof *more, err);
}

int decoder_run(const struct decoder *decoder, struct event_counts *counts, gpujob_error *err)
{
	gpujob_completion done = { 0 };
	int rc = submit(decoder, counts->words, err);
	if (rc == 0)
		rc = await_completion(decoder->queue, &done, err);
	if (rc < 0)
		return rc;
	counts->modules = done.results[RESULT_MODULES];
	counts->digis = done.results[RESULT_DIGIS];
	counts->errors = done.results[RESULT_ERRORS];
	if (!decoder->clusters)
		return 0;
	rc = await_completion(decoder->queue, &done, err);
	counts->clusters = done.results[0];
	return rc;
}
