#include "client/jungfrau/flow.h"

#include "client/thread.h"
#include "proto/clock.h"
#include "proto/error.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdatomic.h>

enum { PROGRESS_MS = 100, LIVE_BATCH_MS = 100, LEAST_BATCHES = 4, LEAST_BATCH_PIXELS = 1 << 19 };
enum turn { LOAD, AWAIT, DELIVER, TURNS };

struct worker {
	struct state *state;
	struct batch *batch;
	struct worker *next;
	pthread_t thread;
	sem_t turns[TURNS]; /* posting one hands over all that its step uses */
};

struct state {
	const struct flow *flow;
	const struct jungfrau_control *control;
	uint64_t next_question; /* to the caller; NEVER if the steps run on other threads than the caller's */
	struct jungfrau_report *report;
	struct worker workers[JUNGFRAU_MAX_THREADS];
	sem_t finished;
	atomic_bool stopped, failed;
	gpujob_error failure; /* written by the thread that set `failed` */
	_Atomic uint64_t done;

	/* Of the load step. */
	struct frame_tag tag;
	bool peeked; /* the source is at a frame that no batch has yet */
	bool ended, cut_short;
	unsigned cell; /* of the frames so far, as in a tag */
	uint64_t batches, started;
};

static void take(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0 && errno == EINTR)
		;
}

static void record_failure(struct state *state, const gpujob_error *err)
{
	if (!atomic_exchange(&state->failed, true))
		state->failure = *err;
}

static void ask_caller(struct state *state)
{
	const struct jungfrau_control *control = state->control;
	uint64_t total = frames_info(state->flow->source)->count;
	if (control->progress && !control->progress(control->context, atomic_load(&state->done), total))
		atomic_store(&state->stopped, true);
}

static int peek(struct state *state, gpujob_error *err)
{
	struct frames *source = state->flow->source;
	bool more = state->report->frames < frames_info(source)->count;
	state->cut_short = more && (atomic_load(&state->stopped) || atomic_load(&state->failed));
	int rc = state->cut_short ? 0 : frames_next(source, &state->tag, err);
	state->peeked = rc > 0;
	state->ended = rc == 0;
	if (state->peeked && !state->report->frames && frames_info(source)->live)
		state->started = clock_now();
	return rc == -EAGAIN ? 0 : rc;
}

static int check_cell(struct state *state, gpujob_error *err)
{
	unsigned cell = state->tag.cell;
	state->cell = state->cell ? state->cell : cell;
	if (!cell || cell == state->cell || state->flow->any_cells)
		return 0;
	return fail(
		err, -ENOTSUP,
		"frame %" PRIu64
		" is from storage cell %u, and earlier ones from cell %u; each cell has its own pedestal, "
		"so frames of several can only be converted with --raw",
		state->tag.number, cell - 1, state->cell - 1);
}

static int add_frame(struct state *state, struct batch *batch, gpujob_error *err)
{
	const struct spread *spread = state->flow->spread;
	int rc = check_cell(state, err);
	if (rc == 0)
		rc = spread_equip(spread, batch, err);
	for (const struct part *part = spread->parts; part < spread->parts + spread->part_count && rc == 0;
	     part++) {
		uint16_t *to = (uint16_t *)(batch->data + part->raw) + batch->frames * part->pixels;
		for (uint64_t i = 0; i < part->tile_count && !spread->frames_at.kind && rc == 0;
		     to += window_pixels(part->tiles[i++]))
			rc = frames_copy(state->flow->source, part->tiles[i], to, err);
	}
	if (rc < 0)
		return rc;
	batch->tags[batch->frames++] = state->tag;
	state->peeked = false;

	struct jungfrau_report *report = state->report;
	report->frames++;
	report->incomplete_frames += state->tag.missing_packets > 0;
	report->missing_packets += state->tag.missing_packets;
	report->skipped_frames += state->tag.skipped;
	return 0;
}

