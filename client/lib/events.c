/* An event is a queue and a count of its jobs. Recording replaces the pair, and a wait copies it. */
#include <stdlib.h>

#include "client/lib/queue.h"
#include "client/lib/tasks.h"

struct mark {
	gpujob_queue *queue; /* a reference; NULL if there is nothing to wait for */
	uint64_t count;
};

struct gpujob_event {
	LIST_ENTRY(gpujob_event) link;
	gpujob *client;
	pthread_mutex_t lock;
	struct mark mark;
};

int gpujob_event_new(gpujob *client, gpujob_event **out, gpujob_error *err)
{
	int rc = client_check(client, err);
	if (rc < 0)
		return rc;
	gpujob_event *event = malloc(sizeof *event);
	if (!event)
		return fail(err, -ENOMEM, "no memory for an event");
	*event = (gpujob_event){ .client = client, .lock = PTHREAD_MUTEX_INITIALIZER };
	client_adopt(client, events, event);
	*out = event;
	return 0;
}

void gpujob_event_free(gpujob_event *event)
{
	if (!event || event->client->inherited)
		return;
	client_forget(event);
	queue_unref(event->mark.queue);
	free(event);
}

void events_discard(gpujob *client)
{
	for (gpujob_event *event = LIST_FIRST(&client->events), *next; event; event = next) {
		next = LIST_NEXT(event, link);
		gpujob_event_free(event);
	}
}

void gpujob_event_record(gpujob_event *event, gpujob_queue *queue)
{
	struct mark mark = { queue_ref(queue), queue_count(queue) };
	if (queue->blocking) /* another thread's job may be running */
		queue_await(queue, mark.count, NEVER, NULL);
	pthread_mutex_lock(&event->lock);
	gpujob_queue *before = event->mark.queue;
	event->mark = mark;
	pthread_mutex_unlock(&event->lock);
	queue_unref(before);
}

bool gpujob_event_is_complete(gpujob_event *event)
{
	pthread_mutex_lock(&event->lock);
	bool complete = !event->mark.queue || queue_reached(event->mark.queue, event->mark.count);
	pthread_mutex_unlock(&event->lock);
	return complete;
}

static struct mark newest_mark(gpujob_event *event)
{
	pthread_mutex_lock(&event->lock);
	struct mark mark = { queue_ref(event->mark.queue), event->mark.count };
	pthread_mutex_unlock(&event->lock);
	return mark;
}

int gpujob_event_wait(gpujob_event *event, int timeout_ms, gpujob_error *err)
{
	struct mark mark = newest_mark(event);
	int rc = mark.queue ? queue_await(mark.queue, mark.count, deadline_after(timeout_ms), err) : 0;
	queue_unref(mark.queue);
	return rc;
}

static int await_mark(void *argument, gpujob_error *err)
{
	const struct mark *mark = argument;
	return queue_await(mark->queue, mark->count, NEVER, err);
}

static void drop_mark(void *mark)
{
	queue_unref(((struct mark *)mark)->queue);
	free(mark);
}

/* A ZeroMQ queue's completions reach this process later than they would release a wait in the daemon, and
 * its event would then look pending after the jobs that waited for it. */
static int submit_wait_in_client(gpujob_queue *queue, uint64_t tag, gpujob_queue *target, uint64_t count,
				 gpujob_error *err)
{
	struct mark *mark = malloc(sizeof *mark);
	if (!mark)
		return fail(err, -ENOMEM, "no memory for a wait");
	*mark = (struct mark){ queue_ref(target), count };
	return tasks_submit(queue, tag, (struct task_kind){ await_mark, drop_mark, .early = true }, mark,
			    err);
}

int queue_submit_wait(gpujob_queue *queue, uint64_t tag, gpujob_queue *target, uint64_t count,
		      gpujob_error *err)
{
	if (!target || queue_reached(target, count))
		return gpujob_nop(queue, tag, err);
	if (target->transport == GPUJOB_ZEROMQ && target->client == queue->client)
		return submit_wait_in_client(queue, tag, target, count, err);

	struct job *job;
	int rc = queue_reserve(queue, tag, JOB_WAIT, &job, err);
	if (rc < 0)
		return rc;

	pthread_rwlock_rdlock(&target->naming);
	job->wait = (struct job_wait){ target->handle, count };
	if (queue_reached(target, count)) /* the target may be gone from the daemon by now */
		job->op = JOB_NOP;
	queue_publish(queue);
	pthread_rwlock_unlock(&target->naming);
	return queue_unlock(queue, err);
}

int gpujob_wait_for(gpujob_queue *queue, uint64_t tag, gpujob_event *event, gpujob_error *err)
{
	struct mark mark = newest_mark(event);
	int rc = queue_submit_wait(queue, tag, mark.queue, mark.count, err);
	queue_unref(mark.queue);
	return rc;
}

int gpujob_device_wait(gpujob *client, int device, int timeout_ms, gpujob_error *err)
{
	int rc = device_resolve(client, &device, err);
	if (rc < 0)
		return rc;

	size_t count = 0;
	gpujob_queue *queue;
	pthread_mutex_lock(&client->objects_lock);
	LIST_FOREACH(queue, &client->queues, link)
		count++;
	struct mark *marks = calloc(count + 1, sizeof *marks);
	struct mark *end = marks;
	LIST_FOREACH(queue, &client->queues, link)
		if (marks && queue->device == device && !queue->hidden)
			*end++ = (struct mark){ queue_ref(queue), queue_count(queue) };
	pthread_mutex_unlock(&client->objects_lock);
	if (!marks)
		return fail(err, -ENOMEM, "no memory for the list of queues");

	uint64_t deadline = deadline_after(timeout_ms);
	for (struct mark *mark = marks; mark < end; mark++) {
		rc = rc < 0 ? rc : queue_await(mark->queue, mark->count, deadline, err);
		queue_unref(mark->queue);
	}
	free(marks);
	return rc;
}
