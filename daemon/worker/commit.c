#include "daemon/worker/commit.h"

#include <string.h>

#include "daemon/worker/feed.h"
#include "daemon/worker/keep.h"
#include "proto/minmax.h"

void commit_judge(struct queue *queue, uint64_t number, uint64_t now, const struct error *error)
{
	struct slot *slot = queue_slot(queue, number);
	slot->verdict = (struct verdict){ .code = error ? error->code : 0, .started_ns = now };
	if (error)
		snprintf(slot->message, sizeof slot->message, "%s", error->message);
}

static struct ledger_window *current_window(struct queue *queue, uint64_t now)
{
	struct ledger_window *window = queue->window;
	if (ledger_get(window->second) >= now / SECOND)
		return window;
	window = queue->window = &queue->ledger->windows[window == queue->ledger->windows];
	ledger_set(window->jobs, 0);
	ledger_set(window->bytes, 0);
	for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
		ledger_set(window->latency[i], 0);
	ledger_set(window->second, now / SECOND);
	return window;
}

void commit_count_bytes(struct queue *queue, uint64_t bytes, uint64_t now)
{
	struct ledger_window *window = current_window(queue, now);
	ledger_add(window->bytes, bytes);
}

static void finish_verdicts(struct queue *queue, uint64_t count, uint64_t now)
{
	struct ledger_window *window = current_window(queue, now);
	ledger_add(window->jobs, count - queue->committed);
	for (uint64_t number = queue->committed; number < count; number++) {
		struct slot *slot = queue_slot(queue, number);
		slot->verdict.finished_ns = now;
		slot->verdict.notices = queue->notices;
		queue->notices = 0;
		unsigned bucket = latency_bucket(now - slot->job.submitted_ns);
		ledger_add(window->latency[bucket], 1);
		if (slot->verdict.code)
			ledger_add(queue->ledger->errors, 1);
	}
	feed_copy_verdicts(queue, count);
}

static void announce(struct queue *queue, uint64_t count)
{
	queue->committed = count;
	feed_announce(queue, count);
	ring_complete(queue->ring, count, queue->bell);
	queue_nudge_watchers(queue);

	unsigned done = 0;
	while (done < queue->input_count && queue->inputs[done].count <= count)
		done++;
	queue->input_count -= done;
	if (queue->input_count)
		memmove(queue->inputs, queue->inputs + done, queue->input_count * sizeof *queue->inputs);
	queue_drop_holds(queue, count);
}

void commit(struct queue *queue, uint64_t count, uint64_t now)
{
	if (!SLIST_EMPTY(&queue->unsaved))
		count = MIN(count, queue->unsaved_from);
	if (count > queue->committed) {
		finish_verdicts(queue, count, now);
		atomic_store_explicit(&queue->ledger->committed, count, memory_order_release);
		announce(queue, count);
	}
	if (queue->closed && queue->committed == queue->submitted && queue->state != QUEUE_ENDED)
		queue_end(queue);
}

void commit_batch(struct queue *queue, uint64_t now)
{
	finish_verdicts(queue, queue->taken, now);
	keep_before_commit(queue, queue->taken);
	queue->ledger->committed = queue->taken;
	keep_after_commit(queue);
	announce(queue, queue->taken);
}
