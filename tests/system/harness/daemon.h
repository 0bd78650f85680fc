/* The test's own daemon. $GPUJOB_SOCKET names its socket, for the test and for what the test starts. */
#pragma once

#include "tests/system/harness/process.h"

#include <jansson.h>

/* Words separated by spaces. They follow the harness's own options, and so override them. */
struct daemon_options {
	const char *args;      /* for gpujobd; by default there is no pool */
	const char *simulator; /* for cudasim-run, if it is in use */
	const char *launcher;  /* a command to run it all under */
	bool default_pool;
};

bool on_cuda(void);
bool on_simulator(void);

/* Starts the daemon and waits until it is ready: `daemon_start(.args = "--pool 2x1M")`. */
#define daemon_start(...) daemon_start_with((struct daemon_options){ __VA_ARGS__ })
void daemon_start_with(struct daemon_options options);

/* Starts a daemon that is the caller's to end, and does not wait for it. */
#define daemon_launch(...) daemon_launch_with((struct daemon_options){ __VA_ARGS__ })
pid_t daemon_launch_with(struct daemon_options options);

/* Runs a daemon that is expected to exit by itself, and returns its exit status. See output(). */
#define daemon_attempt(...) daemon_attempt_with((struct daemon_options){ __VA_ARGS__ })
int daemon_attempt_with(struct daemon_options options);

/* Waits for the daemon to end cleanly: status 0, no worker or socket left, and no report from a sanitizer
 * or the simulator. daemon_stop() first sends SIGTERM, and does nothing if no daemon runs. */
void daemon_wait(void);
void daemon_stop(void);

/* Sends SIGKILL, and requires that the workers end too. */
void daemon_kill(void);

pid_t daemon_pid(void);
struct usage daemon_usage(void);         /* of the supervisor and its workers together */
struct usage daemon_settled_usage(void); /* once the connections that asked for the status have closed */

/* The daemon's private memory has grown by less than `slack`. Not under ASan, which keeps what is freed. */
void require_memory_within(struct usage before, uint64_t slack);

/* The first device's worker. Pausing it keeps jobs in flight for as long as a test needs. */
pid_t worker_pid(void);
void worker_pause(void);
void worker_resume(void);
void worker_replace(void); /* kills it, and waits until the next is up */

/* A value from a fresh status, such as "clients.0.jobs"; NULL if absent. Valid until the next call. */
json_t *status(const char *path);
int64_t status_number(const char *path); /* an integer, a boolean, or the length of a list */

/* The simulator's statistics for the daemon that stopped last: a list with an object for each process. */
json_t *simulator_stats(void);
int64_t simulator_total(const char *path);

json_t *json_at(json_t *json, const char *path);
