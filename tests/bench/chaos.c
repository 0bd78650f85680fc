/* Clients stream frames while workers are killed, kernels crash and hang, and other clients die and stall.
 *
 * The case starts a daemon of its own for this, whichever one the other cases use. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/gpuctl/query.h"
#include "client/support/program.h"
#include "tests/bench/crew.h"
#include "tests/bench/guard.h"
#include "tests/bench/report.h"
#include "tests/bench/scoreboard.h"
#include "tests/bench/stream.h"

enum { INNOCENTS = 4, VICTIM = INNOCENTS, NOBODY = -1, MAX_PAUSES = 1 << 16 };

static const char deadline_seconds[] = "0.5";
static const double poll_seconds = 0.001, longest_calm_seconds = 0.05;

struct chaos {
	const struct bench *bench;
	const char *socket;
	bool has_plugin;
	double launched; /* the daemon */
	unsigned seed;

	struct score *scores; /* of the innocents and the victim */
	struct stream stream; /* in each child */
	struct crew innocents;

	double pauses_ms[MAX_PAUSES], longest_hang_ms;
	size_t pause_count;
	unsigned disturbances;
};

static int open_stream(void *context, unsigned member, gpujob_error *err)
{
	struct chaos *chaos = context;
	chaos->stream = (struct stream){
		.transport = member % 2 ? GPUJOB_ZEROMQ : GPUJOB_RING,
		.accumulates = member == 0,
		.words = chaos->bench->quick ? 64 : 4 * KIB,
		.score = &chaos->scores[member],
	};
	return stream_open(&chaos->stream, chaos->socket, err);
}

static int open_victim(void *context, unsigned member, gpujob_error *err)
{
	struct chaos *chaos = context;
	(void)member;
	memset(&chaos->scores[VICTIM], 0, sizeof *chaos->scores);
	return open_stream(chaos, VICTIM, err);
}

static int run_stream(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	(void)first;
	(void)count;
	return stream_run(&((struct chaos *)context)->stream, err);
}

static void sleep_a_while(struct chaos *chaos)
{
	sleep_until(now_seconds() + longest_calm_seconds * rand_r(&chaos->seed) / RAND_MAX);
}

/* Waits until each innocent but `except` has a verdict for a job that it has yet to submit. */
static int await_progress(const struct chaos *chaos, int except, gpujob_error *err)
{
	double limit = now_seconds() + PATIENCE_MS / 1000.0;
	for (int member = 0; member < INNOCENTS; member++) {
		const struct score *score = &chaos->scores[member];
		uint64_t submitted = score->submitted;
		while (member != except && score->completed + score->failed <= submitted + 1) {
			if (score->lost || now_seconds() > limit)
				return fail(err, -ETIMEDOUT, "client %d no longer gets its jobs done",
					    member);
			sleep_until(now_seconds() + poll_seconds);
		}
	}
	return 0;
}

/* The longest that any innocent has gone without a completion since the last call. */
static double take_pause_ms(const struct chaos *chaos)
{
	double longest = 0;
	for (int member = 0; member < INNOCENTS; member++)
		longest = fmax(longest, (double)atomic_exchange(&chaos->scores[member].longest_gap_ns, 0));
	return longest / 1e6;
}

static int find_worker(const struct chaos *chaos, pid_t *worker, gpujob_error *err)
{
	json_t *status;
	int rc = query(chaos->socket, "status", &status, err);
	if (rc < 0)
		return rc;
	*worker = (pid_t)number_at(json_array_get(json_object_get(status, "devices"), BENCH_DEVICE),
				   "worker_pid");
	json_decref(status);
	return 0;
}

static int kill_worker(struct chaos *chaos, gpujob_error *err)
{
	pid_t worker = 0;
	int rc = find_worker(chaos, &worker, err);
	if (rc < 0)
		return rc;
	if (worker <= 0 || kill(worker, SIGKILL) < 0)
		return fail(err, -ESRCH, "the private daemon has no worker");
	/* Until the daemon has noticed, progress could still be the old worker's. */
	double limit = now_seconds() + PATIENCE_MS / 1000.0;
	for (pid_t now = worker; rc >= 0 && now == worker; rc = find_worker(chaos, &now, err)) {
		if (now_seconds() > limit)
			return fail(err, -ETIMEDOUT, "the daemon did not notice the death of its worker");
		sleep_until(now_seconds() + poll_seconds);
	}
	return rc;
}

