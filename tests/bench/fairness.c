/* A client that submits at 2 kHz, alone and beside one that keeps the device full of large jobs. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/jungfrau/jungfrau.h"
#include "tests/bench/calibration.h"
#include "tests/bench/crew.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"
#include "tests/bench/scoreboard.h"

enum { FLOOD_WINDOW = 8, READOUT_DEPTH = 1024, SLOTS = 32 };

struct flood {
	const struct bench *bench;
	uint64_t size; /* that a job reads, and writes */
	struct flood_board {
		atomic_bool wanted;
		_Atomic uint64_t jobs;
	} * board;
	struct crew process;

	const gpujob_kernel *kernel;
	gpujob_memory *region;
	gpujob_queue *queue;
};

/* The region has SLOTS frames, and then their results. */
struct readout {
	const struct bench *bench;
	gpujob_queue *queue;
	const gpujob_kernel *kernel; /* NULL for empty jobs */
	gpujob_memory *table, *region;
	uint64_t frame_size;
	int16_t *truth;
};

/* Alone or flooded, over all rounds. */
struct side {
	double *latencies_us;
	size_t submitted, completed;
	double elapsed;
};

static int flood_open(void *context, unsigned member, gpujob_error *err)
{
	struct flood *flood = context;
	gpujob *client = NULL;
	(void)member;
	int rc = gpujob_connect(flood->bench->socket, "flood", &client, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(client, "memory.affine", &flood->kernel, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, 2 * flood->size, &flood->region, err);
	const gpujob_queue_options options = { .depth = FLOOD_WINDOW, .when_full = GPUJOB_FULL_REAPS };
	return rc < 0 ? rc : gpujob_queue_new(client, BENCH_DEVICE, &options, &flood->queue, err);
}

static int flood_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct flood *flood = context;
	const gpujob_arg args[] = { gpujob_slice(flood->region, 0, flood->size),
				    gpujob_slice(flood->region, flood->size, flood->size),
				    gpujob_integer(3) };
	(void)first;
	(void)count;
	int rc = 0;
	for (; rc >= 0 && flood->board->wanted; flood->board->jobs++)
		rc = gpujob_run(flood->queue, 0, flood->kernel, args, LENGTH(args), err);
	return rc < 0 ? rc : gpujob_queue_wait(flood->queue, PATIENCE_MS, err);
}

/* Returns once the flood's queue is full. */
static int flood_begin(const struct flood *flood, gpujob_error *err)
{
	uint64_t full = flood->board->jobs + FLOOD_WINDOW;
	double limit = now_seconds() + PATIENCE_MS / 1000.0;
	flood->board->wanted = true;
	int rc = crew_order(&flood->process, 0, 0, err);
	while (rc >= 0 && flood->board->jobs < full) {
		if (now_seconds() > limit)
			return fail(err, -ETIMEDOUT, "the flood did not start");
		sleep_until(now_seconds() + 1.0 / PACE_HZ);
	}
	return rc;
}

static int flood_end(const struct flood *flood, gpujob_error *err)
{
	flood->board->wanted = false;
	return crew_wait(&flood->process, err);
}

static int submit(const struct readout *readout, uint64_t number, gpujob_error *err)
{
	if (!readout->kernel)
		return gpujob_nop(readout->queue, number, err);
	uint64_t size = readout->frame_size, slot = number % SLOTS;
	const gpujob_arg args[] = {
		[CONVERT_TABLE] = gpujob_all(readout->table),
		[CONVERT_RAW] = gpujob_slice(readout->region, slot * size, size),
		[CONVERT_OUT] = gpujob_slice(readout->region, (SLOTS + slot) * size, size),
	};
	return gpujob_run(readout->queue, number, readout->kernel, args, LENGTH(args), err);
}

static bool result_is_right(const struct readout *readout, uint64_t slot)
{
	const char *results = (char *)gpujob_data(readout->region) + SLOTS * readout->frame_size;
	return memcmp(results + slot * readout->frame_size, readout->truth, readout->frame_size) == 0;
}

/* Takes the completions that have come, and waits for more until at most `in_flight` jobs are left. */
static int collect(const struct readout *readout, struct side *side, size_t in_flight, gpujob_error *err)
{
	for (;;) {
		gpujob_completion done;
		bool must = side->submitted - side->completed > in_flight;
		int rc = gpujob_reap(readout->queue, &done, 1, must ? PATIENCE_MS : 0, err);
		if (rc <= 0)
			return rc == 0 && must
				       ? fail(err, -ETIMEDOUT, "job %zu did not complete", side->completed)
				       : rc;
		rc = feed_check(&done, side->completed, err);
		if (rc < 0)
			return rc;
		side->latencies_us[side->completed++] = (double)(done.finished_ns - done.submitted_ns) / 1e3;
	}
}

