#include "daemon/worker/scheduler.h"

#include "daemon/worker/admit.h"
#include "daemon/worker/commit.h"
#include "daemon/worker/feed.h"
#include "daemon/worker/keep.h"
#include "daemon/worker/lanes.h"
#include "daemon/worker/share.h"
#include "daemon/worker/validate.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"

/* Jobs that need no device are completed in groups of at most this, so that their client can go on. */
enum { MAX_INSTANT_JOBS = 64 };

#define PAUSE_PER_JOB (MICROSECOND / 8)
#define LONGEST_PAUSE (4 * MICROSECOND)

/* ---- taking jobs ---- */

static int plan_next_job(struct queue *queue, struct error *err)
{
	if (queue->taken + 1 == ledger_get(queue->ledger->blamed))
		return fail(err, queue->ledger->blame.code, "%s", queue->ledger->blame.message);
	return validate(queue, queue->taken, &queue->plan, err);
}

/* ADMIT_GO when the planned job can start or, if it needs no device, is done. */
static int judge_plan(struct queue *queue, struct error *err)
{
	const struct plan *plan = &queue->plan;
	if (plan->kind == PLAN_TASK)
		return admit(queue, queue->taken, plan, err);
	if (plan->kind == PLAN_GATE)
		return atomic_load_explicit(&queue->ring->opened, memory_order_acquire) > queue->taken;
	if (plan->kind == PLAN_NOTHING)
		return ADMIT_GO;

	struct ledger_queue *awaited = queue_awaited(queue);
	bool ended = atomic_load_explicit(&awaited->ended, memory_order_acquire);
	/* Its ring lags its ledger, and the client must not see a wait end before the jobs that it awaits. */
	bool announced = ended || object_at(plan->wait.queue)->ring->completed >= plan->wait.count;
	if (announced && atomic_load_explicit(&awaited->committed, memory_order_acquire) >= plan->wait.count)
		return ADMIT_GO;
	return ended ? fail(err, -ECANCELED, "queue: it ended before it reached the awaited count")
		     : ADMIT_WAIT;
}

/* A dead producer's last jobs run for its writer, but not past one whose inputs will never come. */
static bool is_dead_end(const struct queue *queue, int outcome)
{
	enum plan_kind kind = queue->plan.kind;
	return queue->abandoned &&
	       ((kind == PLAN_GATE && outcome == ADMIT_WAIT) || (kind == PLAN_WAIT && outcome < 0));
}

/* Returns whether anything changed. Leaves the queue's stage at STAGE_NONE if it can take another. */
static bool take_job(struct queue *queue, uint64_t now)
{
	struct error err;
	bool is_new = queue->stage == STAGE_NONE;
	int outcome = is_new ? plan_next_job(queue, &err) : 0;
	if (outcome == 0)
		outcome = judge_plan(queue, &err);
	queue->stage = STAGE_PLANNED;
	if (is_dead_end(queue, outcome)) {
		queue_drop_jobs(queue);
		return true;
	}
	if (outcome == ADMIT_WAIT)
		return is_new;

	share_demand(queue, now);
	if (outcome == ADMIT_GO && queue->plan.kind == PLAN_TASK) {
		admit_accept(queue, queue->taken, &queue->plan);
		queue->stage = STAGE_ADMITTED;
		return true;
	}
	if (outcome < 0)
		admit_reject(queue, queue->taken);
	feed_accept(queue, queue->taken, NULL);
	commit_judge(queue, queue->taken++, now, outcome < 0 ? &err : NULL);
	queue->stage = STAGE_NONE;
	return true;
}

static bool take_jobs(struct queue *queue, uint64_t now)
{
	bool moved = false;
	for (unsigned budget = MAX_INSTANT_JOBS; budget && queue->stage != STAGE_ADMITTED; budget--) {
		if (queue->taken == queue->submitted || keep_batch_is_full(queue) ||
		    !feed_admits(queue, queue->taken, NULL))
			break;
		moved |= take_job(queue, now);
		if (queue->stage != STAGE_NONE)
			break;
	}
	return moved;
}

/* A batch ends when its queue has nothing more to start and nothing in flight. */
static bool save_batch(struct queue *queue, uint64_t now)
{
	if (SLIST_EMPTY(&queue->unsaved) || queue->stage == STAGE_ADMITTED || !STAILQ_EMPTY(&queue->flights))
		return false;
	if (keep_plan_save(queue))
		queue->stage = STAGE_ADMITTED;
	else
		commit_batch(queue, now);
	return true;
}

