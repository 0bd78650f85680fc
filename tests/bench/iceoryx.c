/* gpujob-bench-iceoryx: an empty job's round trip beside a message's through iceoryx, whose two sides poll.
 * It is a program of its own so that nothing that is installed needs iceoryx. */
#include <fcntl.h>
#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/crew.h"
#include "tests/bench/feed.h"
#include "tests/bench/guard.h"
#include "tests/bench/report.h"

enum { EXIT_USAGE = 2, POLLS_PER_LOOK_AT_CLOCK = 1 << 16 };

static const char roudi_settings[] =
	"[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\nsize = 128\ncount = 64\n";

/* One side's way out and way in. */
struct end {
	iox_pub_storage_t publisher_storage;
	iox_sub_storage_t subscriber_storage;
	iox_pub_t publisher;
	iox_sub_t subscriber;
};

static void end_open(struct end *end, const char *name, const char *other)
{
	iox_set_loglevel(Iceoryx_LogLevel_Error);
	iox_runtime_init(name);
	end->publisher = iox_pub_init(&end->publisher_storage, "gpujob", "bench", name, NULL);
	end->subscriber = iox_sub_init(&end->subscriber_storage, "gpujob", "bench", other, NULL);
}

static void end_close(const struct end *end)
{
	iox_sub_deinit(end->subscriber);
	iox_pub_deinit(end->publisher);
}

static int end_send(const struct end *end, uint64_t number, gpujob_error *err)
{
	void *chunk;
	if (iox_pub_loan_chunk(end->publisher, &chunk, sizeof number) != AllocationResult_SUCCESS)
		return fail(err, -ENOMEM, "iceoryx has no chunk to lend");
	memcpy(chunk, &number, sizeof number);
	iox_pub_publish_chunk(end->publisher, chunk);
	return 0;
}

static int end_receive(const struct end *end, uint64_t due, gpujob_error *err)
{
	const void *chunk;
	double limit = 0;
	for (unsigned polls = 1; iox_sub_take_chunk(end->subscriber, &chunk) != ChunkReceiveResult_SUCCESS;
	     polls++) {
		if (polls % POLLS_PER_LOOK_AT_CLOCK)
			continue;
		if (limit == 0)
			limit = now_seconds() + PATIENCE_MS / 1000.0;
		else if (now_seconds() > limit)
			return fail(err, -ETIMEDOUT, "message %" PRIu64 " did not come through iceoryx", due);
	}
	bool right = memcmp(chunk, &due, sizeof due) == 0;
	iox_sub_release_chunk(end->subscriber, chunk);
	return right ? 0 : fail(err, -EPROTO, "iceoryx lost message %" PRIu64, due);
}

static int await_subscriber(const struct end *end, gpujob_error *err)
{
	for (double limit = now_seconds() + PATIENCE_MS / 1000.0; now_seconds() < limit;
	     sleep_until(now_seconds() + 0.01))
		if (iox_pub_has_subscribers(end->publisher))
			return 0;
	return fail(err, -ETIMEDOUT, "RouDi did not connect the two sides");
}

static int echo_open(void *context, unsigned member, gpujob_error *err)
{
	end_open(context, "echo", "caller");
	return 0;
}

/* An order for nothing ends it. It must sign off at exit(), or RouDi aborts and leaves its files. */
static int echo_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	if (count == 0) {
		end_close(context);
		exit(EXIT_SUCCESS);
	}
	int rc = await_subscriber(context, err);
	for (uint64_t number = first; number < first + count && rc >= 0; number++) {
		rc = end_receive(context, number, err);
		if (rc >= 0)
			rc = end_send(context, number, err);
	}
	return rc;
}

struct pair {
	struct end end;
	struct crew echo; /* polls only during its turns, or it would take a core from the daemon's */
};

static int by_iceoryx(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct pair *pair = context;
	int rc = crew_order(&pair->echo, first, count, err);
	for (uint64_t number = first; number < first + count && rc >= 0; number++) {
		rc = end_send(&pair->end, number, err);
		if (rc >= 0)
			rc = end_receive(&pair->end, number, err);
	}
	return rc < 0 ? rc : crew_wait(&pair->echo, err);
}

