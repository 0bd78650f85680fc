#include "daemon/worker/scheduler.h"

#include <string.h>

#include "daemon/worker/validate.h"
#include "daemon/worker/worker.h"

/* Jobs that need no device are completed in groups of at most this, so that their client can go on. */
enum { MAX_INSTANT_JOBS = 64 };

/* A task in flight. It stays here until the earlier ones of its queue have finished too. */
struct lane {
	struct task task;
	STAILQ_ENTRY(lane) link;
	struct queue *queue;
	const struct manifest *manifest;
	uint64_t first_job, bytes;
	uint32_t jobs;
	bool last_piece;
};

static struct lane lanes[BACKEND_MAX_LANES];
static uint32_t free_lanes, running_lanes;

void scheduler_start(void)
{
	free_lanes = (uint32_t)((UINT64_C(1) << worker.info.lanes) - 1);
}

bool scheduler_busy(void)
{
	return running_lanes != 0;
}

static void commit(struct queue *queue, uint64_t now)
{
	const struct lane *oldest = STAILQ_FIRST(&queue->flights);
	queue_commit(queue, oldest ? oldest->first_job : queue->taken, now);
}

/* ---- finishing ---- */

static const char *operand_name(const struct lane *lane, unsigned i)
{
	if (lane->manifest)
		return lane->manifest->params[i].param->name;
	return i == TASK_TO ? "to" : "from";
}

static void fail_if_torn(struct lane *lane, uint64_t now)
{
	struct error err;
	for (unsigned i = 0; i < lane->task.operand_count; i++) {
		struct memory *memory = lane->task.operands[i].memory;
		if (!memory || object_check_intact(object_of(memory), operand_name(lane, i), &err) == 0)
			continue;
		for (uint32_t job = 0; job < lane->jobs; job++)
			queue_judge(lane->queue, lane->first_job + job, now, &err);
		return;
	}
}

static void retire(struct lane *lane, uint64_t now)
{
	struct queue *queue = lane->queue;
	unsigned result_count = lane->manifest ? lane->manifest->result_count : 0;
	for (unsigned i = 0; i < result_count; i++)
		queue->results[i] += lane->task.results[i];
	if (lane->task.timed)
		queue->device_ns += lane->task.device_ns;
	queue_count_bytes(queue, lane->bytes, now);
	free_lanes |= 1U << lane->task.lane;
	if (!lane->last_piece)
		return;

	struct slot *slot = queue_slot(queue, lane->first_job);
	slot->verdict.result_count = (uint16_t)result_count;
	slot->verdict.device_ns = queue->device_ns;
	memcpy(slot->results, queue->results, result_count * sizeof *slot->results);
	memset(queue->results, 0, sizeof queue->results);
	queue->device_ns = 0;
	fail_if_torn(lane, now);
}

static bool is_running(const struct lane *lane)
{
	return running_lanes >> lane->task.lane & 1;
}

static bool reap_device(void)
{
	uint32_t finished = 0;
	struct error err;
	if (running_lanes && worker.backend->reap(&finished, &err) < 0)
		worker_fail(&err);
	if (!finished)
		return false;

	uint64_t now = clock_now();
	running_lanes &= ~finished;
	for (; finished; finished &= finished - 1) {
		struct queue *queue = lanes[__builtin_ctz(finished)].queue;
		struct lane *oldest;
		while ((oldest = STAILQ_FIRST(&queue->flights)) && !is_running(oldest)) {
			STAILQ_REMOVE_HEAD(&queue->flights, link);
			retire(oldest, now);
		}
		queue_wake(queue);
		commit(queue, now);
	}
	return true;
}

/* ---- starting ---- */

static void merge_following_jobs(struct queue *queue)
{
	static struct plan next;
	struct plan *plan = &queue->plan;
	uint64_t max_bytes = worker.info.merge_bytes;
	while (queue->taken + plan->jobs < queue->submitted && plan_may_grow(plan, max_bytes))
		if (validate(queue, queue->taken + plan->jobs, &next, NULL) < 0 ||
		    !plan_merge(plan, &next, max_bytes))
			break;
}

/* Sets task->after. Returns false if the task would overwrite region bytes that an uncommitted job reads:
 * they must survive until then, so that the job could be run again. */
static bool order_after_flights(const struct queue *queue, struct task *task)
{
	const struct lane *earlier;
	task->after = 0;
	STAILQ_FOREACH(earlier, &queue->flights, link) {
		for (unsigned i = 0; earlier->first_job != queue->taken && i < earlier->task.operand_count;
		     i++) {
			const struct operand *theirs = &earlier->task.operands[i];
			for (unsigned j = 0; j < task->operand_count; j++) {
				if (!operands_conflict(theirs, &task->operands[j]))
					continue;
				if (theirs->memory->host && theirs->access & KERNEL_READ)
					return false;
				task->after |= running_lanes & 1U << earlier->task.lane;
			}
		}
	}
	return true;
}