/* Each look takes the counter out of the client's cache, which holds up its next job for as long as
 * several take. So the more jobs are known, the later the next look comes, but well before the ring can fill.
 */
static uint64_t pause_between_looks(const struct queue *queue)
{
	uint64_t jobs = queue->submitted - queue->taken;
	uint64_t worth_waiting = MIN(jobs, queue->depth / 8) * PAUSE_PER_JOB;
	return jobs > 1 ? MAX(RING_SPIN, MIN(worth_waiting, LONGEST_PAUSE)) : 0;
}

static void look_for_jobs(struct queue *queue, uint64_t *now)
{
	uint64_t known = queue->submitted;
	queue_refresh(queue);
	if (queue->submitted <= known)
		return;
	for (uint64_t number = known; number < MIN(queue->submitted, known + MAX_INSTANT_JOBS); number++)
		slot_claim(queue_slot(queue, number));
	*now = clock_now(); /* so that no job starts before it was submitted */
	queue->next_look = *now + pause_between_looks(queue);
}

static bool serve_queue(struct queue *queue, uint64_t *now)
{
	if (*now >= queue->next_look)
		look_for_jobs(queue, now);
	bool moved = take_jobs(queue, *now);
	moved |= save_batch(queue, *now);
	commit(queue, lanes_finished_count(queue), *now);
	if (moved || queue->stage == STAGE_ADMITTED)
		queue_wake(queue);
	else
		queue_idle(queue, *now);
	return moved;
}

/* ---- starting tasks ---- */

static bool runs_alone(const struct queue *queue)
{
	return queue->plan.jobs && is_suspect(queue, queue->taken);
}

static struct queue *whose_turn(uint64_t now)
{
	struct queue *best = NULL;
	struct queue *queue;
	TAILQ_FOREACH(queue, &awake_queues, state_link) {
		if (queue->stage != STAGE_ADMITTED)
			continue;
		if (runs_alone(queue))
			return lanes_busy() ? NULL : queue;
		if (lanes_would_take(queue, now) && (!best || share_goes_before(queue, best)))
			best = queue;
	}
	return best;
}

static void merge_following_jobs(struct queue *queue, uint64_t max_bytes)
{
	static struct plan next;
	struct plan *plan = &queue->plan;
	if (!plan->jobs || runs_alone(queue) || queue->save_now)
		return;
	for (uint64_t number;
	     (number = queue->taken + plan->jobs) < queue->submitted && plan_may_grow(plan, max_bytes);) {
		if (validate(queue, number, &next, NULL) < 0 || next.kind != PLAN_TASK ||
		    admit(queue, number, &next, NULL) != ADMIT_GO || !plan_merge(plan, &next, max_bytes))
			break;
		admit_accept(queue, number, &next);
	}
}

static bool task_uses_a_region(const struct task *task)
{
	for (unsigned i = 0; i < task->operand_count; i++)
		if (operand_is_region(&task->operands[i]))
			return true;
	return false;
}

static bool start_task(uint64_t now)
{
	struct queue *queue = lanes_have_room() ? whose_turn(now) : NULL;
	if (!queue)
		return false;
	if (now >= queue->next_look)
		look_for_jobs(queue, &now);
	const struct device_info *info = &worker.info;
	uint64_t scale = task_uses_a_region(&queue->plan.task) ? 1 : info->resident_scale;
	uint64_t limit = share_must_be_brief(queue, now) ? info->brief_bytes * scale : UINT64_MAX;
	/* Equal clients take turns at wanting less than their share, and catch up only by merging. */
	bool crowded = limit != UINT64_MAX && share_is_crowded(queue);
	merge_following_jobs(queue, MIN(info->merge_bytes * scale, crowded ? UINT64_MAX : limit));
	share_start(queue);
	lanes_launch(queue, MIN(info->cut_bytes * scale, queue->plan.jobs > 1 ? UINT64_MAX : limit), now);
	if (limit != UINT64_MAX && !crowded)
		lanes_proceed();
	return true;
}

bool scheduler_run(void)
{
	bool moved = lanes_collect();
	uint64_t now = clock_now();
	for (struct queue *queue = TAILQ_FIRST(&awake_queues), *next; queue; queue = next) {
		next = TAILQ_NEXT(queue, state_link);
		if (queue->stage != STAGE_ADMITTED) /* or it only waits for its turn */
			moved |= serve_queue(queue, &now);
	}
	if (start_task(now)) {
		lanes_collect();
		return true;
	}
	return lanes_proceed() || moved;
}
