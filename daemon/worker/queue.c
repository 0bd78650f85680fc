#include "daemon/worker/queue.h"

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "daemon/log.h"
#include "daemon/worker/feed.h"
#include "daemon/worker/share.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"

struct queue_list open_queues = TAILQ_HEAD_INITIALIZER(open_queues);
struct queue_list awake_queues = TAILQ_HEAD_INITIALIZER(awake_queues);
static struct queue_list waiting_queues = TAILQ_HEAD_INITIALIZER(waiting_queues);

static const struct error stopped = { -ESHUTDOWN, "the daemon is stopping" };
static bool stopping;

/* ---- sleeping and waking ---- */

static struct queue_list *list_for(enum queue_state state)
{
	if (state == QUEUE_AWAKE || state == QUEUE_DROWSY)
		return &awake_queues;
	return state == QUEUE_WAITING ? &waiting_queues : NULL;
}

static void set_state(struct queue *queue, enum queue_state state)
{
	struct queue_list *from = list_for(queue->state);
	struct queue_list *to = list_for(state);
	queue->state = state;
	if (from && from != to)
		TAILQ_REMOVE(from, queue, state_link);
	if (to && from != to)
		TAILQ_INSERT_TAIL(to, queue, state_link);
}

void queue_wake(struct queue *queue)
{
	queue->idle_since = 0;
	if (queue->state == QUEUE_AWAKE || queue->state == QUEUE_PAUSED || queue->state == QUEUE_ENDED)
		return;
	atomic_store_explicit(&queue->ring->worker_asleep, 0, memory_order_relaxed);
	set_state(queue, QUEUE_AWAKE);
}

struct ledger_queue *queue_awaited(const struct queue *queue)
{
	/* The wait holds its target in the table. */
	return &worker.ledger->queues[object_at(queue->plan.wait.queue)->spec.ledger_entry];
}

void queue_idle(struct queue *queue, uint64_t now)
{
	bool waits = queue->stage == STAGE_PLANNED && queue->plan.kind == PLAN_WAIT;
	if (!queue->idle_since) {
		queue_wake(queue);
		queue->idle_since = now;
	} else if (queue->state == QUEUE_DROWSY) {
		set_state(queue, waits ? QUEUE_WAITING : QUEUE_ASLEEP);
	} else if (queue->state == QUEUE_AWAKE && now >= queue->idle_since + RING_PATIENCE) {
		ring_arm(waits ? &queue_awaited(queue)->watched : &queue->ring->worker_asleep);
		if (queue->taken < queue->submitted)
			feed_arm(queue);
		set_state(queue, QUEUE_DROWSY);
	}
}

void queue_nudge_watchers(struct queue *queue)
{
	if (ring_disarm(&queue->ledger->watched))
		eventfd_write(worker.nudge, 1);
}

void queue_rung(uint64_t handle)
{
	struct object *object = object_at(handle);
	if (object && object->subscriber)
		feed_rung(object->subscriber);
	if (!object || !object->queue)
		return;
	if (!bell_drain(object->queue->bell))
		worker_unwatch(object->queue->bell);
	else if (object->queue->state == QUEUE_ASLEEP)
		share_note_light(object->queue, clock_now());
	queue_wake(object->queue);
}

void queues_nudged(void)
{
	/* The nudge used up the request of a drowsy queue too, so that must ask again. */
	struct queue *queue;
	TAILQ_FOREACH(queue, &awake_queues, state_link)
		if (queue->state == QUEUE_DROWSY)
			queue_wake(queue);
	while ((queue = TAILQ_FIRST(&waiting_queues)))
		queue_wake(queue);
}

/* ---- opening and closing ---- */

static void close_queue(struct queue *queue, const struct error *why)
{
	ring_close(queue->ring, why);
	ring_fence();
	queue_refresh(queue);
	queue->closed = true;
	queue_wake(queue);
}

