/* The control socket to a device's worker. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/faults.h"
#include "daemon/supervisor/objects.h"
#include "daemon/supervisor/plugins.h"
#include "proto/clock.h"

enum { MAX_ENQUIRIES = 4096 };

struct letter {
	STAILQ_ENTRY(letter) link;
	struct control request;
	struct link_fds fds;
};

/* A client that waits for the measurement numbered `serial`, or a later one. */
struct enquiry {
	STAILQ_ENTRY(enquiry) link;
	uint64_t serial;
	struct return_address from;
};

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
		if (rc < 0 && rc != -EPIPE &&
		    rc != -ECONNRESET) /* it cannot be kept in step, so it is replaced */
			device_kill(device);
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
	struct control request = { .kind = CONTROL_MEASURE,
				   .in_turn = true,
				   .measure.serial = ++device->measurements };
	if (device->pid && !supervisor.stopping)
		device_send(device, &request, NULL);
}

int device_measure_for(struct device *device, const struct return_address *enquirer, struct error *err)
{
	if (device->enquiry_count == MAX_ENQUIRIES)
		return fail(err, -EBUSY, "request: %d are waiting for the device already; slow down",
			    MAX_ENQUIRIES);
	device_measure(device);
	struct enquiry *enquiry = allocate(sizeof *enquiry);
	*enquiry = (struct enquiry){ .serial = device->measurements, .from = *enquirer };
	STAILQ_INSERT_TAIL(&device->enquiries, enquiry, link);
	device->enquiry_count++;
	return 0;
}

static void answer_enquiries(struct device *device, uint64_t serial, const struct error *failure)
{
	struct enquiry *enquiry;
	while ((enquiry = STAILQ_FIRST(&device->enquiries)) && enquiry->serial <= serial) {
		if (failure)
			router_refuse(&enquiry->from, failure);
		else
			router_reply(&enquiry->from,
				     json_pack("{s:i, s:I}", "device", device->index, "memory_free",
					       (json_int_t)device->memory_free));
		STAILQ_REMOVE_HEAD(&device->enquiries, link);
		device->enquiry_count--;
		free(enquiry);
	}
}

void device_refuse_enquiries(struct device *device)
{
	answer_enquiries(device, UINT64_MAX, &device->reason);
}

/* A new worker's first measurement comes after all that it has to take up. */
static void measured(struct device *device, const struct control *answer)
{
	if (device->state != DEVICE_UP && !device->killed)
		device_came_up(device);
	device->memory_free = answer->measure.bytes;
	answer_enquiries(device, answer->measure.serial, NULL);
}

static void sensed(struct device *device, const struct device_sensors *sensors)
{
	device->sensors = *sensors;
	if (!sensors->xid)
		return;
	device->xid_count++;
	device->last_xid = sensors->xid;
	event(EVENT_XID, (int)device->index, NULL, "the driver reports Xid %u; see the kernel's log",
	      sensors->xid);
}

static void faulted(struct device *device, const struct error *why)
{
	device->fault = *why;
	device_kill(device);
}

static bool hear_worker(struct device *device)
{
	struct control answer;
	struct link_fds none;
	ssize_t got = link_receive(device->control, &answer, sizeof answer, &none, MSG_DONTWAIT);
	if (got == -ECONNRESET) /* it left requests unread, but its last words are still to come */
		return true;
	if (got != sizeof answer) {
		if (got != -EAGAIN) {
			sd_event_source_set_enabled(device->control_source, SD_EVENT_OFF);
			device_kill(device);
		}
		return false;
	}
	if (answer.kind == CONTROL_CREATE)
		device_progressed(device);
	if (answer.kind == CONTROL_START)
		device_opened(device, &answer);
	else if (answer.kind == CONTROL_MEASURE)
		measured(device, &answer);
	else if (answer.kind == CONTROL_SENSORS)
		sensed(device, &answer.sensors);
	else if (answer.kind == CONTROL_PING)
		device->pinged_ns = 0;
	else if (answer.kind == CONTROL_LOAD || answer.kind == CONTROL_ADOPT)
		plugins_answered(device, &answer.error);
	else if (answer.kind == CONTROL_BUSY)
		faults_watch(device);
	else if (answer.kind == CONTROL_FAULT)
		faulted(device, &answer.error);
	else
		object_answered(device->index, &answer);
	return true;
}

static int on_control(sd_event_source *source, int fd, uint32_t events, void *device)
{
	if (events & EPOLLOUT)
		flush_outbox(device);
	hear_worker(device);
	return 0;
}

void device_connect(struct device *device, int control)
{
	device->control = control;
	device->control_source = supervisor_watch(control, on_control, device);
	STAILQ_INIT(&device->outbox);
}

void device_disconnect(struct device *device)
{
	while (hear_worker(device))
		continue;
	while (!STAILQ_EMPTY(&device->outbox))
		drop_first_letter(device);
	sd_event_source_disable_unref(device->control_source);
	close(device->control);
}