/* A short run goes in smaller batches, or its reading would not overlap with the kernels. */
static uint64_t batch_limit(const struct flow *flow)
{
	const struct spread *spread = flow->spread;
	uint64_t count = frames_info(flow->source)->count;
	if (flow->group != 1 || spread->frames_at.kind || count >= LEAST_BATCHES * spread->capacity)
		return spread->capacity;
	uint64_t least = howmany(LEAST_BATCH_PIXELS, window_pixels(spread->window));
	return MIN(MAX(howmany(count, LEAST_BATCHES), least), spread->capacity);
}

/* A batch that leaves a group open goes only once it is known whether a frame follows. */
static int load(struct state *state, struct batch *batch, gpujob_error *err)
{
	const struct flow *flow = state->flow;
	uint64_t limit = batch_limit(flow), first = state->report->frames, due = NEVER;
	if (flow->group > limit)
		limit = MIN(limit, flow->group - first % flow->group);
	batch->index = state->batches++;
	batch->first_frame = first;
	while (!state->ended && !(state->peeked && batch->frames == limit)) {
		bool closed = batch->frames && (first + batch->frames) % flow->group == 0;
		if (closed && (batch->frames == limit || (due != NEVER && clock_now() > due)))
			break;
		int rc = state->peeked ? add_frame(state, batch, err) : peek(state, err);
		if (rc < 0)
			return rc;
		if (batch->frames && due == NEVER && frames_info(flow->source)->live)
			due = clock_now() + LIVE_BATCH_MS * MILLISECOND;
	}
	batch->last = state->ended;
	batch->jobs = batch->extra_jobs = 0;
	return batch->frames ? flow->submit(flow->context, batch, err) : 0;
}

static int reap(struct state *state, gpujob_queue *queue, gpujob_completion *done, gpujob_error *err)
{
	int rc = 0;
	while (rc == 0) {
		if (clock_now() >= state->next_question) {
			ask_caller(state);
			state->next_question = clock_now() + PROGRESS_MS * MILLISECOND;
		}
		rc = gpujob_reap(queue, done, 1, PROGRESS_MS, err);
	}
	return rc;
}

static int await(struct state *state, struct batch *batch, gpujob_error *err)
{
	const struct flow *flow = state->flow;
	for (uint64_t part = 0; part < flow->spread->part_count; part++)
		for (unsigned jobs = batch->jobs + (part ? 0 : batch->extra_jobs); jobs; jobs--) {
			gpujob_completion done;
			int rc = reap(state, flow->spread->parts[part].queue, &done, err);
			if (rc < 0)
				return rc;
			if (done.error.code)
				return fail(err, done.error.code, "a job failed: %s", done.error.message);
			if (flow->completed)
				flow->completed(flow->context, part, &done);
		}
	return 0;
}

static int pack(struct state *state, struct batch *batch, gpujob_error *err)
{
	return state->flow->pack ? state->flow->pack(state->flow->context, batch, err) : 0;
}

static int deliver(struct state *state, struct batch *batch, gpujob_error *err)
{
	atomic_store(&state->done, batch->first_frame + batch->frames);
	return state->flow->deliver ? state->flow->deliver(state->flow->context, batch, err) : 0;
}

/* After a failure the steps do nothing, but the turns still go round. */
static void attempt(struct worker *worker, int (*step)(struct state *, struct batch *, gpujob_error *))
{
	gpujob_error err;
	if (!atomic_load(&worker->state->failed) && step(worker->state, worker->batch, &err) < 0)
		record_failure(worker->state, &err);
}

static void in_turn(struct worker *worker, enum turn turn,
		    int (*step)(struct state *, struct batch *, gpujob_error *))
{
	take(&worker->turns[turn]);
	attempt(worker, step);
	sem_post(&worker->next->turns[turn]);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	for (;;) {
		worker->batch->frames = 0;
		in_turn(worker, LOAD, load);
		if (!worker->batch->frames)
			break;
		in_turn(worker, AWAIT, await);
		attempt(worker, pack);
		in_turn(worker, DELIVER, deliver);
	}
	sem_post(&worker->state->finished);
	return NULL;
}

