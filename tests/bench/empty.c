/* Jobs that do nothing, which leaves the cost of getting to the worker and back. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/echo.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"

static const char round_trip_baseline[] = "bare ZeroMQ ipc echo";

static int open_both(const struct bench *bench, uint32_t window, struct feed *ring, struct echo *echo,
		     gpujob_error *err)
{
	*ring = (struct feed){ .window = window, .submit = feed_nop };
	echo->window = window;
	int rc = echo_start(echo, err);
	return rc < 0 ? rc : feed_open(ring, bench->client, GPUJOB_RING, err);
}

int bench_roundtrip(const struct bench *bench, gpujob_error *err)
{
	__attribute__((cleanup(echo_stop))) struct echo echo = { 0 };
	struct feed ring;
	struct runner runners[] = { { .run = feed_run, .context = &ring },
				    { .run = echo_run, .context = &echo } };
	int rc = open_both(bench, 1, &ring, &echo, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), 16, bench->seconds, err);
	if (rc < 0)
		return rc;
	report(bench, &(struct row){ .name = "roundtrip",
				     .unit = "us",
				     .is_time = true,
				     .value = 1e6 / runners[0].rate,
				     .baseline = round_trip_baseline,
				     .baseline_value = 1e6 / runners[1].rate });
	return 0;
}

/* A kernel job as JSON is six times as long as an empty one. On a few bytes it costs little else. */
enum { SMALL_BYTES = 64, SMALL_SLOTS = 2048 };

struct small_jobs {
	const gpujob_kernel *kernel;
	gpujob_memory *in, *out;
};

static int submit_small(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct small_jobs *small = context;
	uint64_t offset = number % SMALL_SLOTS * SMALL_BYTES;
	const gpujob_arg args[] = { gpujob_slice(small->in, offset, SMALL_BYTES),
				    gpujob_slice(small->out, offset, SMALL_BYTES), gpujob_integer(3) };
	return gpujob_run(queue, number, small->kernel, args, LENGTH(args), err);
}

static int open_small(gpujob *client, struct feed *feed, gpujob_error *err)
{
	struct small_jobs *small = feed->context;
	int rc = gpujob_kernel_find(client, "memory.affine", &small->kernel, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, (uint64_t)SMALL_SLOTS * SMALL_BYTES, &small->in, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, (uint64_t)SMALL_SLOTS * SMALL_BYTES, &small->out, err);
	return rc < 0 ? rc : feed_open(feed, client, GPUJOB_ZEROMQ, err);
}

/* Both sides of a row keep the same number in flight. */
static int pipelined(const struct bench *bench, uint32_t window, const char *suffix, gpujob_error *err)
{
	static const char *const names[] = { "ring", "zeromq", "zeromq-kernel" };
	__attribute__((cleanup(echo_stop))) struct echo echo = { 0 };
	struct feed ring, json = { .window = window, .submit = feed_nop };
	struct feed kernels = { .window = window,
				.submit = submit_small,
				.context = &(struct small_jobs){ 0 } };
	struct runner runners[] = { { .run = feed_run, .context = &ring },
				    { .run = feed_run, .context = &json },
				    { .run = feed_run, .context = &kernels },
				    { .run = echo_run, .context = &echo } };
	int rc = open_both(bench, window, &ring, &echo, err);
	if (rc >= 0)
		rc = feed_open(&json, bench->client, GPUJOB_ZEROMQ, err);
	if (rc >= 0)
		rc = open_small(bench->client, &kernels, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), window, 2 * bench->seconds, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < LENGTH(names); i++) {
		char name[32], baseline[64];
		snprintf(name, sizeof name, "pipelined/%s%s", names[i], suffix);
		snprintf(baseline, sizeof baseline, "%s, %u in flight", round_trip_baseline, window);
		report(bench, &(struct row){ .name = name,
					     .unit = "jobs/s",
					     .value = runners[i].rate,
					     .baseline = baseline,
					     .baseline_value = runners[LENGTH(names)].rate });
	}
	return 0;
}

