#include "daemon/supervisor/devices.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/supervisor/child.h"
#include "daemon/supervisor/config.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/faults.h"
#include "daemon/supervisor/objects.h"
#include "daemon/supervisor/plugins.h"
#include "daemon/supervisor/queues.h"
#include "proto/clock.h"
#include "proto/minmax.h"

/* A worker's life is fruitless if it is short and neither finishes a task nor finds a culprit. After a few
 * such, the next worker waits for a pause that doubles each time, up to about ten seconds. */
#define SHORT_LIFE (10 * SECOND)
#define FIRST_PAUSE (20 * MILLISECOND)
enum { PROMPT_RESTARTS = 2, MAX_DOUBLINGS = 9, MAX_FAILED_STARTS = 5 };
/* Longer than a sound driver takes to unpin a killed worker's memory. */
#define LONGEST_DEATH (10 * SECOND)

struct device devices[MAX_DEVICES];
unsigned device_count;
const char *devices_backend = "";
const char *devices_note;
static bool out_of_time; /* the daemon stops without finishing the jobs */

static int spawn_worker(sd_event_source *timer, uint64_t time, void *data);

static void add_device(void)
{
	struct device *device = &devices[device_count];
	device->index = device_count++;
	device->state = DEVICE_STARTING;
	STAILQ_INIT(&device->enquiries);
	supervisor_after(NULL, 0, spawn_worker, device);
}

/* The first worker tells how many devices there are. */
void devices_start(void)
{
	devices_backend = strcmp(config.backend, "auto") == 0 ? cuda_backend.name : config.backend;
	add_device();
}

static void clear_timer(struct device *device)
{
	device->timer = sd_event_source_disable_unref(device->timer);
}

static void set_timer(struct device *device, uint64_t delay_ns, sd_event_time_handler_t handler)
{
	clear_timer(device);
	supervisor_after(&device->timer, delay_ns, handler, device);
}

/* Its clients have waited long enough, so it gets no second chance. */
static int on_start_timeout(sd_event_source *timer, uint64_t time, void *data)
{
	struct device *device = data;
	if (!device->fault.code)
		fail(&device->fault, -EIO,
		     "the driver did not open the device, or take its memory, within %g s (--start-timeout)",
		     (double)config.start_timeout_ns / SECOND);
	device->failed_starts = MAX(device->failed_starts, MAX_FAILED_STARTS - 1);
	device_kill(device);
	return 0;
}

void device_progressed(struct device *device)
{
	if (device->state == DEVICE_UP || device->killed)
		return;
	if (supervisor.stopping) /* it will never say that it is up, and the stop has its own limit */
		clear_timer(device);
	else
		set_timer(device, config.start_timeout_ns, on_start_timeout);
}

void device_came_up(struct device *device)
{
	if (supervisor.ready)
		event(EVENT_RECOVERED, (int)device->index, NULL, "it is back after %.0f ms",
		      (double)(clock_now() - device->down_since_ns) / MILLISECOND);
	clear_timer(device);
	device->state = DEVICE_UP;
	device->came_up = true;
	device->given_up = false;
	device->reason.code = 0;
	objects_catch_up(device);
}

void device_opened(struct device *device, const struct control *answer)
{
	if (answer->error.code) {
		device->fault = answer->error;
		return;
	}
	device_progressed(device);
	device->info = answer->info;
	if (!supervisor.ready)
		log_info("device %u: %s, %s", device->index, device->info.name, device->info.detail);
	while (!supervisor.ready && device_count < MIN(device->info.device_count, MAX_DEVICES))
		add_device();
}

/* ---- when a worker has gone ---- */

static void give_up(struct device *device)
{
	device->given_up = true;
	objects_lose_device(device->index, &device->reason);
	device_refuse_enquiries(device);
}

/* Even a daemon that is stopping replaces a worker that has left jobs unfinished. */
static bool needs_worker(const struct device *device)
{
	if (!supervisor.ready || !supervisor.stopping)
		return supervisor.ready;
	const struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		if (object->spec.kind == OBJECT_QUEUE && object->spec.device == device->index &&
		    !queue_ledger(object)->ended)
			return !out_of_time && !device->given_up && device->reason.code != -ESHUTDOWN;
	return false;
}

