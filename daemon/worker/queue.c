#include "daemon/worker/queue.h"

#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "daemon/log.h"
#include "daemon/worker/worker.h"

struct queue_list open_queues = TAILQ_HEAD_INITIALIZER(open_queues);
struct queue_list awake_queues = TAILQ_HEAD_INITIALIZER(awake_queues);
static struct queue_list waiting_queues = TAILQ_HEAD_INITIALIZER(waiting_queues);

static const struct error stopped = { -ESHUTDOWN, "the daemon is stopping" };
static bool stopping;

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
	if (queue->state == QUEUE_AWAKE || queue->state == QUEUE_ENDED)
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
	bool waits = queue->planned && queue->plan.kind == PLAN_WAIT;
	if (queue->state == QUEUE_DROWSY) {
		set_state(queue, waits ? QUEUE_WAITING : QUEUE_ASLEEP);
	} else if (!queue->idle_since) {
		queue->idle_since = now;
	} else if (queue->state == QUEUE_AWAKE && now - queue->idle_since >= RING_PATIENCE) {
		ring_arm(waits ? &queue_awaited(queue)->watched : &queue->ring->worker_asleep);
		set_state(queue, QUEUE_DROWSY);
	}
}

static void close_queue(struct queue *queue, const struct error *why)
{
	ring_close(queue->ring, why);
	ring_fence();
	queue_refresh(queue);
	queue->closed = true;
	queue_wake(queue);
}

struct queue *queue_open(struct object *object)
{
	struct queue *queue = allocate(sizeof *queue);
	queue->object = object;
	queue->ring = object->ring;
	queue->depth = object->spec.depth;
	queue->bell = object->fds.fd[1];
	queue->ledger = &worker.ledger->queues[object->spec.ledger_entry];
	queue->window = queue->ledger->windows;
	queue->state = QUEUE_ASLEEP;
	STAILQ_INIT(&queue->holds);
	STAILQ_INIT(&queue->flights);
	TAILQ_INSERT_TAIL(&open_queues, queue, open_link);
	worker_watch(queue->bell, EPOLLIN, object->spec.handle);
	queue_wake(queue);
	if (stopping)
		close_queue(queue, &stopped);
	return queue;
}

void queue_drop_jobs(struct queue *queue)
{
	static const struct error freed = { -ECANCELED, "the queue was freed" };
	ring_close(queue->ring, &freed);
	queue->closed = true;
	queue->submitted = queue->taken;
	queue->planned = false;
	queue_wake(queue);
}

void queue_refresh(struct queue *queue)
{
	if (queue->closed)
		return;
	uint64_t submitted = atomic_load_explicit(&queue->ring->submitted, memory_order_acquire);
	if (submitted >= queue->submitted && submitted - queue->committed <= queue->depth) {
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

bool queue_hold(struct queue *queue, struct hold *hold)
{
	queue_refresh(queue);
	hold->queue = queue->object->spec.handle;
	/* Pieces of a dropped job may still be running, so a closed queue holds on until it ends. */
	hold->count = queue->closed ? UINT64_MAX : queue->submitted;
	if (hold->count == queue->committed)
		return false;
	STAILQ_INSERT_TAIL(&queue->holds, hold, link);
	return true;
}

void queue_judge(struct queue *queue, uint64_t number, uint64_t now, const struct error *error)
{
	struct slot *slot = queue_slot(queue, number);
	slot->verdict = (struct verdict){ .code = error ? error->code : 0, .started_ns = now };
	if (error) {
		snprintf(slot->message, sizeof slot->message, "%s", error->message);
		ledger_add(queue->ledger->errors, 1);
	}
}

static struct ledger_window *current_window(struct queue *queue, uint64_t now)
{
	struct ledger_window *window = queue->window;
	if (ledger_get(window->second) == now / SECOND)
		return window;
	window = queue->window = &queue->ledger->windows[window == queue->ledger->windows];
	ledger_set(window->jobs, 0);
	ledger_set(window->bytes, 0);
	for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
		ledger_set(window->latency[i], 0);
	ledger_set(window->second, now / SECOND);
	return window;
}

void queue_count_bytes(struct queue *queue, uint64_t bytes, uint64_t now)
{
	struct ledger_window *window = current_window(queue, now);
	ledger_add(window->bytes, bytes);
}

static void drop_holds(struct queue *queue, uint64_t count)
{
	struct hold *hold;
	while ((hold = STAILQ_FIRST(&queue->holds)) && hold->count <= count) {
		STAILQ_REMOVE_HEAD(&queue->holds, link);
		object_drop_hold(hold);
	}
}

static void nudge_watchers(struct queue *queue)
{
	if (ring_disarm(&queue->ledger->watched))
		eventfd_write(worker.nudge, 1);
}

static void end_queue(struct queue *queue)
{
	atomic_store_explicit(&queue->ledger->ended, 1, memory_order_release);
	ring_fence();
	nudge_watchers(queue);
	worker_unwatch(queue->bell);
	shutdown(queue->bell, SHUT_RDWR);
	set_state(queue, QUEUE_ENDED);
	TAILQ_REMOVE(&open_queues, queue, open_link);
	drop_holds(queue, UINT64_MAX);
}

void queue_commit(struct queue *queue, uint64_t count, uint64_t now)
{
	if (count > queue->committed) {
		struct ledger_window *window = current_window(queue, now);
		ledger_add(window->jobs, count - queue->committed);
		for (; queue->committed < count; queue->committed++) {
			struct slot *slot = queue_slot(queue, queue->committed);
			slot->verdict.finished_ns = now;
			unsigned bucket = latency_bucket(now - slot->job.submitted_ns);
			ledger_add(window->latency[bucket], 1);
		}
		atomic_store_explicit(&queue->ledger->committed, count, memory_order_release);
		ring_advance(&queue->ring->completed, count, &queue->ring->client_asleep, queue->bell);
		nudge_watchers(queue);
		drop_holds(queue, count);
	}
	if (queue->closed && count == queue->submitted && STAILQ_EMPTY(&queue->flights) &&
	    queue->state != QUEUE_ENDED)
		end_queue(queue);
}

void queue_rung(uint64_t handle)
{
	struct object *object = object_at(handle);
	if (!object)
		return;
	if (!bell_drain(object->queue->bell))
		worker_unwatch(object->queue->bell);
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

void queues_stop(void)
{
	stopping = true;
	struct queue *queue;
	TAILQ_FOREACH(queue, &open_queues, open_link)
		close_queue(queue, &stopped);
}