static bool pieces_share_state(const struct plan *plan)
{
	for (unsigned i = 0; i < plan->task.operand_count; i++)
		if (plan->task.operands[i].access & KERNEL_WRITE && plan->task.operands[i].size &&
		    !plan->unit_pitch[i])
			return true;
	return false;
}

static bool start_piece(struct queue *queue, uint64_t now)
{
	struct plan *plan = &queue->plan;
	/* An array that is written and has no batch axis carries state from each piece to the next. */
	if (!free_lanes ||
	    (plan->units_started && !STAILQ_EMPTY(&queue->flights) && pieces_share_state(plan)))
		return false;
	merge_following_jobs(queue);

	unsigned index = (unsigned)__builtin_ctz(free_lanes);
	struct lane *lane = &lanes[index];
	uint64_t units = plan_cut(plan, worker.info.cut_bytes, &lane->task);
	if (!order_after_flights(queue, &lane->task))
		return false;

	for (uint32_t job = 0; !plan->units_started && job < plan->jobs; job++)
		queue_judge(queue, queue->taken + job, now, NULL);
	plan->units_started += units;
	lane->task.lane = index;
	lane->queue = queue;
	lane->manifest = plan->manifest;
	lane->first_job = queue->taken;
	lane->jobs = plan->jobs;
	lane->bytes = units * plan->unit_bytes;
	lane->last_piece = plan->units_started == plan->units;
	STAILQ_INSERT_TAIL(&queue->flights, lane, link);
	free_lanes &= ~(1U << index);
	running_lanes |= 1U << index;
	if (lane->last_piece) {
		queue->taken += plan->jobs;
		queue->planned = false;
	}

	struct error err;
	if (worker.backend->start(&lane->task, &err) < 0)
		worker_fail(&err);
	return true;
}

/* 1 when the plan of a job that needs no device is done, 0 while it blocks, or its failure. */
static int instant_outcome(const struct queue *queue, struct error *err)
{
	const struct plan *plan = &queue->plan;
	if (plan->kind == PLAN_GATE)
		return atomic_load_explicit(&queue->ring->opened, memory_order_acquire) > queue->taken;
	if (plan->kind != PLAN_WAIT)
		return 1;

	struct ledger_queue *awaited = queue_awaited(queue);
	bool ended = atomic_load_explicit(&awaited->ended, memory_order_acquire);
	if (atomic_load_explicit(&awaited->committed, memory_order_acquire) >= plan->wait.count)
		return 1;
	return ended ? fail(err, -ECANCELED, "queue: it ended before it reached the awaited count") : 0;
}

/* Plans the next job, and judges those that need no device. Stops at one that blocks or needs a lane. */
static bool take_jobs(struct queue *queue, uint64_t now)
{
	bool moved = false;
	for (unsigned budget = MAX_INSTANT_JOBS; budget && queue->taken < queue->submitted; budget--) {
		struct error err;
		int rc = 0;
		if (!queue->planned) {
			rc = validate(queue, queue->taken, &queue->plan, &err);
			queue->planned = moved = true;
		}
		if (rc == 0 && (queue->plan.kind == PLAN_TASK || (rc = instant_outcome(queue, &err)) == 0))
			break;
		queue_judge(queue, queue->taken++, now, rc < 0 ? &err : NULL);
		queue->planned = false;
		moved = true;
	}
	return moved;
}

static bool serve_queue(struct queue *queue, uint64_t now)
{
	uint64_t known = queue->submitted;
	queue_refresh(queue);
	if (queue->submitted != known)
		now = clock_now(); /* so that no job starts before it was submitted */

	bool moved = take_jobs(queue, now);
	commit(queue, now);
	if (queue->planned && queue->plan.kind == PLAN_TASK) {
		bool starved = !free_lanes;
		if (start_piece(queue, now)) {
			/* Its turn is over. Those that found no lane keep their places in the line. */
			TAILQ_REMOVE(&awake_queues, queue, state_link);
			TAILQ_INSERT_TAIL(&awake_queues, queue, state_link);
			moved = true;
		} else if (starved) {
			queue_wake(queue);
			return moved;
		}
	}
	if (moved)
		queue_wake(queue);
	else
		queue_idle(queue, now);
	return moved;
}

bool scheduler_run(void)
{
	bool moved = reap_device();
	uint64_t now = clock_now();
	const struct queue *last = TAILQ_LAST(&awake_queues, queue_list);
	for (struct queue *queue = TAILQ_FIRST(&awake_queues), *next; queue; queue = next) {
		next = queue == last ? NULL : TAILQ_NEXT(queue, state_link);
		moved |= serve_queue(queue, now);
	}
	return reap_device() || moved;
}