static void fall_back_to_cpu(struct device *device)
{
	static char note[ERROR_MESSAGE_SIZE + 32];
	snprintf(note, sizeof note, "using the CPU back end: %s", device->reason.message);
	log_info("%s", note);
	devices_note = note;
	devices_backend = cpu_backend.name;
	device->stuck_pid = 0;
	supervisor_after(NULL, 0, spawn_worker, device);
}

static void replace_worker(struct device *device, bool found_culprit)
{
	bool fruitful = found_culprit ||
			supervisor.ledger->devices[device->index].progress != device->progress_at_start ||
			(device->came_up && clock_now() - device->started_ns >= SHORT_LIFE);
	device->fruitless_lives = fruitful ? 0 : device->fruitless_lives + 1;
	device->failed_starts = fruitful || device->came_up ? 0 : device->failed_starts + 1;
	device->last_fault = device->reason;
	device->restarts++;
	if (device->stuck_pid)
		event(EVENT_DOWN, (int)device->index, NULL, "it is down: %s", device->reason.message);
	else if (!device->given_up)
		event(EVENT_FAULT, (int)device->index, NULL, "%s; replacing its worker",
		      device->reason.message);
	if (!device->stuck_pid && !device->given_up && device->failed_starts == MAX_FAILED_STARTS)
		event(EVENT_DOWN, (int)device->index, NULL,
		      "it is down; its queues are closed, and it is tried again now and then");
	if (device->stuck_pid || device->given_up || device->failed_starts >= MAX_FAILED_STARTS)
		give_up(device);
	if (device->given_up && supervisor.stopping)
		supervisor_stop(EXIT_FAILURE);
	if (device->stuck_pid) /* a second worker would only get stuck behind it */
		return;

	unsigned lives = device->fruitless_lives;
	uint64_t pause =
		lives <= PROMPT_RESTARTS ? 0 : FIRST_PAUSE << MIN(lives - PROMPT_RESTARTS - 1, MAX_DOUBLINGS);
	supervisor_after(NULL, pause, spawn_worker, device);
}

static void mark_down(struct device *device)
{
	if (device->state == DEVICE_UP)
		device->down_since_ns = clock_now();
	device->state = DEVICE_DOWN;
}

/* device->reason says why. */
static void worker_gone(struct device *device)
{
	device->pid = 0;
	mark_down(device);
	clear_timer(device);
	objects_spare(device->index);
	plugins_answered(device, &device->reason);
	bool found_culprit = faults_inquest(device);
	if (needs_worker(device)) {
		replace_worker(device, found_culprit);
		return;
	}
	if (!supervisor.stopping && strcmp(config.backend, "auto") == 0 && !devices_note &&
	    !devices->info.device_count) {
		fall_back_to_cpu(device);
		return;
	}
	if (device->reason.code != -ESHUTDOWN) {
		log_error("device %u: %s", device->index, device->reason.message);
		supervisor_stop(EXIT_FAILURE);
	}
	give_up(device);
}

static void explain_exit(struct device *device, const siginfo_t *info)
{
	int status = info->si_status;
	if (device->fault.code) {
		device->reason = device->fault;
		return;
	}
	if (info->si_code == CLD_EXITED && status == 0 && supervisor.stopping)
		fail(&device->reason, -ESHUTDOWN, "the daemon has stopped");
	else
		fail(&device->reason, -EIO, "the worker %s", child_fate(info).text);
	if (device->reason.code == -EIO && (info->si_code == CLD_EXITED || status != SIGKILL))
		device->fault = device->reason;
}

static int on_worker_event(sd_event_source *source, const siginfo_t *info, void *data)
{
	struct device *device = data;
	bool lives = info->si_code == CLD_STOPPED || info->si_code == CLD_CONTINUED;
	if (!lives)
		sd_event_source_unref(source);
	if (info->si_pid == device->stuck_pid && !lives) {
		device->stuck_pid = 0;
		return spawn_worker(NULL, 0, device);
	}
	if (info->si_pid != device->pid)
		return 0;

	device->stopped_ns = info->si_code == CLD_STOPPED ? clock_now() : 0;
	if (lives) {
		faults_watch(device);
		return 0;
	}
	device_disconnect(device);
	explain_exit(device, info);
	worker_gone(device);
	return 0;
}

