/* The worker's loop: runs the scheduler while there is work, and otherwise sleeps on the doorbells. */
#include "daemon/worker/worker.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/manifest.h"
#include "daemon/worker/chores.h"
#include "daemon/worker/guard.h"
#include "daemon/worker/lanes.h"
#include "daemon/worker/plugins.h"
#include "daemon/worker/scheduler.h"
#include "daemon/worker/sensors.h"
#include "proto/shm.h"

/* A busy worker looks for sleeping queues' bells this often, which costs it about 1%. */
#define POLL_INTERVAL (20 * MICROSECOND)
/* When the device has finished nothing for so long, the worker naps between looks. */
#define DEVICE_PATIENCE (500 * MICROSECOND)
#define DEVICE_NAP (50 * MICROSECOND)

enum { KEY_CONTROL, KEY_CHORES, KEY_NUDGE };

struct worker worker;
static bool stopping;

void worker_watch(int fd, uint32_t events, uint64_t key)
{
	struct epoll_event event = { .events = events, .data.u64 = key };
	if (epoll_ctl(worker.epoll, EPOLL_CTL_ADD, fd, &event) < 0)
		log_fatal("cannot watch a descriptor: %m");
}

void worker_unwatch(int fd)
{
	epoll_ctl(worker.epoll, EPOLL_CTL_DEL, fd, NULL);
}

void worker_answer(const struct control *answer)
{
	if (link_send(WORKER_CONTROL_FD, answer, sizeof *answer, NULL, 0) < 0)
		log_fatal("device %u: the supervisor has gone", worker.device);
}

void worker_fail(const struct error *why)
{
	worker_answer(&(struct control){ .kind = CONTROL_FAULT, .error = *why });
	_exit(EXIT_FAILURE);
}

static bool receive(struct control *request, struct link_fds *fds, int flags)
{
	ssize_t got = link_receive(WORKER_CONTROL_FD, request, sizeof *request, fds, flags);
	if (got != sizeof *request && got != -EAGAIN)
		log_fatal("device %u: cannot hear the supervisor: %s", worker.device,
			  got < 0 ? strerror((int)-got) : "it has gone");
	return got > 0;
}

static void obey(const struct control *request, const struct link_fds *fds)
{
	uint64_t handle = request->object.handle;
	if (request->kind == CONTROL_CREATE) {
		object_create(&request->object, fds);
	} else if (request->kind == CONTROL_UPDATE) {
		object_update(&request->object);
	} else if (request->kind == CONTROL_RELEASE) {
		object_release(handle);
	} else if (request->kind == CONTROL_RESUME && object_at(handle)->queue) {
		queue_resume(object_at(handle)->queue);
	} else if (request->kind == CONTROL_MEASURE || request->kind == CONTROL_PING) {
		worker_answer(request);
	} else if (request->kind == CONTROL_LOAD) {
		plugins_stage(fds->fd[0]);
	} else if (request->kind == CONTROL_ADOPT) {
		plugins_adopt();
	} else if (request->kind == CONTROL_STOP) {
		stopping = true;
		queues_stop();
	}
}

static void take_turn(void *data)
{
	struct control *request = data;
	if (request->kind == CONTROL_MEASURE)
		request->measure.bytes = worker.backend->memory_free();
}

static void obey_in_turn(void *request)
{
	obey(request, NULL);
	free(request);
}

static void hear_supervisor(void)
{
	struct control request;
	struct link_fds fds;
	if (!receive(&request, &fds, MSG_DONTWAIT))
		return;
	if (request.in_turn)
		chore_add(take_turn, obey_in_turn,
			  memcpy(allocate(sizeof request), &request, sizeof request));
	else
		obey(&request, &fds);
}

/* Returns whether anything happened. */
static bool poll_events(int timeout_ms)
{
	struct epoll_event events[64];
	int count = epoll_wait(worker.epoll, events, 64, timeout_ms);
	for (int i = 0; i < count; i++) {
		uint64_t key = events[i].data.u64;
		if (key == KEY_CONTROL)
			hear_supervisor();
		else if (key == KEY_CHORES)
			chores_collect();
		else if (key == KEY_NUDGE)
			queues_nudged();
		else
			queue_rung(key);
	}
	return count > 0;
}

static void nap(void)
{
	struct timespec length = clock_timespec(DEVICE_NAP);
	ppoll(&(struct pollfd){ .fd = worker.epoll, .events = POLLIN }, 1, &length, NULL);
}

static void serve(void)
{
	uint64_t polled_at = 0;
	uint64_t worked_at = 0;
	while (!stopping || !queues_all_ended() || !chores_idle()) {
		bool worked = scheduler_run();
		uint64_t now = clock_now();
		bool asleep = !worked && !queues_any_awake() && !lanes_busy();
		if (asleep && stopping && queues_all_ended() && chores_idle())
			break;
		if (asleep || now - polled_at >= POLL_INTERVAL) {
			worked |= poll_events(asleep ? -1 : 0);
			polled_at = asleep ? clock_now() : now;
		}
		if (worked)
			worked_at = now;
		else if (lanes_busy() && now - worked_at >= DEVICE_PATIENCE)
			nap();
		else if (now - worked_at >= RING_SPIN)
			sched_yield();
	}
}

static int open_device(const struct control *request, struct link_fds *fds, struct error *err)
{
	worker.backend = backend_named(request->start.backend);
	worker.device = request->start.config.device;
	worker.instance = request->start.instance;
	worker.ledger = shm_map(fds->fd[0], sizeof *worker.ledger, PROT_READ | PROT_WRITE);
	worker.nudge = fds->fd[1];
	worker.epoll = epoll_create1(EPOLL_CLOEXEC);
	if (!worker.backend || !worker.ledger || worker.epoll < 0)
		return fail(err, -EIO, "cannot set the worker up: %m");
	/* Before the back end starts its threads, which inherit it. */
	const cpu_set_t *cores = &request->start.cores;
	if (CPU_COUNT(cores) && sched_setaffinity(0, sizeof *cores, cores) < 0)
		return fail(err, -EINVAL,
			    "cannot bind the worker to its cores (%m): name ones that the daemon may use in "
			    "--cores");
	return worker.backend->open(&request->start.config, &worker.info, err);
}

int worker_main(void)
{
	/* A terminal or systemd may signal the whole group, but the supervisor says when to stop. */
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "gpujobd-worker");

	struct control request;
	struct link_fds fds;
	struct control answer = { .kind = CONTROL_START };
	while (receive(&request, &fds, 0) && request.kind == CONTROL_PLUGIN)
		plugins_add(fds.fd[0]);
	int rc = open_device(&request, &fds, &answer.error);
	answer.info = worker.info;
	worker_answer(&answer);
	if (rc < 0)
		return EXIT_FAILURE;

	manifests_load();
	guard_install();
	lanes_init();
	worker_watch(WORKER_CONTROL_FD, EPOLLIN, KEY_CONTROL);
	worker_watch(chores_start(), EPOLLIN, KEY_CHORES);
	worker_watch(worker.nudge, EPOLLIN | EPOLLET, KEY_NUDGE);
	sensors_start();
	serve();

	sensors_stop();
	objects_destroy_all();
	chores_stop();
	worker.backend->close();
	return EXIT_SUCCESS;
}
