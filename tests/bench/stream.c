#include "tests/bench/stream.h"

#include "proto/clock.h"
#include "tests/bench/bench.h"

/* The region has WINDOW frames, and then room for as many results. */
enum { WINDOW = 16, SCALE = 3, ADD = 7 };

/* Linear, so that a sum of frames is known from how many there were and the sum of their numbers. */
static uint32_t word_of_sum(uint64_t frames, uint64_t sum_of_numbers, uint64_t index)
{
	return (uint32_t)(sum_of_numbers * 0x9e3779b1 + frames * (2 * index + 1));
}

static gpujob_arg slot_slice(const struct stream *stream, uint64_t slot)
{
	uint64_t size = stream->words * sizeof(uint32_t);
	return gpujob_slice(stream->region, slot * size, size);
}

static uint32_t *slot_words(const struct stream *stream, uint64_t slot)
{
	return (uint32_t *)gpujob_data(stream->region) + slot * stream->words;
}

int stream_open(struct stream *stream, const char *socket, gpujob_error *err)
{
	const gpujob_queue_options queue = { .depth = WINDOW, .transport = stream->transport };
	const gpujob_memory_options total = { GPUJOB_DURABLE, "u32", .rank = 1, .shape = { stream->words } };
	gpujob *client = NULL;
	int rc = gpujob_connect(socket, "stream", &client, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(client, stream->accumulates ? "memory.accumulate" : "memory.affine",
					&stream->kernel, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, stream->words * sizeof(uint32_t) * 2 * WINDOW, &stream->region,
				       err);
	if (rc >= 0 && stream->accumulates)
		rc = gpujob_memory_new(client, BENCH_DEVICE, &total, &stream->total, err);
	return rc < 0 ? rc : gpujob_queue_new(client, BENCH_DEVICE, &queue, &stream->queue, err);
}

static int submit(const struct stream *stream, uint64_t number, gpujob_error *err)
{
	uint64_t slot = number % WINDOW;
	uint32_t *frame = slot_words(stream, slot);
	for (uint64_t i = 0; i < stream->words; i++)
		frame[i] = word_of_sum(1, number, i);
	const gpujob_arg args[] = {
		slot_slice(stream, slot),
		stream->accumulates ? gpujob_all(stream->total) : slot_slice(stream, WINDOW + slot),
		gpujob_integer(SCALE),
		gpujob_integer(ADD),
	};
	return gpujob_run(stream->queue, number, stream->kernel, args, stream->accumulates ? 2 : LENGTH(args),
			  err);
}

static bool result_is_right(const struct stream *stream, uint64_t number)
{
	const uint32_t *result = slot_words(stream, WINDOW + number % WINDOW);
	uint32_t difference = 0;
	for (uint64_t i = 0; i < stream->words; i++)
		difference |= result[i] ^ (word_of_sum(1, number, i) * SCALE + ADD);
	return difference == 0;
}

static void judge(struct stream *stream, const gpujob_completion *done)
{
	struct score *score = stream->score;
	if (done->tag < stream->due || done->tag >= score->submitted) {
		score->duplicated++;
		return;
	}
	score->lost += done->tag - stream->due;
	stream->due = done->tag + 1;
	if (done->error.code) {
		if (score->failed++ == 0)
			score->first_failure = done->error;
		return;
	}
	score->wrong += !stream->accumulates && !result_is_right(stream, done->tag);
	score->completed++;
}

/* The total must be that of a run in which every frame was added once. */
static int judge_total(const struct stream *stream, gpujob_error *err)
{
	int rc = gpujob_copy(stream->queue, 0, slot_slice(stream, WINDOW), gpujob_all(stream->total), err);
	if (rc >= 0)
		rc = gpujob_queue_wait(stream->queue, PATIENCE_MS, err);
	if (rc < 0)
		return rc;
	uint64_t frames = stream->score->submitted, sum_of_numbers = frames * (frames - 1) / 2;
	const uint32_t *total = slot_words(stream, WINDOW);
	bool right = true;
	for (uint64_t i = 0; i < stream->words; i++)
		right &= total[i] == word_of_sum(frames, sum_of_numbers, i);
	stream->score->wrong += !right;
	return 0;
}

static void note_gap(struct score *score, uint64_t gap)
{
	uint64_t longest = score->longest_gap_ns;
	while (gap > longest && !atomic_compare_exchange_weak(&score->longest_gap_ns, &longest, gap))
		continue;
}

int stream_run(struct stream *stream, gpujob_error *err)
{
	struct score *score = stream->score;
	for (uint64_t last = clock_now();;) {
		for (; !score->stop && score->submitted - stream->due < WINDOW; score->submitted++) {
			int rc = submit(stream, score->submitted, err);
			if (rc < 0)
				return rc;
		}
		if (stream->due == score->submitted)
			return stream->accumulates ? judge_total(stream, err) : 0;

		gpujob_completion done[WINDOW];
		int count = gpujob_reap(stream->queue, done, WINDOW, PATIENCE_MS, err);
		if (count <= 0) {
			score->lost += score->submitted - stream->due;
			return count;
		}
		uint64_t now = clock_now();
		note_gap(score, now - last);
		last = now;
		for (int i = 0; i < count; i++)
			judge(stream, &done[i]);
	}
}
