#include "daemon/worker/feed.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "daemon/log.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"

struct subscriber {
	LIST_ENTRY(subscriber) link;
	struct object *object;
	struct queue *queue;
	uint64_t first; /* it sees no job below this */
};

static struct slot *slot_of(const struct subscriber *subscriber, uint64_t number)
{
	return ring_slot(subscriber->object->ring, subscriber->object->spec.depth, number);
}

static void hang_up(struct object *subscription)
{
	static const struct error gone = { -EPIPE, "the producer has gone, and that was its last frame" };
	ring_close(subscription->ring, &gone);
	shutdown(subscription->fds.fd[BELL_FD], SHUT_RDWR);
}

void feed_attach(struct object *subscription)
{
	const struct object *published = object_at(subscription->spec.queue);
	struct queue *queue = published ? published->queue : NULL;
	if (!queue || queue->state == QUEUE_ENDED) {
		hang_up(subscription);
		return;
	}
	struct ring *ring = subscription->ring;
	struct subscriber *subscriber = subscription->subscriber = allocate(sizeof *subscriber);
	*subscriber = (struct subscriber){ .object = subscription, .queue = queue };
	if (subscription->spec.established) {
		subscriber->first = MAX(ring->completed, queue->committed);
		ring_complete(ring, subscriber->first, subscription->fds.fd[BELL_FD]);
	} else {
		subscriber->first = queue->taken + (queue->stage == STAGE_ADMITTED ? queue->plan.jobs : 0);
		ring->released = ring->intact = ring->completed = subscriber->first;
	}
	LIST_INSERT_HEAD(&queue->subscribers, subscriber, link);
	worker_watch(subscription->fds.fd[BELL_FD], EPOLLIN, subscription->spec.handle);
	queue_wake(queue);
}

void feed_detach(struct object *subscription)
{
	struct subscriber *subscriber = subscription->subscriber;
	if (subscription->spec.is_writer)
		subscriber->queue->notices |= NOTICE_WRITER_LEFT;
	queue_wake(subscriber->queue);
	worker_unwatch(subscription->fds.fd[BELL_FD]);
	LIST_REMOVE(subscriber, link);
	free(subscriber);
	subscription->subscriber = NULL;
}

void feed_end(struct queue *queue)
{
	for (struct subscriber *subscriber = LIST_FIRST(&queue->subscribers), *next; subscriber;
	     subscriber = next) {
		next = LIST_NEXT(subscriber, link);
		hang_up(subscriber->object);
		feed_detach(subscriber->object);
	}
}

bool feed_has_writer(const struct queue *queue)
{
	const struct subscriber *subscriber;
	LIST_FOREACH(subscriber, &queue->subscribers, link)
		if (subscriber->object->spec.is_writer)
			return true;
	return false;
}

static struct range output_of(const struct subscriber *subscriber, const struct task *task)
{
	struct range output = { 0 };
	for (unsigned i = 0; task && i < task->operand_count; i++) {
		const struct operand *operand = &task->operands[i];
		if (operand->access & KERNEL_WRITE &&
		    object_of(operand->memory)->spec.handle == subscriber->object->spec.region)
			output = range_join(output, operand_range(operand));
	}
	return output;
}

/* The count of jobs that must be out of use before job `number` takes its slot and writes `output`, or
 * `in_use_from` if that is higher. */
static uint64_t must_be_done(const struct subscriber *subscriber, uint64_t in_use_from, uint64_t number,
			     struct range output)
{
	uint32_t depth = subscriber->object->spec.depth;
	uint64_t done = MAX(in_use_from, number < depth ? 0 : number + 1 - depth);
	for (uint64_t count = number; output.begin < output.end && count > done; count--) {
		struct job_output earlier = slot_of(subscriber, count - 1)->job.output;
		if (ranges_overlap(output, (struct range){ earlier.offset, earlier.offset + earlier.size }))
			return count;
	}
	return done;
}

bool feed_admits(struct queue *queue, uint64_t number, const struct task *task)
{
	const struct subscriber *subscriber;
	LIST_FOREACH(subscriber, &queue->subscribers, link) {
		uint64_t released =
			atomic_load_explicit(&subscriber->object->ring->released, memory_order_acquire);
		if (subscriber->object->spec.is_writer &&
		    must_be_done(subscriber, released, number, output_of(subscriber, task)) > released)
			return false;
	}
	return true;
}

void feed_accept(struct queue *queue, uint64_t number, const struct task *task)
{
	const struct subscriber *subscriber;
	LIST_FOREACH(subscriber, &queue->subscribers, link) {
		struct ring *ring = subscriber->object->ring;
		struct range output = output_of(subscriber, task);
		if (!subscriber->object->spec.is_writer) {
			ring->intact = must_be_done(subscriber, ring->intact, number, output);
			ring_fence();
		}
		slot_of(subscriber, number)->job.output =
			(struct job_output){ output.begin, output.end - output.begin };
	}
}

void feed_copy_verdicts(struct queue *queue, uint64_t count)
{
	const struct subscriber *subscriber;
	LIST_FOREACH(subscriber, &queue->subscribers, link) {
		for (uint64_t number = MAX(queue->committed, subscriber->first); number < count; number++) {
			const struct slot *from = queue_slot(queue, number);
			struct slot *to = slot_of(subscriber, number);
			to->verdict = from->verdict;
			to->job.tag = from->job.tag;
			to->job.submitted_ns = from->job.submitted_ns;
			if (to->verdict.result_count)
				memcpy(to->results, from->results, sizeof to->results);
			if (to->verdict.code)
				memcpy(to->message, from->message, sizeof to->message);
		}
	}
}

void feed_announce(struct queue *queue, uint64_t count)
{
	const struct subscriber *subscriber;
	LIST_FOREACH(subscriber, &queue->subscribers, link) {
		struct object *object = subscriber->object;
		if (count > subscriber->first)
			ring_complete(object->ring, count, object->fds.fd[BELL_FD]);
	}
}

void feed_arm(struct queue *queue)
{
	const struct subscriber *subscriber;
	LIST_FOREACH(subscriber, &queue->subscribers, link)
		if (subscriber->object->spec.is_writer)
			ring_arm(&subscriber->object->ring->worker_asleep);
}

void feed_rung(struct subscriber *subscriber)
{
	int bell = subscriber->object->fds.fd[BELL_FD];
	if (!bell_drain(bell))
		worker_unwatch(bell);
	queue_wake(subscriber->queue);
}
