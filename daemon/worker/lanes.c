#include "daemon/worker/lanes.h"

#include <string.h>

#include "daemon/worker/admit.h"
#include "daemon/worker/commit.h"
#include "daemon/worker/share.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"

/* Enough to overlap upload, kernel and download, and little for another client's job to wait behind. */
enum { BRIEF_LANES = 3 };

/* A task stays here until the earlier ones of its queue have finished too. */
struct lane {
	struct task task;
	STAILQ_ENTRY(lane) link;
	TAILQ_ENTRY(lane) running_link;
	struct queue *queue;
	const struct manifest *manifest;
	uint64_t first_job, bytes, started_ns;
	uint32_t jobs;
	bool last_piece, traced;
};

static struct lane lanes[BACKEND_MAX_LANES];
static uint32_t free_lanes, running_lanes;
static TAILQ_HEAD(, lane) running = TAILQ_HEAD_INITIALIZER(running); /* oldest first */
static uint64_t last_finish_ns;
static struct ledger_device *ledger;

void lanes_init(void)
{
	free_lanes = (uint32_t)((UINT64_C(1) << worker.info.lanes) - 1);
	ledger = &worker.ledger->devices[worker.device];
}

bool lanes_busy(void)
{
	return running_lanes != 0;
}

bool lanes_have_room(void)
{
	return free_lanes && !ledger_get(ledger->suspect_entry);
}

uint64_t lanes_finished_count(const struct queue *queue)
{
	const struct lane *oldest = STAILQ_FIRST(&queue->flights);
	return oldest ? oldest->first_job : queue->taken;
}

/* ---- starting ---- */

/* An array that is written and has no batch axis carries state from each piece to the next. */
static bool pieces_share_state(const struct plan *plan)
{
	for (unsigned i = 0; i < plan->task.operand_count; i++)
		if (plan->task.operands[i].access & KERNEL_WRITE && plan->task.operands[i].size &&
		    !plan->unit_pitch[i])
			return true;
	return false;
}

bool lanes_would_take(const struct queue *queue, uint64_t now)
{
	if (STAILQ_EMPTY(&queue->flights))
		return true;
	return __builtin_popcount(running_lanes) < BRIEF_LANES || !share_must_be_brief(queue, now);
}

static uint32_t conflicting_lanes(const struct queue *queue, const struct task *task)
{
	/* Pieces of one strided copy may interleave, but share no byte. */
	bool own_pieces_matter = queue->plan.manifest && pieces_share_state(&queue->plan);
	uint32_t conflicting = 0;
	const struct lane *earlier;
	STAILQ_FOREACH(earlier, &queue->flights, link)
		for (unsigned i = 0; i < earlier->task.operand_count; i++)
			for (unsigned j = 0; j < task->operand_count; j++)
				if ((earlier->first_job != queue->taken || own_pieces_matter) &&
				    operands_conflict(&earlier->task.operands[i], &task->operands[j]))
					conflicting |= 1U << earlier->task.lane;
	return conflicting & running_lanes;
}

/* What the supervisor needs if this task is the end of the worker. */
static void record_start(const struct lane *lane, uint64_t now)
{
	struct queue *queue = lane->queue;
	ledger_set(queue->ledger->started, MAX(lane->first_job + lane->jobs, queue->interrupted));
	if (lane->jobs && is_suspect(queue, lane->first_job)) {
		ledger_set(ledger->suspect_job, lane->first_job);
		ledger_set(ledger->suspect_entry, queue->object->spec.ledger_entry + 1);
	}
	if (!running_lanes)
		ledger_set(ledger->busy_since, now);
	ring_fence();
	if (ring_disarm(&ledger->unwatched))
		worker_answer(&(struct control){ .kind = CONTROL_BUSY });
}

void lanes_launch(struct queue *queue, uint64_t max_bytes, uint64_t now)
{
	struct plan *plan = &queue->plan;
	unsigned index = (unsigned)__builtin_ctz(free_lanes);
	struct lane *lane = &lanes[index];
	if (!plan->units_started) {
		admit_protect_inputs(queue);
		for (uint32_t job = 0; job < plan->jobs; job++)
			commit_judge(queue, queue->taken + job, now, NULL);
	}
	uint64_t units = plan_cut(plan, max_bytes, &lane->task);
	plan->units_started += units;
	lane->task.lane = index;
	lane->traced = now < ledger_get(ledger->traced_until);
	lane->task.timed |= lane->traced;
	lane->task.upload_ns = lane->task.download_ns = 0;
	lane->task.after = conflicting_lanes(queue, &lane->task);
	lane->queue = queue;
	lane->manifest = plan->manifest;
	lane->first_job = queue->taken;
	lane->jobs = plan->jobs;
	lane->bytes = plan->jobs ? units * plan->unit_bytes : 0;
	lane->started_ns = now;
	lane->last_piece = plan->units_started == plan->units;
	record_start(lane, now);

	STAILQ_INSERT_TAIL(&queue->flights, lane, link);
	TAILQ_INSERT_TAIL(&running, lane, running_link);
	free_lanes &= ~(1U << index);
	running_lanes |= 1U << index;
	if (lane->last_piece) {
		queue->taken += plan->jobs;
		queue->stage = STAGE_NONE;
	}
	struct error err;
	if (worker.backend->start(&lane->task, &err) < 0)
		worker_fail(&err);
}

