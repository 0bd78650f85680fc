#include "daemon/supervisor/service.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "daemon/supervisor/errand.h"
#include "daemon/supervisor/faults.h"
#include "daemon/supervisor/status.h"
#include "proto/clock.h"

#define STATUS_SPACING (100 * MILLISECOND)
/* Longer than any sound driver takes to start and to pin. */
#define LONGEST_RECOVERY (300 * SECOND)

static uint64_t watchdog_interval, status_sent_ns;
static bool status_due;

static void deliver(const void *state)
{
	sd_notify(0, state);
}

static struct errand notifier = { "notifier", .run = deliver };

void service_start(void)
{
	errand_start(&notifier);
	service_notify("STATUS=opening the devices and filling the pools");
}

void service_notify(const char *format, ...)
{
	char state[ERRAND_MAX_SIZE];
	va_list args;
	va_start(args, format);
	vsnprintf(state, sizeof state, format, args);
	va_end(args);
	errand_send(&notifier, state, strlen(state) + 1);
}

static int send_status(sd_event_source *timer, uint64_t time, void *data)
{
	char line[ERROR_MESSAGE_SIZE + 128];
	status_line(line, sizeof line, watchdog_interval != 0); /* without a tick, a rate would go stale */
	/* systemd takes one line of UTF-8, and a driver's words need not be that. */
	for (char *byte = line; *byte; byte++)
		if (*byte < ' ' || *byte > '~')
			*byte = '?';
	service_notify("STATUS=%s", line);
	status_sent_ns = clock_now();
	status_due = false;
	return 0;
}

void service_changed(void)
{
	if (status_due || !getenv("NOTIFY_SOCKET"))
		return;
	status_due = true;
	supervisor_after(NULL, clock_now() - status_sent_ns < STATUS_SPACING ? STATUS_SPACING : 0,
			 send_status, NULL);
}

/* A restart costs every client its connection, so it is for when no device works or is about to. */
static bool in_working_order(void)
{
	for (const struct device *device = devices; device < devices + device_count; device++)
		if (device->state == DEVICE_UP ||
		    (!device->given_up && clock_now() - device->down_since_ns < LONGEST_RECOVERY))
			return true;
	return supervisor.stopping;
}

static int tick(sd_event_source *timer, uint64_t time, void *data)
{
	for (unsigned i = 0; i < device_count; i++)
		faults_probe(&devices[i]);
	if (in_working_order())
		service_notify("WATCHDOG=1");
	service_changed();
	supervisor_after(NULL, watchdog_interval, tick, NULL);
	return 0;
}

void service_ready(void)
{
	uint64_t timeout_us;
	service_notify("READY=1");
	service_changed();
	if (!watchdog_interval && sd_watchdog_enabled(0, &timeout_us) > 0) {
		watchdog_interval = timeout_us * MICROSECOND / 6;
		tick(NULL, 0, NULL);
	}
}