/* From a new client each time, since one that keeps causing faults is cut off. */
static int run_culprit(const struct chaos *chaos, const char *name, int verdict, gpujob_error *err)
{
	gpujob *client = NULL;
	const gpujob_kernel *kernel = NULL;
	gpujob_queue *queue = NULL;
	gpujob_completion done = { 0 };
	int rc = gpujob_connect(chaos->socket, "culprit", &client, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(client, name, &kernel, err);
	if (rc >= 0)
		rc = gpujob_queue_new(client, BENCH_DEVICE, NULL, &queue, err);
	if (rc >= 0)
		rc = gpujob_run(queue, 0, kernel, NULL, 0, err);
	if (rc >= 0)
		rc = gpujob_reap(queue, &done, 1, PATIENCE_MS, err);
	gpujob_close(client);
	if (rc >= 0 && done.error.code != verdict)
		return fail(err, -EPROTO, "%s should fail with '%s', but got %s", name, strerror(-verdict),
			    done.error.code ? done.error.message : "no failure");
	return rc;
}

static int crash_kernel(struct chaos *chaos, gpujob_error *err)
{
	return run_culprit(chaos, "test.crash", -EFAULT, err);
}

static int hang_kernel(struct chaos *chaos, gpujob_error *err)
{
	return run_culprit(chaos, "test.hang", -ETIME, err);
}

static int kill_client(struct chaos *chaos, gpujob_error *err)
{
	struct crew victim = { .open = open_victim, .run = run_stream, .context = chaos };
	int rc = crew_start(&victim, 1, err);
	if (rc >= 0)
		rc = crew_order(&victim, 0, 0, err);
	sleep_a_while(chaos);
	crew_stop(&victim);
	return rc;
}

/* One of the innocents, which must get all its completions afterwards. The others must not wait for it. */
static int stop_client(struct chaos *chaos, gpujob_error *err)
{
	int member = rand_r(&chaos->seed) % INNOCENTS;
	pid_t pid = chaos->innocents.members[member].pid;
	kill(pid, SIGSTOP);
	waitid(P_PID, (id_t)pid, &(siginfo_t){ 0 }, WSTOPPED | WEXITED | WNOWAIT);
	sleep_a_while(chaos);
	int rc = await_progress(chaos, member, err);
	kill(pid, SIGCONT);
	return rc;
}

static const struct disturbance {
	int (*cause)(struct chaos *chaos, gpujob_error *err);
	enum { NO_PAUSE, REPLACEMENT, DEADLINE } pause;
	bool needs_plugin;
	unsigned every; /* rounds; a hang takes as long as many of the others */
} disturbances[] = {
	{ kill_worker, REPLACEMENT, false, 1 }, { kill_client, NO_PAUSE, false, 1 },
	{ crash_kernel, REPLACEMENT, true, 1 }, { stop_client, NO_PAUSE, false, 1 },
	{ hang_kernel, DEADLINE, true, 8 },
};

static int disturb(struct chaos *chaos, const struct disturbance *disturbance, gpujob_error *err)
{
	sleep_a_while(chaos);
	take_pause_ms(chaos);
	int rc = disturbance->cause(chaos, err);
	if (rc >= 0)
		rc = await_progress(chaos, NOBODY, err);
	double pause = take_pause_ms(chaos);
	if (disturbance->pause == REPLACEMENT && chaos->pause_count < MAX_PAUSES)
		chaos->pauses_ms[chaos->pause_count++] = pause;
	if (disturbance->pause == DEADLINE)
		chaos->longest_hang_ms = fmax(chaos->longest_hang_ms, pause);
	chaos->disturbances++;
	return rc;
}

/* Every kind of disturbance comes at least once. */
static int run_rounds(struct chaos *chaos, gpujob_error *err)
{
	int rc = await_progress(chaos, NOBODY, err);
	double end = now_seconds() + chaos->bench->seconds;
	for (unsigned round = 0; rc >= 0 && (round == 0 || now_seconds() < end); round++)
		for (size_t i = 0; i < LENGTH(disturbances) && rc >= 0; i++)
			if (round % disturbances[i].every == 0 &&
			    (chaos->has_plugin || !disturbances[i].needs_plugin))
				rc = disturb(chaos, &disturbances[i], err);
	return rc;
}

/* Returns whether every job of the innocents came out right. */
static bool report_scores(struct chaos *chaos, double start_ms)
{
	struct score sum = { 0 };
	for (const struct score *score = chaos->scores; score < chaos->scores + INNOCENTS; score++) {
		sum.submitted += score->submitted;
		sum.completed += score->completed;
		sum.failed += score->failed;
		sum.lost += score->lost;
		sum.duplicated += score->duplicated;
		sum.wrong += score->wrong;
		if (score->failed)
			fprintf(stderr, "gpujob-bench: chaos: a job failed: %s\n",
				score->first_failure.message);
	}
	if (chaos->pause_count)
		report(chaos->bench,
		       &(struct row){ .name = "chaos/pause",
				      .unit = "ms",
				      .is_time = true,
				      .value = percentile(chaos->pauses_ms, chaos->pause_count, 0.5),
				      .baseline = "starting the daemon",
				      .baseline_value = start_ms,
				      .extras = {
					      { "pause_max_ms",
						percentile(chaos->pauses_ms, chaos->pause_count, 1) },
					      { "hang_pause_max_ms", chaos->longest_hang_ms },
					      { "disturbances", chaos->disturbances },
					      { "submitted", (double)sum.submitted },
					      { "completed", (double)sum.completed },
					      { "failed", (double)sum.failed },
					      { "lost", (double)sum.lost },
					      { "duplicated", (double)sum.duplicated },
					      { "wrong", (double)sum.wrong },
				      } });
	return sum.completed == sum.submitted && !sum.failed && !sum.lost && !sum.duplicated && !sum.wrong;
}

static int run_beside_daemon(void *context, const char *socket)
{
	struct chaos *chaos = context;
	double start_ms = (now_seconds() - chaos->launched) * 1e3;
	gpujob_error errors[2] = { 0 }; /* of this process, and of an innocent */
	chaos->socket = socket;
	chaos->innocents = (struct crew){ .open = open_stream, .run = run_stream, .context = chaos };
	if (crew_start(&chaos->innocents, INNOCENTS, errors) >= 0 &&
	    crew_order(&chaos->innocents, 0, 0, errors) >= 0) {
		run_rounds(chaos, errors);
		for (int member = 0; member < INNOCENTS; member++)
			chaos->scores[member].stop = true;
		crew_wait(&chaos->innocents, errors + 1);
	}
	crew_stop(&chaos->innocents);

	bool passed = report_scores(chaos, start_ms);
	for (size_t i = 0; i < LENGTH(errors); i++) {
		if (errors[i].code)
			fprintf(stderr, "gpujob-bench: chaos: %s\n", errors[i].message);
		passed &= !errors[i].code;
	}
	_exit(passed ? EXIT_SUCCESS
		     : EXIT_FAILURE); /* a fork of a process with threads may run no exit handlers */
}

/* The tests' plugin, which a build tree has and an installation has not. */
static bool find_plugins(char folder[PATH_MAX])
{
	program_find("../tests/plugins", folder);
	return folder[0] == '/';
}

int bench_chaos(const struct bench *bench, gpujob_error *err)
{
	static struct chaos chaos;
	char plugins[PATH_MAX];
	size_t scores_size = (INNOCENTS + 1) * sizeof *chaos.scores;
	chaos.bench = bench;
	chaos.longest_hang_ms = NAN;
	chaos.has_plugin = find_plugins(plugins);
	chaos.scores = scoreboard_new(scores_size, err);
	if (!chaos.scores)
		return err->code;
	if (!chaos.has_plugin)
		fputs("gpujob-bench: chaos: the tests' plugin is not here, so no kernel will crash or hang\n",
		      stderr);

	const char *const args[] = { "--backend",
				     bench->backend,
				     "--threads",
				     "1",
				     "--pool",
				     "none",
				     "--deadline",
				     deadline_seconds,
				     chaos.has_plugin ? "--plugins" : NULL,
				     plugins,
				     NULL };
	chaos.launched = now_seconds();
	int status = guard_run(args, run_beside_daemon, &chaos, err);
	munmap(chaos.scores, scores_size);
	return status > 0 ? fail(err, -EIO, "not every job of the innocent clients came out right") : status;
}
