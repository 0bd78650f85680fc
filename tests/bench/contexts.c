/* JUNGFRAU end to end from 16 processes: as clients of the daemon, and with a CUDA context each. */
#include <math.h>

#include "kernels/jungfrau/jungfrau.h"
#include "kernels/table.h"
#include "tests/bench/bare_gpu.h"
#include "tests/bench/crew.h"
#include "tests/bench/readout.h"
#include "tests/bench/report.h"

enum { PROCESSES = 16, SLOTS = 16, MAX_TRIPS = 1 << 18 };
enum side { THROUGH_DAEMON, OWN_CONTEXT, SIDES };

/* Shared by the parent and the crew. */
struct board {
	enum side side;
	double pace_hz; /* 0 for as fast as they can */
	_Atomic size_t trips[SIDES];
	double trips_us[SIDES][MAX_TRIPS];
};

/* The same process does both sides, in the same memory. */
struct process {
	struct readout readout; /* first, for readout_run() */
	const struct bench *bench;
	struct board *board;
	const struct kernel *kernel;
	char *table, *staging; /* on the GPU: for each stream, a raw frame and a converted one */
};

/* As many frames are in flight as through the daemon, each on a stream of its own. */
static int by_driver(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct process *process = context;
	const struct readout *readout = &process->readout;
	const struct bare_gpu *gpu = process->bench->gpu;
	uint64_t size = readout->frame_size;
	int rc = 0;
	for (uint64_t i = 0; i < count + BARE_STREAMS && rc >= 0; i++) {
		unsigned stream = i % BARE_STREAMS;
		if (i >= BARE_STREAMS)
			rc = gpu->wait(stream, err);
		if (i >= count)
			continue;
		uint64_t offset = readout_offset(readout, first + i);
		char *raw = process->staging + 2 * size * stream, *out = raw + size;
		struct kernel_call call = readout_call(readout, process->table, raw, out, 1);
		gpu->upload(stream, raw, (char *)gpujob_data(readout->raw) + offset, size);
		gpu->launch(stream, process->kernel, &call);
		gpu->download(stream, (char *)gpujob_data(readout->out) + offset, out, size);
	}
	return rc;
}

static int open_context(struct process *process, gpujob_error *err)
{
	const struct readout *readout = &process->readout;
	const struct bare_gpu *gpu = process->bench->gpu;
	gpujob_memory *table = NULL;
	int rc = gpu->open(process->bench->native_handle, err);
	if (rc >= 0)
		rc = gpu->pin(readout->raw, err);
	if (rc >= 0)
		rc = gpu->pin(readout->out, err);
	if (rc >= 0)
		rc = gpu->allocate(readout->frame_size * 2 * BARE_STREAMS, &process->staging, err);
	if (rc >= 0)
		rc = readout_fetch_table(readout, &table, err);
	if (rc >= 0)
		rc = gpu->allocate(gpujob_size(table), &process->table, err);
	if (rc < 0)
		return rc;
	gpu->upload(0, process->table, gpujob_data(table), gpujob_size(table));
	rc = gpu->wait(0, err);
	gpujob_memory_free(table);
	return rc;
}

static int process_open(void *context, unsigned member, gpujob_error *err)
{
	struct process *process = context;
	int rc = readout_open(&process->readout, process->bench->socket, member, err);
	if (rc >= 0)
		rc = open_context(process, err);
	if (rc >= 0)
		rc = readout_check(&process->readout, readout_run, process, "the daemon", err);
	return rc < 0 ? rc : readout_check(&process->readout, by_driver, process, "the baseline", err);
}

/* Paced frames come to all processes at the same instant, as they do from one detector. */
static int process_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct board *board = ((struct process *)context)->board;
	work *run = board->side == THROUGH_DAEMON ? readout_run : by_driver;
	if (board->pace_hz == 0)
		return run(context, first, count, err);
	int rc = 0;
	for (uint64_t number = first; number < first + count && rc >= 0; number++) {
		sleep_until(ceil(now_seconds() * board->pace_hz) / board->pace_hz);
		double sent = now_seconds();
		rc = run(context, number, 1, err);
		board->trips_us[board->side][board->trips[board->side]++] = (now_seconds() - sent) * 1e6;
	}
	return rc;
}

struct turn {
	struct crew *crew;
	struct board *board;
	enum side side;
};

static int take_turn(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct turn *turn = context;
	turn->board->side = turn->side;
	return crew_run(turn->crew, first, count, err);
}

static double trip_us(struct board *board, enum side side, double fraction)
{
	return percentile(board->trips_us[side], board->trips[side], fraction);
}

static int compare(const struct bench *bench, struct crew *crew, struct board *board, gpujob_error *err)
{
	const char *baseline = "a CUDA context in each process, pinned and asynchronous";
	struct turn turns[SIDES] = { { crew, board, THROUGH_DAEMON }, { crew, board, OWN_CONTEXT } };
	struct runner runners[SIDES] = { { .run = take_turn, .context = &turns[THROUGH_DAEMON] },
					 { .run = take_turn, .context = &turns[OWN_CONTEXT] } };
	int rc = race(runners, SIDES, BARE_STREAMS, bench->seconds, err);
	if (rc < 0)
		return rc;
	report(bench, &(struct row){ .name = "contexts/16",
				     .unit = "frames/s",
				     .value = runners[THROUGH_DAEMON].rate * crew->size,
				     .baseline = baseline,
				     .baseline_value = runners[OWN_CONTEXT].rate * crew->size });

	/* At a rate that both can keep up, or the delay would only repeat the row above. */
	board->pace_hz = fmin(fmin(runners[THROUGH_DAEMON].rate, runners[OWN_CONTEXT].rate) / 2, PACE_HZ);
	uint64_t most = MAX_TRIPS / (PROCESSES * ROUNDS),
		 count = (uint64_t)fmin(ceil(bench->seconds * board->pace_hz / (SIDES * ROUNDS)),
					(double)most);
	for (unsigned turn = 0; turn < SIDES * ROUNDS && rc >= 0; turn++)
		rc = take_turn(&turns[turn % SIDES], turn * count, count, err);
	if (rc < 0)
		return rc;
	report(bench,
	       &(struct row){ .name = "contexts/16/p99",
			      .unit = "us",
			      .is_time = true,
			      .value = trip_us(board, THROUGH_DAEMON, 0.99),
			      .baseline = baseline,
			      .baseline_value = trip_us(board, OWN_CONTEXT, 0.99),
			      .extras = { { "pace_hz", board->pace_hz },
					  { "median_us", trip_us(board, THROUGH_DAEMON, 0.5) },
					  { "baseline_median_us", trip_us(board, OWN_CONTEXT, 0.5) } } });
	return 0;
}

int bench_contexts(const struct bench *bench, gpujob_error *err)
{
	struct process process = {
		.readout = { bench->quick ? 1 : MODULE_ROWS, SLOTS, 1, .feed.window = BARE_STREAMS },
		.bench = bench,
		.kernel = kernel_named(READOUT_KERNEL),
	};
	struct crew crew = { .open = process_open, .run = process_run, .context = &process };
	int rc = crew_share(&crew, sizeof *process.board, err);
	process.board = crew.shared;
	if (rc >= 0)
		rc = crew_start(&crew, bench->quick ? 2 : PROCESSES, err);
	if (rc >= 0)
		rc = compare(bench, &crew, process.board, err);
	crew_stop(&crew);
	return rc;
}
