#include "daemon/supervisor/faults.h"

#include <inttypes.h>

#include "daemon/supervisor/config.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/memory.h"
#include "daemon/supervisor/queues.h"
#include "proto/ring.h"

static int on_deadline(sd_event_source *timer, uint64_t time, void *device)
{
	faults_watch(device);
	return 0;
}

void faults_watch(struct device *device)
{
	struct ledger_device *ledger = &supervisor.ledger->devices[device->index];
	device->deadline_source = sd_event_source_disable_unref(device->deadline_source);
	if (!ledger_get(ledger->busy_since))
		ring_arm(&ledger->unwatched);
	uint64_t busy_since = ledger_get(ledger->busy_since);
	uint64_t since = busy_since ? busy_since : device->stopped_ns;
	if (!since)
		return;

	uint64_t now = clock_now();
	if (now < since + config.deadline_ns) {
		supervisor_after(&device->deadline_source, since + config.deadline_ns - now, on_deadline,
				 device);
		return;
	}
	/* A job is not at fault for a worker that somebody has stopped. */
	if (!device->stopped_ns)
		fail(&device->fault, -ETIME, "a job ran past the deadline of %g s (--deadline)",
		     (double)config.deadline_ns / SECOND);
	device_kill(device);
}

void faults_probe(struct device *device)
{
	if (device->state != DEVICE_UP)
		return;
	if (!device->pinged_ns) {
		device->pinged_ns = clock_now();
		device_send(device, &(struct control){ .kind = CONTROL_PING }, NULL);
	} else if (!ledger_get(supervisor.ledger->devices[device->index].busy_since) &&
		   clock_now() - device->pinged_ns > 2 * config.deadline_ns) {
		device_kill(device);
	}
}

static void cut_off(struct client *client)
{
	event(EVENT_CUT_OFF, NO_DEVICE, client, "is cut off after %u faults", client->faults);
	client->cut_off = true;
	const struct object *object;
	TAILQ_FOREACH(object, &client->objects, client_link)
		if (object->spec.kind == OBJECT_QUEUE)
			queue_ledger(object)->cut_off = true;
}

static void blame(const struct device *device, const struct object *queue, uint64_t number)
{
	struct ledger_queue *ledger = queue_ledger(queue);
	fail(&ledger->blame, device->fault.code == -ETIME ? -ETIME : -EFAULT,
	     "this job is to blame for a fault of the device, which came again when it ran alone: %s",
	     device->fault.message);
	ledger->blamed = number + 1;
	ledger->cut_off |= ++ledger->faults >= config.max_faults; /* it may have outlived its client */
	struct client *client = queue->client;
	if (!client)
		return;
	event(EVENT_BLAMED, (int)device->index, client, "is to blame, by job %" PRIu64 " of its queue",
	      number);
	if (++client->faults >= config.max_faults && !client->cut_off)
		cut_off(client);
}

bool faults_inquest(struct device *device)
{
	struct ledger_device *ledger = &supervisor.ledger->devices[device->index];
	uint32_t suspect_entry = device->fault.code ? ledger->suspect_entry : 0;
	const struct object *object;
	TAILQ_FOREACH(object, &objects, link) {
		if (object->spec.kind == OBJECT_BUFFER && object->spec.device == device->index)
			buffer_settle_mirror(object);
		if (object->spec.kind != OBJECT_QUEUE || object->spec.device != device->index ||
		    !device->fault.code)
			continue;
		queue_ledger(object)->suspects = queue_ledger(object)->started;
		if (object->spec.ledger_entry + 1 == suspect_entry)
			blame(device, object, ledger->suspect_job);
	}
	ledger->suspect_entry = 0;
	ledger->busy_since = 0;
	device->deadline_source = sd_event_source_disable_unref(device->deadline_source);
	return suspect_entry;
}