/* ---- a worker that will not die ---- */

/* It can run no more of its own code, so the ledger is as final as if it had died. */
static int on_stuck(sd_event_source *timer, uint64_t time, void *data)
{
	struct device *device = data;
	device_disconnect(device);
	device->stuck_pid = device->pid;
	if (device->fault.code)
		event(EVENT_FAULT, (int)device->index, NULL, "%s", device->fault.message);
	fail(&device->reason, -EIO,
	     "its worker, pid %d, is stuck in the driver and cannot be killed: see the kernel's log, and "
	     "reset the GPU or reboot",
	     device->pid);
	worker_gone(device);
	return 0;
}

void device_kill(struct device *device)
{
	if (device->killed)
		return;
	device->killed = true;
	kill(device->pid, SIGKILL);
	if (!device->reason.code)
		fail(&device->reason, -EIO, "its worker is ending");
	mark_down(device);
	set_timer(device, MIN(LONGEST_DEATH, config.start_timeout_ns), on_stuck);
}

/* ---- starting a worker ---- */

static void brief_worker(struct device *device)
{
	struct control start = {
		.kind = CONTROL_START,
		.start = { .config = { device->index, config.threads, config.isa },
			   .instance = supervisor.instance },
	};
	snprintf(start.start.backend, sizeof start.start.backend, "%s", devices_backend);
	if (config.core_set_count)
		start.start.cores = config.core_sets[device->index % config.core_set_count];
	plugins_send(device);
	device_send(device, &start, &(struct link_fds){ 2, { supervisor.ledger_fd, supervisor.nudge } });
	objects_replay(device);
	device_measure(device);
	if (supervisor.stopping)
		device_send(device, &(struct control){ .kind = CONTROL_STOP }, NULL);
}

static int spawn_worker(sd_event_source *timer, uint64_t time, void *data)
{
	struct device *device = data;
	if (supervisor.stopping && (!supervisor.ready || device->given_up))
		return 0;
	struct ledger_device *ledger = &supervisor.ledger->devices[device->index];
	ledger->unwatched = 1;
	device->progress_at_start = ledger->progress;
	device->started_ns = clock_now();
	device->fault.code = 0;
	device->killed = device->came_up = false;
	device->pinged_ns = device->stopped_ns = 0;

	int pair[2] = { -1, -1 };
	pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0
			    ? last_error()
			    : child_spawn(WORKER_FLAG, -1, pair[1]);
	close(pair[1]);
	if (pid < 0) {
		close(pair[0]);
		fail(&device->reason, -EIO, "cannot start a worker: %s", strerror(-pid));
		worker_gone(device);
		return 0;
	}
	device->pid = pid;
	child_watch(pid, WEXITED | WSTOPPED | WCONTINUED, on_worker_event, device);
	device->state = device->given_up ? DEVICE_DOWN : DEVICE_STARTING;
	device_connect(device, pair[0]);
	set_timer(device, config.start_timeout_ns, on_start_timeout);
	brief_worker(device);
	return 0;
}

/* ---- all devices ---- */

void devices_stop(void)
{
	for (struct device *device = devices; device < devices + device_count; device++) {
		if (device->pid)
			device_send(device, &(struct control){ .kind = CONTROL_STOP }, NULL);
		else if (device->reason.code && !needs_worker(device))
			give_up(device);
	}
}

void devices_kill(void)
{
	out_of_time = true;
	for (struct device *device = devices; device < devices + device_count; device++) {
		if (device->pid)
			device_kill(device);
		else if (device->reason.code)
			give_up(device);
	}
}

bool devices_all_stopped(void)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].pid || (supervisor.ready && !devices[i].given_up))
			return false;
	return true;
}

bool devices_all_up(void)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].state != DEVICE_UP)
			return false;
	return true;
}
