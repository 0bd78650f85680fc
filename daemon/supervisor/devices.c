#include "daemon/supervisor/devices.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/supervisor/config.h"
#include "daemon/supervisor/objects.h"
#include "proto/clock.h"

/* A worker that dies younger than this is replaced after a pause, which doubles each time. */
#define QUICK_DEATH (10 * SECOND)
#define FIRST_PAUSE (10 * MILLISECOND)
enum { MAX_DOUBLINGS = 10 };

struct letter {
	STAILQ_ENTRY(letter) link;
	struct control request;
	struct link_fds fds;
};

struct device devices[MAX_DEVICES];
unsigned device_count;
const char *devices_backend;
const char *devices_note;

static void spawn_worker(struct device *device);

/* ---- the control socket ---- */

static void drop_first_letter(struct device *device)
{
	struct letter *letter = STAILQ_FIRST(&device->outbox);
	STAILQ_REMOVE_HEAD(&device->outbox, link);
	link_fds_close(&letter->fds);
	free(letter);
}

static void flush_outbox(struct device *device)
{
	const struct letter *letter;
	while ((letter = STAILQ_FIRST(&device->outbox))) {
		int rc = link_send(device->control, &letter->request, sizeof letter->request, &letter->fds,
				   MSG_DONTWAIT);
		if (rc == -EAGAIN)
			break;
		if (rc < 0) /* the worker cannot be kept in step, so it is replaced */
			kill(device->pid, SIGKILL);
		drop_first_letter(device);
	}
	sd_event_source_set_io_events(device->control_source, letter ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void device_send(struct device *device, const struct control *request, const struct link_fds *fds)
{
	if (STAILQ_EMPTY(&device->outbox) &&
	    link_send(device->control, request, sizeof *request, fds, MSG_DONTWAIT) == 0)
		return;
	struct letter *letter = allocate(sizeof *letter);
	letter->request = *request;
	for (; fds && letter->fds.count < fds->count; letter->fds.count++)
		letter->fds.fd[letter->fds.count] = fcntl(fds->fd[letter->fds.count], F_DUPFD_CLOEXEC, 0);
	STAILQ_INSERT_TAIL(&device->outbox, letter, link);
	flush_outbox(device);
}

void device_measure(struct device *device)
{
	if (device->pid && !supervisor.stopping)
		device_send(device, &(struct control){ .kind = CONTROL_MEASURE }, NULL);
}

static void worker_started(struct device *device, const struct control *answer)
{
	if (answer->error.code) {
		device->reason = answer->error;
		return;
	}
	device->info = answer->info;
	log_info("device %u: %s, %s", device->index, device->info.name, device->info.detail);
	while (!supervisor.ready && !supervisor.stopping &&
	       device_count < MIN(device->info.device_count, MAX_DEVICES)) {
		devices[device_count].index = device_count;
		spawn_worker(&devices[device_count++]);
	}
}

static bool hear_worker(struct device *device)
{
	struct control answer;
	struct link_fds none;
	ssize_t got = link_receive(device->control, &answer, sizeof answer, &none, MSG_DONTWAIT);
	if (got == -ECONNRESET) /* it left requests unread, but its last words are still to come */
		return true;
	if (got != sizeof answer) {
		if (got != -EAGAIN)
			sd_event_source_set_enabled(device->control_source, SD_EVENT_OFF);
		return false;
	}
	if (answer.kind == CONTROL_START) {
		worker_started(device, &answer);
	} else if (answer.kind == CONTROL_MEASURE) {
		device->memory_free = answer.memory_free;
		device->state = DEVICE_UP;
		device->reason.code = 0;
	} else if (answer.kind == CONTROL_STOP) {
		device->reason = answer.error;
	} else {
		object_answered(device->index, &answer);
	}
	return true;
}

static int on_control(sd_event_source *source, int fd, uint32_t events, void *device)
{
	if (events & EPOLLOUT)
		flush_outbox(device);
	hear_worker(device);
	return 0;
}

/* ---- the worker's life ---- */

static int restart(sd_event_source *timer, uint64_t time, void *data)
{
	struct device *device = data;
	if (!supervisor.stopping) {
		device->restarts++;
		spawn_worker(device);
	}
	return 0;
}

/* NOLINTBEGIN(misc-no-recursion): the fall back to the CPU happens once */
static void failed_to_start(struct device *device)
{
	static char note[ERROR_MESSAGE_SIZE + 32];
	if (strcmp(config.backend, "auto") == 0 && !devices_note && device_count == 1 &&
	    !device->info.device_count) {
		snprintf(note, sizeof note, "using the CPU back end: %s", device->reason.message);
		log_info("%s", note);
		devices_note = note;
		devices_backend = cpu_backend.name;
		spawn_worker(device);
		return;
	}
	log_error("device %u: %s", device->index, device->reason.message);
	supervisor_stop(EXIT_FAILURE);
}

static void worker_gone(struct device *device)
{
	device->pid = 0;
	device->state = DEVICE_DOWN;
	objects_lose_device(device->index, &device->reason);
	if (supervisor.stopping)
		return;
	if (!supervisor.ready) {
		failed_to_start(device);
		return;
	}
	log_error("device %u: %s; replacing its worker", device->index, device->reason.message);
	device->quick_deaths = clock_now() - device->started_ns < QUICK_DEATH ? device->quick_deaths + 1 : 0;
	supervisor_after(NULL, FIRST_PAUSE << MIN(device->quick_deaths, MAX_DOUBLINGS), restart, device);
}

static int on_exit_of_worker(sd_event_source *source, const siginfo_t *info, void *data)
{
	struct device *device = data;
	while (hear_worker(device))
		continue;
	while (!STAILQ_EMPTY(&device->outbox))
		drop_first_letter(device);
	sd_event_source_disable_unref(device->control_source);
	sd_event_source_unref(device->exit_source);
	close(device->control);

	bool exited = info->si_code == CLD_EXITED;
	if (supervisor.stopping && exited && info->si_status == 0)
		fail(&device->reason, -ESHUTDOWN, "the daemon has stopped");
	else if (!device->reason.code && exited)
		fail(&device->reason, -EIO, "the worker exited with status %d", info->si_status);
	else if (!device->reason.code)
		fail(&device->reason, -EIO, "the worker was killed by SIG%s", sigabbrev_np(info->si_status));
	if (supervisor.stopping && device->reason.code != -ESHUTDOWN) {
		log_error("device %u: %s", device->index, device->reason.message);
		supervisor_stop(EXIT_FAILURE);
	}
	worker_gone(device);
	return 0;
}

/* Returns 0 or an errno. A worker is this very program, even if a newer one has been installed over it. */
static int exec_worker(int control, pid_t *pid)
{
	char *const argv[] = { "gpujobd", WORKER_FLAG, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, control, WORKER_CONTROL_FD);
	posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_CONTROL_FD + 1);
	int cause = posix_spawn(pid, "/proc/self/exe", &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return cause;
}

static void spawn_worker(struct device *device)
{
	int pair[2] = { -1, -1 };
	int cause = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0
			    ? errno
			    : exec_worker(pair[1], &device->pid);
	close(pair[1]);
	device->started_ns = clock_now();
	if (cause) {
		close(pair[0]);
		fail(&device->reason, -EIO, "cannot start a worker: %s", strerror(cause));
		worker_gone(device);
		return;
	}
	if (sd_event_add_child(supervisor.loop, &device->exit_source, device->pid, WEXITED, on_exit_of_worker,
			       device) < 0)
		log_fatal("cannot watch a worker");
	device->state = DEVICE_STARTING;
	device->reason.code = 0;
	device->control = pair[0];
	device->control_source = supervisor_watch(device->control, on_control, device);
	STAILQ_INIT(&device->outbox);

	struct control start = {
		.kind = CONTROL_START,
		.start = { .config = { device->index, config.threads, config.isa },
			   .instance = supervisor.instance },
	};
	snprintf(start.start.backend, sizeof start.start.backend, "%s", devices_backend);
	device_send(device, &start, &(struct link_fds){ 2, { supervisor.ledger_fd, supervisor.nudge } });
	objects_replay(device);
	device_measure(device);
}
/* NOLINTEND(misc-no-recursion) */

/* The first worker tells how many devices there are. */
void devices_start(void)
{
	devices_backend = strcmp(config.backend, "auto") == 0 ? cuda_backend.name : config.backend;
	device_count = 1;
	spawn_worker(devices);
}

void devices_stop(void)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].pid)
			device_send(&devices[i], &(struct control){ .kind = CONTROL_STOP }, NULL);
}

void devices_kill(void)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].pid)
			kill(devices[i].pid, SIGKILL);
}

bool devices_all_up(void)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].state != DEVICE_UP)
			return false;
	return true;
}

bool devices_any_running(void)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].pid)
			return true;
	return false;
}
