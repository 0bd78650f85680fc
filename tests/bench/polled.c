/* A client that streams 1 MiB frames while somebody asks for the status at 10 Hz, and while nobody does. */
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/support/program.h"
#include "proto/minmax.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"

#define PERIOD 0.1
enum { WINDOW = 8, BATCH = 64, MAX_TURNS = 1024 };
enum poller { NOBODY, QUERY, PROGRAM, POLLERS };

struct poll {
	const char *socket;
	enum poller by;
	gpujob_error error;
};

static int submit_frame(void *region, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	uint64_t at = number % WINDOW * 2 * MIB;
	return gpujob_copy(queue, number, gpujob_slice(region, at + MIB, MIB), gpujob_slice(region, at, MIB),
			   err);
}

static void run_gpuctl(struct poll *poll)
{
	char program[PATH_MAX];
	program_find("gpuctl", program);
	char *argv[] = { program, "status", "--socket", (char *)poll->socket, NULL };
	posix_spawn_file_actions_t quiet;
	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	pid_t child;
	int status;
	if (posix_spawnp(&child, program, &quiet, NULL, argv, environ) || waitpid(child, &status, 0) < 0 ||
	    status)
		fail(&poll->error, -EIO, "gpuctl status did not succeed");
	posix_spawn_file_actions_destroy(&quiet);
}

static void *poll_once(void *context)
{
	struct poll *poll = context;
	char *json = NULL;
	if (poll->by == QUERY)
		gpujob_query(poll->socket, "status", &json, &poll->error);
	else if (poll->by == PROGRAM)
		run_gpuctl(poll);
	free(json);
	return NULL;
}

/* One period, with one poll in it. */
static int take_turn(struct feed *feed, struct poll poll, double *rate, gpujob_error *err)
{
	pthread_t thread;
	double start = now_seconds();
	if (pthread_create(&thread, NULL, poll_once, &poll))
		return fail(err, -EAGAIN, "cannot start a thread");
	int rc = 0;
	uint64_t frames = 0;
	for (; rc >= 0 && now_seconds() < start + PERIOD; frames += BATCH)
		rc = feed_run(feed, frames, BATCH, err);
	*rate = (double)frames / (now_seconds() - start);
	pthread_join(thread, NULL);
	return rc >= 0 && poll.error.code ? fail(err, poll.error.code, "%s", poll.error.message) : rc;
}

int bench_polled(const struct bench *bench, gpujob_error *err)
{
	static double rates[POLLERS][MAX_TURNS];
	gpujob_memory *region = NULL;
	int rc = gpujob_region_new(bench->client, (uint64_t)WINDOW * 2 * MIB, &region, err);
	struct feed feed = { .window = WINDOW, .submit = submit_frame, .context = region };
	if (rc >= 0)
		rc = feed_open(&feed, bench->client, GPUJOB_RING, err);
	unsigned turns = bench->quick ? 1 : (unsigned)MIN(1 + bench->seconds / (2 * PERIOD), MAX_TURNS);
	for (unsigned turn = 0; turn < turns; turn++)
		for (enum poller by = NOBODY; by < POLLERS && rc >= 0; by++)
			rc = take_turn(&feed, (struct poll){ .socket = bench->socket, .by = by },
				       &rates[by][turn], err);

	for (enum poller by = QUERY; by < POLLERS && rc >= 0; by++)
		report(bench, &(struct row){ .name = by == QUERY ? "polled/query" : "polled/gpuctl",
					     .unit = "frames/s",
					     .value = percentile(rates[by], turns, 0.5),
					     .baseline = "the same while nobody asks",
					     .baseline_value = percentile(rates[NOBODY], turns, 0.5) });
	return rc;
}
