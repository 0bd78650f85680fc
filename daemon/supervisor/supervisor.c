/* Start-up, the event loop and shutdown. */
#include "daemon/supervisor/supervisor.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <unistd.h>

#include "daemon/handle.h"
#include "daemon/log.h"
#include "daemon/supervisor/clients.h"
#include "daemon/supervisor/config.h"
#include "daemon/supervisor/devices.h"
#include "daemon/supervisor/errand.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/listen.h"
#include "daemon/supervisor/plugins.h"
#include "daemon/supervisor/pool.h"
#include "daemon/supervisor/publish.h"
#include "daemon/supervisor/relay.h"
#include "daemon/supervisor/requests.h"
#include "daemon/supervisor/service.h"
#include "proto/clock.h"
#include "proto/minmax.h"
#include "proto/shm.h"

/* A status request during a quick start waits for the end of it, rather than hear "starting". */
#define STARTUP_SILENCE SECOND
#define DRAIN_TIMEOUT (30 * SECOND)

struct supervisor supervisor;
static int exit_status;
static bool answering;

sd_event_source *supervisor_watch(int fd, sd_event_io_handler_t handler, void *data)
{
	sd_event_source *source;
	int rc = sd_event_add_io(supervisor.loop, &source, fd, EPOLLIN, handler, data);
	if (rc < 0)
		log_fatal("cannot watch a descriptor: %s", strerror(-rc));
	return source;
}

void supervisor_after(sd_event_source **source, uint64_t delay_ns, sd_event_time_handler_t handler,
		      void *data)
{
	const uint64_t accuracy_us = delay_ns < MILLISECOND ? 1 : 1000;
	int rc = sd_event_add_time_relative(supervisor.loop, source, CLOCK_MONOTONIC, delay_ns / MICROSECOND,
					    accuracy_us, handler, data);
	if (rc < 0)
		log_fatal("cannot set a timer: %s", strerror(-rc));
}

void supervisor_turn(uint64_t timeout_us)
{
	int rc = sd_event_run(supervisor.loop, timeout_us);
	if (rc < 0)
		log_fatal("the event loop failed: %s", strerror(-rc));
}

static void close_descriptor(const void *fd)
{
	close(*(const int *)fd);
}

static struct errand closer = { "closer", .run = close_descriptor };

void supervisor_close(int fd)
{
	if (fd >= 0 && !errand_send(&closer, &fd, sizeof fd))
		close(fd);
}

static int give_up_draining(sd_event_source *timer, uint64_t time, void *data)
{
	log_error("stopping with jobs unfinished");
	exit_status = EXIT_FAILURE;
	devices_kill();
	return 0;
}

void supervisor_stop(int status)
{
	exit_status |= status;
	if (supervisor.stopping)
		return;
	supervisor.stopping = answering = true;
	service_notify("STOPPING=1");
	publications_drop_unclaimed();
	devices_stop();
	supervisor_after(NULL, DRAIN_TIMEOUT, give_up_draining, NULL);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *data)
{
	/* Only a person's second Ctrl-C gives up: a SIGTERM may well come twice. */
	static bool interrupted;
	if (info->ssi_signo == SIGINT && interrupted)
		return give_up_draining(NULL, 0, NULL);
	interrupted |= info->ssi_signo == SIGINT;
	if (!supervisor.stopping)
		event(EVENT_STOPPING, NO_DEVICE, NULL, "finishing the jobs in flight, then stopping");
	supervisor_stop(EXIT_SUCCESS);
	return 0;
}

static int reload(sd_event_source *source, const struct signalfd_siginfo *info, void *data)
{
	bool serving = supervisor.ready && !supervisor.stopping;
	if (serving)
		service_notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now() / MICROSECOND);
	struct error outcome;
	if (config_reload(&outcome) < 0)
		event(EVENT_REFUSED, NO_DEVICE, NULL, "the settings stay as they were: %s", outcome.message);
	else
		event(EVENT_RELOADED, NO_DEVICE, NULL, "%s", outcome.message);
	if (serving)
		service_ready();
	return 0;
}

static int start_answering(sd_event_source *timer, uint64_t time, void *data)
{
	answering = true;
	return 0;
}

/* Before ZeroMQ starts its threads, which inherit the mask. */
static void take_signals(void)
{
	sigset_t taken;
	sigemptyset(&taken);
	sigaddset(&taken, SIGTERM);
	sigaddset(&taken, SIGINT);
	sigaddset(&taken, SIGHUP);
	sigaddset(&taken, SIGCHLD);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &taken, NULL);
	if (sd_event_add_signal(supervisor.loop, NULL, SIGHUP, reload, NULL) < 0 ||
	    sd_event_add_signal(supervisor.loop, NULL, SIGTERM, on_signal, NULL) < 0 ||
	    sd_event_add_signal(supervisor.loop, NULL, SIGINT, on_signal, NULL) < 0)
		log_fatal("cannot take signals");
}

/* Half of the descriptors are left for ZeroMQ's connections. */
static void budget_descriptors(void)
{
	struct rlimit limit;
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	supervisor.descriptor_limit = (unsigned)MIN(limit.rlim_cur, INT32_MAX);
	supervisor.descriptor_budget = supervisor.descriptor_limit / 2;
}

static void create_shared_state(void)
{
	supervisor.started_ns = clock_now();
	supervisor.instance = (uint32_t)(supervisor.started_ns / MILLISECOND % MAX_INSTANCE) + 1;
	supervisor.nudge = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	supervisor.ledger_fd = shm_sealed("gpujob-ledger", sizeof *supervisor.ledger);
	supervisor.ledger = shm_map(supervisor.ledger_fd, sizeof *supervisor.ledger, PROT_READ | PROT_WRITE);
	if (supervisor.nudge < 0 || !supervisor.ledger)
		log_fatal("cannot create the ledger: %m");
}

static void advance_startup(int link_listener)
{
	static bool pool_started;
	if (supervisor.ready || supervisor.stopping || !devices_all_up())
		return;
	if (!pool_started)
		pool_start();
	pool_started = true;
	if (supervisor.stopping || !pool_is_full())
		return;
	supervisor.ready = answering = true;
	clients_start(link_listener);
	log_info("ready on %s", config.socket);
	service_ready();
}

int supervisor_main(void)
{
	if (sd_event_default(&supervisor.loop) < 0)
		log_fatal("cannot create the event loop");
	take_signals();
	budget_descriptors();
	errand_start(&closer);
	service_start();
	plugins_read();
	struct listeners listeners;
	struct error err;
	if (listeners_open(&config.socket, &listeners, &err) < 0)
		log_fatal("%s", err.message);
	create_shared_state();
	router_start(listeners.zeromq);
	devices_start();
	supervisor_after(NULL, STARTUP_SILENCE, start_answering, NULL);

	while (!supervisor.stopping || !devices_all_stopped() || events_last_call()) {
		bool more = answering && router_serve(request_handle);
		supervisor_turn(more ? 0 : UINT64_MAX);
		advance_startup(listeners.link);
	}

	/* Clients take end-of-file on the link to mean that no completion is still on its way. */
	relays_flush();
	router_stop();
	clients_stop();
	events_stop();
	listeners_close(config.socket, &listeners);
	json_decref(supervisor.kernels_by_name);
	json_decref(supervisor.kernels);
	return exit_status;
}
