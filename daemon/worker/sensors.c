#include "daemon/worker/sensors.h"

#include <pthread.h>
#include <string.h>

#include "daemon/worker/worker.h"

static pthread_t thread;
static _Atomic bool running;

static void *watch(void *unused)
{
	struct device_sensors told = { 0 };
	struct control news = { .kind = CONTROL_SENSORS };
	while (running && worker.backend->sense(&news.sensors)) {
		if (news.sensors.xid || memcmp(&news.sensors, &told, sizeof told) != 0)
			worker_answer(&news);
		told = news.sensors;
		told.xid = 0;
	}
	return unused;
}

void sensors_start(void)
{
	running = true;
	if (!worker.backend->sense || pthread_create(&thread, NULL, watch, NULL) != 0)
		running = false;
}

void sensors_stop(void)
{
	if (!running)
		return;
	running = false;
	pthread_join(thread, NULL);
}
