#include "tests/system/harness/innocents.h"

#include <sys/mman.h>

#include "tests/bench/stream.h"

enum { INNOCENTS = 4 };

static struct score *scores;
static pid_t pids[INNOCENTS];

static void stream_frames(int number)
{
	struct stream stream = {
		.transport = number % 2 ? GPUJOB_ZEROMQ : GPUJOB_RING,
		.accumulates = number == 0,
		.words = 300,
		.score = &scores[number],
	};
	ok(stream_open(&stream, NULL, &err));
	ok(stream_run(&stream, &err));
}

void innocents_start(void)
{
	scores = mmap(NULL, INNOCENTS * sizeof *scores, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	require(scores != MAP_FAILED);
	for (int i = 0; i < INNOCENTS; i++)
		pids[i] = child_start(stream_frames, i);
	innocents_await_progress();
}

void innocents_await_progress(void)
{
	uint64_t submitted[INNOCENTS];
	for (int i = 0; i < INNOCENTS; i++)
		submitted[i] = scores[i].submitted;
	for (int i = 0; i < INNOCENTS; i++)
		eventually(scores[i].completed + scores[i].failed > submitted[i] + 1);
}

void innocents_finish(void)
{
	for (int i = 0; i < INNOCENTS; i++)
		scores[i].stop = true;
	for (int i = 0; i < INNOCENTS; i++) {
		const struct score *score = &scores[i];
		require_eq(child_wait(pids[i]), 0);
		require_that(!score->failed, "a job of client %d failed: %s", i,
			     score->first_failure.message);
		require_eq(score->completed, score->submitted);
		require_eq(score->lost, 0);
		require_eq(score->duplicated, 0);
		require_eq(score->wrong, 0);
	}
}
