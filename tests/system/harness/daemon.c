#include "tests/system/harness/daemon.h"
#include "tests/system/harness/harness.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

static pid_t supervisor, paused_worker;
static pid_t workers[16]; /* as of the last status; ends with 0 */
static json_t *last_status, *last_stats;

bool on_cuda(void)
{
	const char *name = getenv("GPUJOB_TEST_BACKEND");
	if (!name || strcmp(name, "cpu") == 0)
		return false;
	require_that(strcmp(name, "cuda") == 0, "GPUJOB_TEST_BACKEND must be cpu or cuda");
	return true;
}

bool on_simulator(void)
{
	return on_cuda() && setting("GPUJOB_CUDASIM", NULL);
}

struct command {
	const char *argv[64];
	size_t count;
};

static void add(struct command *command, const char *word)
{
	require(command->count + 1 < COUNT(command->argv));
	command->argv[command->count++] = word;
}

static void add_words(struct command *command, const char *text)
{
	for (char *rest = text ? format("%s", text) : NULL; rest;)
		add(command, strsep(&rest, " "));
}

static pid_t launch(struct daemon_options options, const char *log, const char *stats)
{
	struct command command = { 0 };
	add_words(&command, options.launcher);
	if (on_simulator()) {
		add(&command, setting("GPUJOB_CUDASIM", NULL));
		add(&command, format("--stats=%s", stats));
		add(&command, format("--seed=%s", setting("GPUJOB_TEST_SEED", "0")));
		add(&command, "--memory=512M"); /* A larger card has larger arenas, and starts more slowly. */
		add_words(&command, options.simulator);
		add(&command, "--");
	}
	add(&command, built("bin/gpujobd"));
	add_words(&command, on_cuda() ? "--backend cuda" : "--backend cpu");
	add_words(&command, options.default_pool ? "--threads 2" : "--threads 2 --pool none");
	add_words(&command, options.args);
	return program_start(command.argv, log);
}

static bool said_ready(int notify)
{
	char message[1024] = "";
	require_that(!process_ended(supervisor), "the daemon ended before it was ready");
	while (recv(notify, message, sizeof message - 1, MSG_DONTWAIT) > 0)
		if (strstr(message, "READY=1"))
			return true;
	return false;
}

void daemon_start_with(struct daemon_options options)
{
	require(!supervisor);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "%s", temporary("notify"));
	int notify = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	require(notify >= 0 && bind(notify, (struct sockaddr *)&address, sizeof address) == 0);

	unlink(temporary("stats"));
	setenv("NOTIFY_SOCKET", address.sun_path, true);
	supervisor = launch(options, temporary("log"), temporary("stats"));
	unsetenv("NOTIFY_SOCKET");
	eventually(said_ready(notify));
	close(notify);
	unlink(address.sun_path);
	require_text(json_string_value(status("devices.0.state")), "up");
}

pid_t daemon_launch_with(struct daemon_options options)
{
	unlink(temporary("output"));
	return launch(options, temporary("output"), temporary("attempt-stats"));
}

int daemon_attempt_with(struct daemon_options options)
{
	pid_t pid = daemon_launch_with(options);
	eventually(process_ended(pid));
	return child_wait(pid);
}

static void require_clean_simulation(void)
{
	json_decref(last_stats);
	last_stats = json_array();
	char *text = read_file("%s", temporary("stats"));
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
		require(json_array_append_new(last_stats, json_loads(line, 0, NULL)) == 0);
	free(text);

	require_that(json_array_size(last_stats) > 0, "no process that used the simulator exited normally");
	require_eq(simulator_total("reports"), 0);
	const char *kind;
	json_t *count;
	json_object_foreach(json_at(last_stats, "0.leaks"), kind, count)
		require_that(simulator_total(format("leaks.%s", kind)) == 0, "the daemon leaked %s", kind);
}

static int wait_for_supervisor(void)
{
	eventually(process_ended(supervisor));
	int result = child_wait(supervisor);
	supervisor = 0;
	return result;
}

