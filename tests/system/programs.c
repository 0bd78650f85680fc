/* Random programs over several queues must leave what a plain sequential model leaves.
 *
 * Most jobs continue the one before, exactly or nearly, which tempts the daemon to merge them. Memories are
 * small next to the jobs, so that neighbours conflict. Queues are joined only where the order matters. */
#include "proto/minmax.h"
#include "tests/system/harness/mirror.h"

enum { QUEUES = 3, MAX_MEMORIES = 6, MAX_JOBS = 150, MAX_ITEM = 24 };
enum operation { COPY, FILL, AFFINE, ACCUMULATE, SUM, OPERATIONS };

struct side {
	unsigned memory;
	gpujob_view view;
};

struct job {
	enum operation operation;
	unsigned queue;
	struct side to, from;
	uint32_t scale;
	uint64_t sum;
	gpujob_event *done;
};

struct scale {
	unsigned programs, jobs, memories;
	uint64_t memory_bytes, min_job_bytes, max_job_bytes;
};

/* The last queue and the last memory are on the other device. */
static const enum gpujob_memory_kind kinds[MAX_MEMORIES] = {
	GPUJOB_REGION, GPUJOB_SCRATCH, GPUJOB_DURABLE, GPUJOB_CONSTANT, GPUJOB_MAPPED, GPUJOB_SCRATCH,
};

static struct scale scale;
static gpujob *client;
static gpujob_queue *queues[QUEUES];
static struct mirror mirrors[MAX_MEMORIES];
static struct job jobs[MAX_JOBS];
static unsigned short random_state[3];

static uint64_t below(uint64_t limit)
{
	return (uint64_t)nrand48(random_state) % limit;
}

static bool one_in(unsigned times)
{
	return below(times) == 0;
}

/* ---- making up jobs ---- */

static bool writes(const struct job *job)
{
	return job->operation != SUM;
}

static bool reads(const struct job *job)
{
	return job->operation != FILL;
}

static uint64_t span(const struct side *side)
{
	return gpujob_span(&side->view).size;
}

static bool overlap(const struct side *a, const struct side *b)
{
	return a->memory == b->memory && a->view.offset < b->view.offset + span(b) &&
	       b->view.offset < a->view.offset + span(a);
}

static bool conflict(const struct job *a, const struct job *b)
{
	return (writes(a) && writes(b) && overlap(&a->to, &b->to)) ||
	       (writes(a) && reads(b) && overlap(&a->to, &b->from)) ||
	       (reads(a) && writes(b) && overlap(&a->from, &b->to));
}

static void move_to(struct side *side, unsigned memory)
{
	side->memory = memory;
	side->view.handle = mirrors[memory].view.handle;
	side->view.home = mirrors[memory].view.home;
}

static gpujob_view random_shape(enum operation operation)
{
	static const uint32_t item_sizes[] = { 1, 1, 2, 3, 4, 8, MAX_ITEM };
	bool is_kernel = operation >= AFFINE;
	gpujob_view view = { .item_size = is_kernel ? 4 : item_sizes[below(COUNT(item_sizes))] };
	view.rank = is_kernel || one_in(2) ? 1 : 2 + below(GPUJOB_MAX_RANK - 1);
	uint64_t items =
		(scale.min_job_bytes + below(scale.max_job_bytes - scale.min_job_bytes)) / view.item_size;
	for (uint32_t axis = 0; axis + 1 < view.rank; axis++) {
		view.shape[axis] = 1 + below(5);
		items /= view.shape[axis];
	}
	view.shape[view.rank - 1] = MAX(items, 1);
	return view;
}

static struct side random_side(gpujob_view view, uint64_t alignment)
{
	uint64_t pitch = view.item_size;
	for (uint32_t axis = view.rank; axis-- > 0;) {
		view.pitch[axis] = pitch;
		pitch = pitch * view.shape[axis] + (one_in(2) ? 0 : below(40));
	}
	struct side side = { .view = view };
	move_to(&side, below(scale.memories));
	side.view.offset =
		below(scale.memory_bytes - MIN(span(&side), scale.memory_bytes) + 1) / alignment * alignment;
	return side;
}

