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
	bool given_up;       /* no worker is about to serve it, so nothing waits for this device */
	struct error reason; /* why it is not up */
	struct error last_fault;
	uint64_t down_since_ns;
	struct device_sensors sensors;
	unsigned xid_count, last_xid;
	struct device_info info;
	struct job_totals past;

	/* the worker */
	pid_t pid;       /* 0 if there is none */
	pid_t stuck_pid; /* of one that was killed and is still there */
	int control;
	sd_event_source *control_source, *deadline_source;
	sd_event_source *timer;       /* bounds its start, and its death */
	STAILQ_HEAD(, letter) outbox; /* what did not fit in the control socket */
	struct error fault;           /* that it reported, or that it is being killed for */
	bool came_up, killed;
	uint64_t started_ns, stopped_ns, pinged_ns, progress_at_start;
	unsigned restarts, fruitless_lives, failed_starts;

	uint64_t memory_free, measurements;
	STAILQ_HEAD(, enquiry) enquiries;
	unsigned enquiry_count;
};

extern struct device devices[MAX_DEVICES];
extern unsigned device_count;
extern const char *devices_backend;
extern const char *devices_note; /* why the CPU stands in for CUDA, or NULL */

void devices_start(void);
void devices_stop(void);
void devices_kill(void);

/* The device is given up if its worker does not die of this, until it does. */
void device_kill(struct device *device);

bool devices_all_up(void);
bool devices_all_stopped(void); /* no worker runs, and none is to come */

/* ---- the control socket, in worker_link.c ---- */

void device_connect(struct device *device, int control);
void device_disconnect(struct device *device); /* after hearing the worker's last words */

/* Never blocks. `fds` may be NULL, and stays the caller's. */
void device_send(struct device *device, const struct control *request, const struct link_fds *fds);

/* Has the worker refresh memory_free, and then answers `enquirer`. */
void device_measure(struct device *device);
int device_measure_for(struct device *device, const struct return_address *enquirer, struct error *err);
void device_refuse_enquiries(struct device *device);

/* A new worker has answered CONTROL_START; has taken up an object; has taken up all that its clients need. */
void device_opened(struct device *device, const struct control *answer);
void device_progressed(struct device *device);
void device_came_up(struct device *device);