int bench_pipelined(const struct bench *bench, gpujob_error *err)
{
	int rc = pipelined(bench, 64, "", err);
	return rc < 0 ? rc : pipelined(bench, 1024, "/1024", err);
}

/* One side of the paced comparison, with its totals over all rounds. */
struct paced {
	work *run;
	void *context;
	pid_t servers[2]; /* the second may be 0 */
	double *trips_us;
	size_t trips;
	double elapsed, client_cpu, server_cpu;
};

static double server_cpu_seconds(const struct paced *side)
{
	return cpu_seconds(side->servers[0]) + (side->servers[1] ? cpu_seconds(side->servers[1]) : 0);
}

static int paced_turn(struct paced *side, size_t trips, gpujob_error *err)
{
	double start = now_seconds(), client_cpu = cpu_seconds(getpid()),
	       server_cpu = server_cpu_seconds(side);
	double due = start;
	for (size_t i = 0; i < trips; i++) {
		/* A late trip skips beats: catching up would time a peer that had no chance to sleep. */
		due += ceil((now_seconds() - due) * PACE_HZ) / PACE_HZ;
		sleep_until(due);
		double sent = now_seconds();
		int rc = side->run(side->context, side->trips, 1, err);
		if (rc < 0)
			return rc;
		side->trips_us[side->trips++] = (now_seconds() - sent) * 1e6;
	}
	side->elapsed += now_seconds() - start;
	side->client_cpu += cpu_seconds(getpid()) - client_cpu;
	side->server_cpu += server_cpu_seconds(side) - server_cpu;
	return 0;
}

static void report_paced(const struct bench *bench, struct paced *ours, struct paced *bare)
{
	report(bench,
	       &(struct row){
		       .name = "paced",
		       .unit = "us",
		       .is_time = true,
		       .value = percentile(ours->trips_us, ours->trips, 0.5),
		       .baseline = round_trip_baseline,
		       .baseline_value = percentile(bare->trips_us, bare->trips, 0.5),
		       .extras = {
			       { "p99_us", percentile(ours->trips_us, ours->trips, 0.99) },
			       { "baseline_p99_us", percentile(bare->trips_us, bare->trips, 0.99) },
			       { "client_cpu_percent", 100 * ours->client_cpu / ours->elapsed },
			       { "baseline_client_cpu_percent", 100 * bare->client_cpu / bare->elapsed },
			       { "server_cpu_percent", 100 * ours->server_cpu / ours->elapsed },
			       { "baseline_server_cpu_percent", 100 * bare->server_cpu / bare->elapsed },
		       } });
}

int bench_paced(const struct bench *bench, gpujob_error *err)
{
	__attribute__((cleanup(echo_stop))) struct echo echo = { 0 };
	struct feed ring;
	int rc = open_both(bench, 1, &ring, &echo, err);
	if (rc >= 0)
		rc = echo_run(&echo, 0, 1, err); /* the first message waits for the connection */
	if (rc < 0)
		return rc;

	size_t per_turn = (size_t)ceil(bench->seconds * PACE_HZ / (2 * ROUNDS)), per_side = per_turn * ROUNDS;
	double *trips_us = calloc(2 * per_side, sizeof *trips_us);
	if (!trips_us)
		return fail(err, -ENOMEM, "no memory for %zu samples", 2 * per_side);
	struct paced sides[] = {
		{ feed_run, &ring, { bench->supervisor, bench->worker }, .trips_us = trips_us },
		{ echo_run, &echo, { echo.peer.members[0].pid }, .trips_us = trips_us + per_side },
	};
	for (unsigned turn = 0; turn < 2 * ROUNDS && rc >= 0; turn++)
		rc = paced_turn(&sides[turn % 2], per_turn, err);
	if (rc >= 0)
		report_paced(bench, &sides[0], &sides[1]);
	free(trips_us);
	return rc;
}