/* Like a detector, it keeps its pace whether or not the earlier jobs are done. */
static int take_turn(const struct readout *readout, struct side *side, size_t jobs, gpujob_error *err)
{
	double start = now_seconds();
	int rc = 0;
	for (size_t i = 1; i <= jobs && rc >= 0; i++) {
		sleep_until(start + (double)i / PACE_HZ);
		rc = collect(readout, side, READOUT_DEPTH - 1, err);
		if (rc >= 0)
			rc = submit(readout, side->submitted++, err);
	}
	if (rc >= 0)
		rc = collect(readout, side, 0, err);
	side->elapsed += now_seconds() - start;
	return rc;
}

static void report_sides(const struct bench *bench, const char *name, struct side *alone,
			 struct side *flooded, double flood_bytes)
{
	report(bench,
	       &(struct row){
		       .name = name,
		       .unit = "us",
		       .is_time = true,
		       .value = percentile(flooded->latencies_us, flooded->completed, 0.99),
		       .baseline = "the same p99 with no flood",
		       .baseline_value = percentile(alone->latencies_us, alone->completed, 0.99),
		       .extras = {
			       { "p50_us", percentile(flooded->latencies_us, flooded->completed, 0.5) },
			       { "baseline_p50_us", percentile(alone->latencies_us, alone->completed, 0.5) },
			       { "submitted", (double)flooded->submitted },
			       { "completed", (double)flooded->completed },
			       { "jobs_per_second", (double)flooded->completed / flooded->elapsed },
			       { "flood_gb_per_second", flood_bytes / flooded->elapsed / 1e9 },
		       } });
}

static int compare(const char *name, const struct readout *readout, const struct flood *flood,
		   gpujob_error *err)
{
	size_t per_turn = (size_t)ceil(readout->bench->seconds * PACE_HZ / (2 * ROUNDS)),
	       per_side = per_turn * ROUNDS;
	double *latencies_us = calloc(2 * per_side, sizeof *latencies_us);
	if (!latencies_us)
		return fail(err, -ENOMEM, "no memory for %zu samples", 2 * per_side);
	struct side alone = { .latencies_us = latencies_us },
		    flooded = { .latencies_us = latencies_us + per_side };
	uint64_t flood_jobs = 0;
	int rc = 0;
	for (unsigned round = 0; round < ROUNDS && rc >= 0; round++) {
		rc = take_turn(readout, &alone, per_turn, err);
		if (rc >= 0)
			rc = flood_begin(flood, err);
		uint64_t before = flood->board->jobs;
		if (rc >= 0)
			rc = take_turn(readout, &flooded, per_turn, err);
		flood_jobs += flood->board->jobs - before;
		if (rc >= 0)
			rc = flood_end(flood, err);
	}
	for (uint64_t slot = 0; rc >= 0 && readout->kernel && slot < SLOTS && slot < per_side; slot++)
		if (!result_is_right(readout, slot))
			rc = fail(err, -EBADMSG, "a frame was converted wrongly");
	if (rc >= 0)
		report_sides(readout->bench, name, &alone, &flooded, (double)(flood_jobs * flood->size));
	free(latencies_us);
	return rc;
}

static int prepare_frames(struct readout *readout, gpujob_error *err)
{
	gpujob *client = readout->bench->client;
	struct simulator_options options = SIMULATOR_DEFAULTS;
	options.rows = readout->bench->quick ? 1 : options.rows;
	__attribute__((cleanup(simulator_free))) struct simulator simulator = { 0 };
	int rc = simulator_init(&simulator, options, err);
	if (rc < 0)
		return rc;
	struct calibration calibration = calibration_of(&simulator);
	readout->frame_size = simulator.pixels * sizeof(uint16_t);
	readout->truth = malloc(readout->frame_size);
	if (!readout->truth)
		return fail(err, -ENOMEM, "no memory for a frame");
	rc = calibration_prepare(&calibration, client, &readout->table, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, readout->frame_size * 2 * SLOTS, &readout->region, err);
	for (uint64_t slot = 0; slot < SLOTS && rc >= 0; slot++)
		simulator_frame(&simulator, 0,
				(uint16_t *)gpujob_data(readout->region) + slot * simulator.pixels,
				readout->truth);
	return rc < 0 ? rc : gpujob_kernel_find(client, "jungfrau.convert_i16", &readout->kernel, err);
}

int bench_fairness(const struct bench *bench, gpujob_error *err)
{
	struct readout readout = { .bench = bench };
	struct flood flood = { .bench = bench, .size = bench->quick ? 4 * KIB : 64 * MIB };
	flood.process = (struct crew){ .open = flood_open, .run = flood_run, .context = &flood };
	flood.board = scoreboard_new(sizeof *flood.board, err);
	if (!flood.board)
		return err->code;
	int rc = crew_start(&flood.process, 1, err);
	if (rc >= 0)
		rc = gpujob_queue_new(bench->client, BENCH_DEVICE,
				      &(gpujob_queue_options){ .depth = READOUT_DEPTH }, &readout.queue, err);
	if (rc >= 0)
		rc = compare("fairness/empty", &readout, &flood, err);
	if (rc >= 0)
		rc = prepare_frames(&readout, err);
	if (rc >= 0)
		rc = compare("fairness/jungfrau", &readout, &flood, err);
	crew_stop(&flood.process);
	munmap(flood.board, sizeof *flood.board);
	free(readout.truth);
	return rc;
}
