/* What a daemon of the default settings costs while 64 clients are connected and submit nothing. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/gpuctl/query.h"
#include "client/support/private_daemon.h"
#include "tests/bench/crew.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"

enum { CLIENTS = 64, DEFAULT_DEPTH = 256, TARGET_MB = 30 };

/* Each goes round its ring once, so that the daemon has touched all of it. */
static int open_idler(void *socket, unsigned member, gpujob_error *err)
{
	struct feed feed = { .window = DEFAULT_DEPTH, .submit = feed_nop };
	gpujob *client = NULL;
	int rc = gpujob_connect(socket, "idle", &client, err);
	if (rc >= 0)
		rc = feed_open(&feed, client, GPUJOB_RING, err);
	return rc < 0 ? rc : feed_run(&feed, 0, DEFAULT_DEPTH, err);
}

/* A line of /proc/PID/status, or NAN. */
static double megabytes(pid_t process, const char *key)
{
	char line[256];
	double found = NAN;
	snprintf(line, sizeof line, "/proc/%d/status", (int)process);
	FILE *file = fopen(line, "re");
	while (file && fgets(line, sizeof line, file))
		if (strncmp(line, key, strlen(key)) == 0)
			found = strtod(line + strlen(key), NULL) * KIB / 1e6;
	if (file)
		fclose(file);
	return found;
}

/* Supervisor and worker map the same shared memory and the same files, which count once. */
static double resident(pid_t supervisor, pid_t worker)
{
	return megabytes(supervisor, "RssAnon:") + megabytes(worker, "RssAnon:") +
	       fmax(megabytes(supervisor, "RssShmem:"), megabytes(worker, "RssShmem:")) +
	       fmax(megabytes(supervisor, "RssFile:"), megabytes(worker, "RssFile:"));
}

static int watch(const struct bench *bench, struct private_daemon *daemon, gpujob_error *err)
{
	json_t *status;
	int rc = query(daemon->socket, "status", &status, err);
	if (rc < 0)
		return rc;
	pid_t worker = (pid_t)number_at(json_array_get(json_object_get(status, "devices"), BENCH_DEVICE),
					"worker_pid");
	json_decref(status);

	double alone = resident(daemon->pid, worker);
	__attribute__((cleanup(crew_stop))) struct crew idlers = { .open = open_idler,
								   .context = daemon->socket };
	rc = crew_start(&idlers, bench->quick ? 2 : CLIENTS, err);
	if (rc < 0)
		return rc;
	double start = now_seconds(), used = cpu_seconds(daemon->pid) + cpu_seconds(worker);
	sleep_until(start + bench->seconds);
	used = cpu_seconds(daemon->pid) + cpu_seconds(worker) - used;
	double crowded = resident(daemon->pid, worker);
	if (isnan(crowded))
		return fail(err, -ENOENT, "/proc does not show the daemon's memory");
	report(bench,
	       &(struct row){ .name = "footprint/64-clients",
			      .unit = "MB",
			      .is_time = true,
			      .value = crowded,
			      .baseline = "the target for memory beyond the pools",
			      .baseline_value = TARGET_MB,
			      .extras = { { "cpu_percent", 100 * used / (now_seconds() - start) },
					  { "with_no_client_MB", alone },
					  { "shared_with_clients_MB", megabytes(worker, "RssShmem:") } } });
	return 0;
}

/* With no pool, all of its memory is beyond its pools. */
int bench_footprint(const struct bench *bench, gpujob_error *err)
{
	const char *const args[] = { "--backend", bench->backend, "--pool", "none", NULL };
	struct private_daemon daemon;
	int rc = private_daemon_start(&(struct private_daemon_options){ .args = args }, &daemon, err);
	if (rc < 0)
		return rc;
	rc = watch(bench, &daemon, err);
	private_daemon_stop(&daemon);
	return rc;
}