static struct job fresh_job(const struct job *last)
{
	struct job job = { .operation = below(OPERATIONS), .scale = 3 };
	job.queue = last && !one_in(3) ? last->queue : below(QUEUES);
	gpujob_view shape = random_shape(job.operation);
	uint64_t alignment = job.operation >= AFFINE || one_in(2) ? 4 : 1;
	job.to = random_side(shape, alignment);
	job.from = random_side(shape, alignment);

	if (one_in(3)) { /* so close that a run of such jobs feeds on itself */
		uint64_t distance = span(&job.from) * (1 + below(2)) + 4 * below(3);
		move_to(&job.to, job.from.memory);
		job.to.view.offset = job.from.view.offset + (one_in(2) ? distance : -distance);
	} else if (last && one_in(2)) { /* on top of something that the last job used */
		const struct side *theirs = one_in(2) ? &last->to : &last->from;
		struct side *ours = one_in(2) ? &job.to : &job.from;
		move_to(ours, theirs->memory);
		ours->view.offset = theirs->view.offset / alignment * alignment;
	}
	return job;
}

static struct job continuation(struct job job)
{
	job.to.view.offset += span(&job.to);
	job.from.view.offset += span(&job.from);
	struct side *side = one_in(2) ? &job.to : &job.from;
	if (one_in(12))
		side->view.offset += 4;
	else if (one_in(12))
		move_to(side, below(scale.memories));
	else if (one_in(12))
		job.scale += 2;
	else if (one_in(12) && job.operation >= AFFINE)
		job.operation = AFFINE + below(3);
	return job;
}

static bool is_usable(const struct job *job, const struct side *side)
{
	int device = gpujob_memory_device(mirrors[side->memory].memory);
	return side->view.offset <= scale.memory_bytes &&
	       span(side) <= scale.memory_bytes - side->view.offset &&
	       (job->operation == COPY || device == GPUJOB_HOST ||
		device == gpujob_queue_device(queues[job->queue]));
}

static bool is_valid(const struct job *job)
{
	if (job->operation == ACCUMULATE && kinds[job->to.memory] == GPUJOB_CONSTANT)
		return false;
	return is_usable(job, &job->to) && is_usable(job, &job->from) && !overlap(&job->to, &job->from);
}

static struct job random_job(const struct job *last)
{
	struct job job;
	do
		job = last && !one_in(3) ? continuation(*last) : fresh_job(last);
	while (!is_valid(&job));
	return job;
}

/* ---- running them ---- */

static void run_kernel_in_model(struct job *job)
{
	const uint32_t *in = (const uint32_t *)(mirrors[job->from.memory].bytes + job->from.view.offset);
	uint32_t *out = (uint32_t *)(mirrors[job->to.memory].bytes + job->to.view.offset);
	for (uint64_t i = 0; i < job->to.view.shape[0]; i++) {
		if (job->operation == SUM)
			job->sum += in[i];
		else
			out[i] = job->operation == AFFINE ? in[i] * job->scale + 1 : in[i] + out[i];
	}
}

static void submit_and_model(struct job *job, uint64_t tag)
{
	gpujob_queue *queue = queues[job->queue];
	const gpujob_view *to = &job->to.view, *from = &job->from.view;
	job->sum = 0;
	if (job->operation == COPY) {
		ok(gpujob_copy_view(queue, tag, to, from, &err));
		mirror_copy(&mirrors[job->to.memory], to, &mirrors[job->from.memory], from);
	} else if (job->operation == FILL) {
		unsigned char item[MAX_ITEM];
		for (size_t i = 0; i < sizeof item; i++)
			item[i] = below(256);
		ok(gpujob_fill(queue, tag, to, item, &err));
		mirror_fill(&mirrors[job->to.memory], to, item);
	} else {
		static const char *const names[] = { "memory.affine", "memory.accumulate", "memory.sum" };
		static const size_t arg_counts[] = { 4, 2, 1 };
		const gpujob_arg args[] = { gpujob_span(from), gpujob_span(to), gpujob_integer(job->scale),
					    gpujob_integer(1) };
		unsigned kernel = job->operation - AFFINE;
		ok(gpujob_run(queue, tag, kernel_named(client, names[kernel]), args, arg_counts[kernel],
			      &err));
		run_kernel_in_model(job);
	}
	job->done = recorded(client, queue);
}