/* ---- finishing ---- */

static void fail_if_torn(struct lane *lane)
{
	struct error err;
	for (unsigned i = 0; i < lane->task.operand_count; i++) {
		struct memory *memory = lane->task.operands[i].memory;
		if (!memory ||
		    object_check_intact(object_of(memory), plan_operand_name(lane->manifest, i), &err) == 0)
			continue;
		for (uint64_t number = lane->first_job; number < lane->first_job + lane->jobs; number++) {
			admit_reject(lane->queue, number);
			commit_judge(lane->queue, number, lane->started_ns, &err);
		}
		return;
	}
}

static void retire(struct lane *lane, uint64_t now)
{
	struct queue *queue = lane->queue;
	unsigned result_count = lane->manifest ? lane->manifest->result_count : 0;
	for (unsigned i = 0; i < result_count; i++)
		queue->results[i] += lane->task.results[i];
	if (queue->object->spec.timed && lane->jobs)
		queue->device_ns += lane->task.device_ns;
	commit_count_bytes(queue, lane->bytes, now);
	free_lanes |= 1U << lane->task.lane;
	if (!lane->last_piece || !lane->jobs)
		return;

	struct slot *slot = queue_slot(queue, lane->first_job);
	slot->verdict.result_count = (uint16_t)result_count;
	slot->verdict.device_ns = queue->device_ns;
	memcpy(slot->results, queue->results, result_count * sizeof *slot->results);
	memset(queue->results, 0, sizeof queue->results);
	queue->device_ns = 0;
	fail_if_torn(lane);
}

static void trace(const struct lane *lane, uint64_t now)
{
	const struct task *task = &lane->task;
	const struct job *job = &queue_slot(lane->queue, lane->first_job)->job;
	struct ledger_trace *log = &worker.ledger->traces[worker.device];
	int32_t plain = task->kind == TASK_FILL ? TRACE_FILL : TRACE_COPY;
	log->records[log->count % TRACE_RECORDS] = (struct trace_record){
		.what = lane->manifest ? (int32_t)task->kernel_number
			: lane->jobs   ? plain
				       : TRACE_SAVE,
		.lane = task->lane,
		.jobs = lane->jobs,
		.client = lane->queue->object->spec.owner,
		.queue = lane->queue->object->spec.handle,
		.tag = lane->jobs ? job->tag : 0,
		.bytes = lane->bytes,
		.submitted_ns = lane->jobs ? job->submitted_ns : lane->started_ns,
		.started_ns = lane->started_ns,
		.finished_ns = now,
		.device_ns = task->device_ns,
		.upload_ns = task->upload_ns,
		.download_ns = task->download_ns,
	};
	log->count++;
}

/* Tasks overlap, so the time since the last one finished is put down to those that finish now. */
static void stop_clocks(uint32_t finished, uint64_t now)
{
	bool oldest_finished = finished >> TAILQ_FIRST(&running)->task.lane & 1;
	for (uint32_t left = finished; left; left &= left - 1) {
		struct lane *lane = &lanes[__builtin_ctz(left)];
		share_charge(lane->queue, (now - MAX(lane->started_ns, last_finish_ns)) /
						  (unsigned)__builtin_popcount(finished));
		TAILQ_REMOVE(&running, lane, running_link);
		if (lane->traced)
			trace(lane, now);
	}
	running_lanes &= ~finished;
	last_finish_ns = now;
	if (oldest_finished)
		ledger_set(ledger->busy_since, running_lanes ? now : 0);
	ledger_set(ledger->suspect_entry, 0);
	ledger_add(ledger->progress, 1);
}

bool lanes_collect(void)
{
	uint32_t finished = 0;
	struct error err;
	if (running_lanes && worker.backend->reap(&finished, &err) < 0)
		worker_fail(&err);
	if (!finished)
		return false;

	uint64_t now = clock_now();
	stop_clocks(finished, now);
	for (; finished; finished &= finished - 1) {
		struct queue *queue = lanes[__builtin_ctz(finished)].queue;
		struct lane *oldest;
		while ((oldest = STAILQ_FIRST(&queue->flights)) &&
		       !(running_lanes >> oldest->task.lane & 1)) {
			STAILQ_REMOVE_HEAD(&queue->flights, link);
			retire(oldest, now);
		}
		queue_wake(queue);
		commit(queue, lanes_finished_count(queue), now);
	}
	return true;
}

bool lanes_proceed(void)
{
	if (!running_lanes || !worker.backend->proceed)
		return false;
	worker.backend->proceed();
	return lanes_collect();
}
