/* The cost of a job beside 255 clients that each have a queue and submit nothing, and beside none. */
#include "client/gpuctl/query.h"
#include "tests/bench/crew.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"

/* Spread over processes, so that none needs more descriptors than it gets by default. */
enum { PROCESSES = 15, CLIENTS_EACH = 17, TURNS = 3, DEEP_WINDOW = 1024 };
enum { ONE_AT_A_TIME, PIPELINED, LOADS };

/* Each runs one job first, so that its queue has been in use. */
static int open_idlers(void *context, unsigned member, gpujob_error *err)
{
	const struct bench *bench = context;
	int rc = 0;
	for (unsigned i = 0; i < (bench->quick ? 1 : CLIENTS_EACH) && rc >= 0; i++) {
		struct feed feed = { .window = 1, .submit = feed_nop };
		gpujob *client = NULL;
		rc = gpujob_connect(bench->socket, "idle", &client, err);
		if (rc >= 0)
			rc = feed_open(&feed, client, GPUJOB_RING, err);
		if (rc >= 0)
			rc = feed_run(&feed, member, 1, err);
	}
	return rc;
}

static int count_clients(const struct bench *bench, gpujob_error *err)
{
	json_t *status;
	int rc = query(bench->socket, "status", &status, err);
	if (rc < 0)
		return rc;
	int count = (int)json_array_size(json_object_get(status, "clients"));
	json_decref(status);
	return count;
}

static int await_departure(const struct bench *bench, int staying, gpujob_error *err)
{
	for (double limit = now_seconds() + PATIENCE_MS / 1000.0; now_seconds() < limit;
	     sleep_until(now_seconds() + 0.01)) {
		int count = count_clients(bench, err);
		if (count <= staying)
			return count;
	}
	return fail(err, -ETIMEDOUT, "the daemon still has clients that were killed");
}

static int measure(const struct bench *bench, struct feed *feeds, double rates[LOADS][TURNS], unsigned turn,
		   gpujob_error *err)
{
	int rc = 0;
	for (unsigned load = 0; load < LOADS && rc >= 0; load++) {
		struct runner runner = { .run = feed_run, .context = &feeds[load] };
		rc = race(&runner, 1, feeds[load].window, bench->seconds / (2 * TURNS), err);
		rates[load][turn] = runner.rate;
	}
	return rc;
}

int bench_idle_clients(const struct bench *bench, gpujob_error *err)
{
	struct feed feeds[LOADS] = { [ONE_AT_A_TIME] = { .window = 1, .submit = feed_nop },
				     [PIPELINED] = { .window = DEEP_WINDOW, .submit = feed_nop } };
	double alone[LOADS][TURNS] = { 0 }, crowded[LOADS][TURNS] = { 0 };
	unsigned turns = bench->quick ? 1 : TURNS;
	int staying = count_clients(bench, err), rc = staying;
	for (unsigned load = 0; load < LOADS && rc >= 0; load++)
		rc = feed_open(&feeds[load], bench->client, GPUJOB_RING, err);
	for (unsigned turn = 0; turn < turns && rc >= 0; turn++) {
		struct crew idlers = { .open = open_idlers, .context = (void *)bench };
		rc = measure(bench, feeds, alone, turn, err);
		if (rc >= 0)
			rc = crew_start(&idlers, PROCESSES, err);
		if (rc >= 0)
			rc = measure(bench, feeds, crowded, turn, err);
		crew_stop(&idlers);
		if (rc >= 0)
			rc = await_departure(bench, staying, err);
	}
	if (rc < 0)
		return rc;
	const char *baseline = "the same with no idle client";
	report(bench, &(struct row){ .name = "idle-clients/roundtrip",
				     .unit = "us",
				     .is_time = true,
				     .value = 1e6 / percentile(crowded[ONE_AT_A_TIME], turns, 0.5),
				     .baseline = baseline,
				     .baseline_value = 1e6 / percentile(alone[ONE_AT_A_TIME], turns, 0.5) });
	report(bench, &(struct row){ .name = "idle-clients/pipelined",
				     .unit = "jobs/s",
				     .value = percentile(crowded[PIPELINED], turns, 0.5),
				     .baseline = baseline,
				     .baseline_value = percentile(alone[PIPELINED], turns, 0.5) });
	return 0;
}