enum { JOIN_TAG = MAX_JOBS };

/* Waits for the last job of each other queue that conflicts. `awaited` counts the jobs already waited for. */
static void join(unsigned number, unsigned awaited[QUEUES])
{
	const struct job *job = &jobs[number];
	for (unsigned earlier = number; earlier-- > 0;) {
		const struct job *other = &jobs[earlier];
		if (other->queue != job->queue && earlier >= awaited[other->queue] && conflict(job, other)) {
			ok(gpujob_wait_for(queues[job->queue], JOIN_TAG, other->done, &err));
			awaited[other->queue] = earlier + 1;
		}
	}
}

static void require_verdict(unsigned number, const char *program)
{
	gpujob_completion done;
	do {
		require_eq(ok(gpujob_reap(queues[jobs[number].queue], &done, 1, PATIENCE_MS, &err)), 1);
		require_that(!done.error.code, "%s, job %u: %s", program, number, done.error.message);
	} while (done.tag == JOIN_TAG);
	require_eq(done.tag, number);
	require_that(done.results[0] == jobs[number].sum, "%s, job %u: the sum is wrong", program, number);
	gpujob_event_free(jobs[number].done);
}

static void run_program(const char *program, bool as_backlog)
{
	unsigned awaited[QUEUES][QUEUES] = { 0 };
	struct gate *gate = gate_new();
	if (as_backlog) {
		ok(gpujob_host_task(queues[0], JOIN_TAG, gate_task, gate, &err));
		gpujob_event *opened = recorded(client, queues[0]);
		for (unsigned k = 1; k < QUEUES; k++)
			ok(gpujob_wait_for(queues[k], JOIN_TAG, opened, &err));
	}
	for (unsigned number = 0; number < scale.jobs; number++) {
		jobs[number] = random_job(number ? &jobs[number - 1] : NULL);
		join(number, awaited[jobs[number].queue]);
		submit_and_model(&jobs[number], number);
	}
	gate_open(gate);

	for (unsigned number = 0; number < scale.jobs; number++)
		require_verdict(number, program);
	for (unsigned k = 0; k < QUEUES; k++)
		finish(queues[k]);
	for (unsigned k = 0; k < scale.memories; k++)
		require_mirrored(&mirrors[k], queues[k == MAX_MEMORIES - 1 ? QUEUES - 1 : 0],
				 format("%s, memory %u", program, k));
}

static void run_programs(struct scale chosen)
{
	const char *seed = setting("GPUJOB_TEST_SEED", "0");
	random_state[1] = (unsigned short)strtoul(seed, NULL, 10);
	random_state[2] = (unsigned short)test_transport();
	scale = chosen;
	rig_start(.args = "--threads 1", .simulator = "--defer=1");
	client = client_new("random");
	for (unsigned k = 0; k < QUEUES; k++)
		queues[k] = queue_on(client, k == QUEUES - 1 ? other_device(client) : 0,
				     .depth = QUEUES * MAX_JOBS + 1);
	for (unsigned k = 0; k < scale.memories; k++)
		mirrors[k] = mirror_new(
			client, queues[k == MAX_MEMORIES - 1 ? QUEUES - 1 : 0],
			(gpujob_memory_options){ kinds[k], .rank = 1, .shape = { scale.memory_bytes } });

	for (unsigned program = 0; program < scale.programs; program++)
		run_program(format("seed %s, program %u", seed, program), program % 4 != 3);
	for (unsigned k = 0; k < scale.memories; k++)
		mirror_free(&mirrors[k]);
}

SystemTest(programs, small_jobs_that_are_merged_and_overlapped_match_the_model)
{
	run_programs((struct scale){ on_simulator() ? 12 : 60, MAX_JOBS, MAX_MEMORIES, 16 * KIB, 1, KIB });
}

SystemTest(programs, large_jobs_that_are_cut_match_the_model)
{
	/* A task holds 1 MiB on the rig's simulated GPUs, and at most 48 MiB on any other device. */
	if (on_simulator())
		run_programs((struct scale){ 4, 8, MAX_MEMORIES, 3 * MIB, MIB / 2, 3 * MIB / 2 });
	else
		run_programs((struct scale){ 2, 6, 2, 56 * MIB, 49 * MIB, 52 * MIB });
}
