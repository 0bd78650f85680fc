/* One worker process per device: starting it, talking to it, and replacing it when it dies. */
#pragma once

#include <sys/queue.h>

#include "daemon/control.h"
#include "daemon/supervisor/clients.h"
#include "daemon/supervisor/router.h"

enum device_state { DEVICE_DOWN, DEVICE_STARTING, DEVICE_UP };

struct device {
	uint32_t index;
	enum device_state state;
	struct error reason; /* why it is not up */
	struct device_info info;
	uint64_t memory_free;
	struct job_totals past;

	pid_t pid; /* 0 without a worker */
	int control;
	sd_event_source *control_source, *exit_source;
	STAILQ_HEAD(, letter) outbox; /* what did not fit in the control socket */
	uint64_t started_ns;
	unsigned restarts, quick_deaths;
};

extern struct device devices[MAX_DEVICES];
extern unsigned device_count;
extern const char *devices_backend;
extern const char *devices_note; /* why the CPU stands in for CUDA, or NULL */

void devices_start(void);
void devices_stop(void);
void devices_kill(void);

bool devices_all_up(void);
bool devices_any_running(void);

/* Never blocks. `fds` may be NULL, and stays the caller's. */
void device_send(struct device *device, const struct control *request, const struct link_fds *fds);

/* Has the worker refresh memory_free. */
void device_measure(struct device *device);