static int compare(struct bench *bench, gpujob_error *err)
{
	struct pair pair = { .echo = { .open = echo_open, .run = echo_run, .context = &pair.end } };
	struct feed ring = { .window = 1, .submit = feed_nop };
	struct runner runners[] = { { .run = feed_run, .context = &ring },
				    { .run = by_iceoryx, .context = &pair } };
	int rc = crew_start(&pair.echo, 1, err);
	if (rc >= 0) {
		end_open(&pair.end, "caller", "echo");
		rc = await_subscriber(&pair.end, err);
	}
	if (rc >= 0)
		rc = gpujob_connect(bench->socket, NULL, &bench->client, err);
	if (rc >= 0)
		rc = feed_open(&ring, bench->client, GPUJOB_RING, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), bench->quick ? 1 : 1024, bench->seconds, err);
	gpujob_close(bench->client);
	crew_run(&pair.echo, 0, 0, NULL);
	crew_stop(&pair.echo);
	if (pair.end.publisher)
		end_close(&pair.end);
	if (rc < 0)
		return rc;
	report_heading(bench);
	report(bench, &(struct row){ .name = "roundtrip/iceoryx",
				     .unit = "us",
				     .is_time = true,
				     .value = 1e6 / runners[0].rate,
				     .baseline = "iceoryx with its C binding, polling",
				     .baseline_value = 1e6 / runners[1].rate });
	return 0;
}

static int run(void *context, const char *socket)
{
	struct bench *bench = context;
	gpujob_error err;
	bench->socket = socket;
	if (survey(bench, &err) >= 0 && compare(bench, &err) >= 0)
		return EXIT_SUCCESS;
	fprintf(stderr, "gpujob-bench-iceoryx: %s\n", err.message);
	return EXIT_FAILURE;
}

static _Noreturn void become_roudi(int output)
{
	char path[32];
	int settings = memfd_create("roudi.toml", 0);
	snprintf(path, sizeof path, "/proc/self/fd/%d", settings);
	dprintf(settings, "%s", roudi_settings);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	execlp("iox-roudi", "iox-roudi", "--log-level", "error", "--config-file", path, NULL);
	_exit(EXIT_FAILURE);
}

/* A machine has room for one RouDi. Only when ours says that it is ready is it sure to be the one. */
static bool roudi_is_ready(FILE *output)
{
	char line[256];
	while (output && fgets(line, sizeof line, output))
		if (strstr(line, "RouDi is ready"))
			return true;
	return false;
}

static int run_beside_roudi(struct bench *bench, gpujob_error *err)
{
	int ends[2];
	pid_t roudi = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (roudi < 0)
		return fail(err, last_error(), "cannot start a process: %s", strerror(errno));
	if (roudi == 0)
		become_roudi(ends[1]);
	close(ends[1]);
	FILE *output = fdopen(ends[0], "r");
	const char *const daemon_args[] = { "--backend", "cpu", "--threads", "1", "--pool", "none", NULL };
	int status = roudi_is_ready(output)
			     ? guard_run(daemon_args, run, bench, err)
			     : fail(err, -EBUSY,
				    "RouDi did not start; install iox-roudi, or stop the one that runs");
	kill(roudi, SIGTERM);
	waitpid(roudi, NULL, 0);
	if (output)
		fclose(output);
	return status;
}

int main(int argc, char **argv)
{
	struct bench bench = { 0 };
	for (int i = 1; i < argc; i++) {
		bool *flag = strcmp(argv[i], "--json") == 0    ? &bench.json
			     : strcmp(argv[i], "--quick") == 0 ? &bench.quick
							       : NULL;
		if (!flag) {
			fputs("usage: gpujob-bench-iceoryx [--json] [--quick]\n", stderr);
			return EXIT_USAGE;
		}
		*flag = true;
	}
	bench.seconds = bench.quick ? 0.05 : 2;
	gpujob_error err;
	int status = run_beside_roudi(&bench, &err);
	if (status < 0)
		fprintf(stderr, "gpujob-bench-iceoryx: %s\n", err.message);
	return status < 0 ? EXIT_FAILURE : status;
}