/* Goes on from what the ledger says, which for a new queue is all zeros. */
static void take_over(struct queue *queue)
{
	const struct ledger_queue *ledger = queue->ledger;
	queue->committed = queue->taken = queue->submitted = ledger->committed;
	queue->interrupted = ledger->started;
	queue->suspects = ledger->suspects;
	queue->window = &queue->ledger->windows[ledger->windows[1].second > ledger->windows[0].second];
	/* The last worker may have died between the counters, or before it rang. */
	queue->ring->completed = queue->committed;
	if (queue->committed)
		bell_ring(queue->bell);
	eventfd_write(worker.nudge, queue->object->spec.established);

	if (ledger->ended || ledger->cut_off) {
		static const struct error cut_off = { -EPERM, CUT_OFF_MESSAGE };
		close_queue(queue, &cut_off);
		queue->submitted = MAX(queue->committed, MIN(queue->submitted, ledger->blamed));
	}
}

struct queue *queue_open(struct object *object)
{
	struct queue *queue = allocate(sizeof *queue);
	queue->object = object;
	queue->ring = object->ring;
	queue->depth = object->spec.depth;
	queue->bell = object->fds.fd[BELL_FD];
	queue->ledger = &worker.ledger->queues[object->spec.ledger_entry];
	STAILQ_INIT(&queue->holds);
	STAILQ_INIT(&queue->flights);
	TAILQ_INSERT_TAIL(&open_queues, queue, open_link);
	share_join(queue);
	take_over(queue);
	worker_watch(queue->bell, EPOLLIN, object->spec.handle);
	if (stopping)
		close_queue(queue, &stopped);
	if (!object->spec.established)
		queue_resume(queue);
	return queue;
}

void queue_resume(struct queue *queue)
{
	if (queue->state == QUEUE_PAUSED)
		set_state(queue, QUEUE_AWAKE);
}

void queue_drop_jobs(struct queue *queue)
{
	queue->closed = true;
	if (queue->stage != STAGE_ADMITTED)
		queue->stage = STAGE_NONE;
	queue->submitted = queue->taken + (queue->stage == STAGE_ADMITTED ? queue->plan.jobs : 0);
	queue_wake(queue);
}

void queue_abandon(struct queue *queue)
{
	static const struct error freed = { -ECANCELED, "the queue was freed" };
	close_queue(queue, &freed);
	queue->abandoned = true;
	if (!feed_has_writer(queue))
		queue_drop_jobs(queue);
	queue_resume(queue);
}

void queue_refresh(struct queue *queue)
{
	if (queue->closed)
		return;
	uint64_t submitted = atomic_load_explicit(&queue->ring->submitted, memory_order_acquire);
	if (submitted >= queue->submitted && submitted - queue->committed <= queue->depth) {
		if (submitted > queue->submitted) /* a drowsy queue has not asked its writers to wake it */
			queue_wake(queue);
		queue->submitted = submitted;
		return;
	}
	struct error why;
	fail(&why, -EPROTO, "the ring was overwritten: its count of jobs went from %" PRIu64 " to %" PRIu64,
	     queue->submitted, submitted);
	atomic_store(&queue->ring->closed, 0);
	ring_close(queue->ring, &why);
	queue_drop_jobs(queue);
}

void queues_stop(void)
{
	stopping = true;
	struct queue *queue;
	TAILQ_FOREACH(queue, &open_queues, open_link)
		close_queue(queue, &stopped);
}

void queue_end(struct queue *queue)
{
	atomic_store_explicit(&queue->ledger->ended, 1, memory_order_release);
	ring_fence();
	queue_nudge_watchers(queue);
	worker_unwatch(queue->bell);
	shutdown(queue->bell, SHUT_RDWR);
	set_state(queue, QUEUE_ENDED);
	TAILQ_REMOVE(&open_queues, queue, open_link);
	feed_end(queue);
	share_leave(queue);
	queue_drop_holds(queue, UINT64_MAX);
}

/* ---- holds ---- */

bool queue_hold(struct queue *queue, struct hold *hold)
{
	queue_refresh(queue);
	hold->queue = queue->object->spec.handle;
	hold->count = hold->object == queue->object ? UINT64_MAX : queue->submitted;
	if (hold->count == queue->committed)
		return false;
	STAILQ_INSERT_TAIL(&queue->holds, hold, link);
	return true;
}

void queue_drop_holds(struct queue *queue, uint64_t count)
{
	struct hold *hold;
	while ((hold = STAILQ_FIRST(&queue->holds)) && hold->count <= count) {
		STAILQ_REMOVE_HEAD(&queue->holds, link);
		object_drop_hold(hold);
	}
}