/* Loads each batch while the device has the one before. */
static void work_alone(struct state *state)
{
	struct batch *batches = state->flow->spread->batches;
	struct worker workers[] = { { state, .batch = &batches[0] }, { state, .batch = &batches[1] } };
	state->next_question = clock_now() + PROGRESS_MS * MILLISECOND;
	for (uint64_t next = 0; next == 0 || batches[(next - 1) % 2].frames; next++) {
		struct worker *newer = &workers[next % 2], *older = &workers[1 - next % 2];
		newer->batch->frames = 0;
		attempt(newer, load);
		if (next == 0)
			continue;
		attempt(older, await);
		attempt(older, pack);
		attempt(older, deliver);
	}
}

/* Returns how many run. */
static unsigned start_workers(struct state *state, unsigned wanted)
{
	unsigned count = 0;
	for (; count < wanted; count++) {
		struct worker *worker = &state->workers[count];
		gpujob_error err;
		*worker = (struct worker){ state, &state->flow->spread->batches[count], .next = worker + 1 };
		for (int turn = 0; turn < TURNS; turn++)
			sem_init(&worker->turns[turn], 0, 0);
		/* Pinning can take longer than a stream may be kept waiting. */
		bool live = frames_info(state->flow->source)->live;
		if ((live && spread_equip(state->flow->spread, worker->batch, &err) < 0) ||
		    thread_start(&worker->thread, "jungfrau", work, worker, &err) < 0) {
			record_failure(state, &err);
			break;
		}
	}
	if (count)
		state->workers[count - 1].next = state->workers;
	for (int turn = 0; count && turn < TURNS; turn++)
		sem_post(&state->workers[0].turns[turn]);
	return count;
}

static void work_in_threads(struct state *state, unsigned wanted)
{
	sem_init(&state->finished, 0, 0);
	unsigned count = start_workers(state, wanted);
	for (unsigned running = count; running;) {
		const struct timespec due = clock_timespec(clock_now() + PROGRESS_MS * MILLISECOND);
		if (sem_clockwait(&state->finished, CLOCK_MONOTONIC, &due) == 0)
			running--;
		else
			ask_caller(state);
	}
	for (unsigned i = 0; i < count; i++)
		pthread_join(state->workers[i].thread, NULL);
}

int flow_run(const struct flow *flow, const struct jungfrau_control *control, struct jungfrau_report *report,
	     gpujob_error *err)
{
	static const struct jungfrau_control defaults;
	control = control ? control : &defaults;
	struct state state = { flow, control, .next_question = NEVER, .report = report,
			       .started = clock_now() };
	state.cell = frames_info(flow->source)->cell;
	ask_caller(&state);
	/* Starting threads and waking them takes longer than converting a frame. */
	uint64_t batches = (frames_info(flow->source)->count - 1) / batch_limit(flow) + 1;
	unsigned threads = control->threads ? control->threads : flow->threads;
	if (!frames_info(flow->source)->live && (batches == 1 || flow->only_loads))
		work_alone(&state);
	else
		work_in_threads(&state, (unsigned)MIN(MIN(threads, JUNGFRAU_MAX_THREADS), batches));
	report->seconds = (double)(clock_now() - state.started) / SECOND;

	const struct notes *notes = frames_notes(flow->source);
	for (unsigned i = 0; i < notes->count; i++)
		notes_add(&report->notes, "%s", notes->text[i]);
	if (atomic_load(&state.failed)) {
		spread_wait(flow->spread, NULL);
		return fail(err, state.failure.code, "%s", state.failure.message);
	}
	return state.cut_short ? fail(err, -EINTR, "interrupted; no output was written") : 0;
}