void daemon_wait(void)
{
	require_eq(wait_for_supervisor(), 0);
	for (const pid_t *worker = workers; *worker; worker++)
		require(process_ended(*worker));
	require(access(temporary("socket"), F_OK) < 0 && access(temporary("socket.link"), F_OK) < 0);

	/* A worker's exit status is the supervisor's business, so its reports show only here. */
	char *log = read_file("%s", temporary("log"));
	require(!strstr(log, "Sanitizer") && !strstr(log, "runtime error:"));
	free(log);
	if (on_simulator())
		require_clean_simulation();
}

void daemon_stop(void)
{
	if (!supervisor)
		return;
	require(kill(supervisor, SIGTERM) == 0);
	daemon_wait();
}

void daemon_kill(void)
{
	require(kill(daemon_pid(), SIGKILL) == 0);
	require_eq(wait_for_supervisor(), -SIGKILL);
	for (const pid_t *worker = workers; *worker; worker++)
		eventually(process_ended(*worker));
}

pid_t daemon_pid(void)
{
	require(supervisor > 0);
	return supervisor;
}

struct usage daemon_usage(void)
{
	struct usage usage = { 0 };
	process_usage(daemon_pid(), &usage);
	for (const pid_t *worker = workers; *worker; worker++)
		process_usage(*worker, &usage);
	return usage;
}

struct usage daemon_settled_usage(void)
{
	struct usage usage;
	do {
		usage = daemon_usage();
		sleep_ms(50);
	} while (daemon_usage().descriptors != usage.descriptors);
	return usage;
}

void require_memory_within(struct usage before, uint64_t slack)
{
#ifndef __SANITIZE_ADDRESS__
	uint64_t now = daemon_usage().private_bytes;
	require_that(now < before.private_bytes + slack, "the daemon's memory grew from %ju to %ju bytes",
		     (uintmax_t)before.private_bytes, (uintmax_t)now);
#endif
}

pid_t worker_pid(void)
{
	pid_t pid = (pid_t)status_number("devices.0.worker_pid");
	require(pid > 0);
	return pid;
}

void worker_pause(void)
{
	paused_worker = worker_pid();
	require(kill(paused_worker, SIGSTOP) == 0);
	eventually(process_stopped(paused_worker));
}

void worker_resume(void)
{
	require(paused_worker > 0 && kill(paused_worker, SIGCONT) == 0);
	paused_worker = 0;
}

void worker_replace(void)
{
	int64_t restarts = status_number("devices.0.restarts");
	require(kill(worker_pid(), SIGKILL) == 0);
	eventually(status_number("devices.0.restarts") > restarts && status_number("healthy"));
}

json_t *json_at(json_t *json, const char *path)
{
	while (json && *path) {
		size_t length = strcspn(path, ".");
		json = json_is_array(json) ? json_array_get(json, strtoul(path, NULL, 10))
					   : json_object_get(json, format("%.*s", (int)length, path));
		path += length + (path[length] == '.');
	}
	return json;
}

static void note_workers(void)
{
	size_t index, count = 0;
	json_t *device;
	json_array_foreach(json_at(last_status, "devices"), index, device) {
		pid_t pid = (pid_t)json_integer_value(json_at(device, "worker_pid"));
		if (pid > 0 && count + 1 < COUNT(workers))
			workers[count++] = pid;
	}
	workers[count] = 0;
}

json_t *status(const char *path)
{
	char *text;
	ok(gpujob_query(NULL, "status", &text, &err));
	json_decref(last_status);
	last_status = json_loads(text, 0, NULL);
	free(text);
	require(last_status);
	note_workers();
	return json_at(last_status, path);
}

int64_t status_number(const char *path)
{
	json_t *value = status(path);
	if (json_is_array(value))
		return (int64_t)json_array_size(value);
	if (json_is_boolean(value))
		return json_is_true(value);
	require_that(json_is_integer(value), "the status has no number at %s", path);
	return json_integer_value(value);
}

json_t *simulator_stats(void)
{
	require(last_stats);
	return last_stats;
}

int64_t simulator_total(const char *path)
{
	int64_t total = 0;
	size_t index;
	json_t *process;
	json_array_foreach(simulator_stats(), index, process) {
		require_that(json_at(process, path), "the simulator's statistics have no %s", path);
		total += json_integer_value(json_at(process, path));
	}
	return total;
}
