/* The daemon cuts large jobs, merges small ones and overlaps neighbours. None of that may show. */
#include "tests/system/harness/harness.h"

SystemTest(scheduling, a_large_job_is_cut_and_completes_once)
{
	/* More than a CPU task or a CUDA arena of this daemon holds, and no multiple of anything. */
	enum { WORDS = 17 * MIB + 12345 };
	daemon_start(.args = "--threads 1");
	gpujob *client = client_new("large");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *in = region_new(client, WORDS * 4), *out = region_new(client, WORDS * 4);
	gpujob_memory *buffer = buffer_new(client, WORDS * 4);
	const uint32_t *input = fill_pattern(in, 10), *result = gpujob_data(out);

	run(queue, 0, kernel_named(client, "memory.affine"), gpujob_all(in), gpujob_all(out),
	    gpujob_integer(3));
	copy(queue, 1, gpujob_all(buffer), gpujob_all(out));
	copy(queue, 2, gpujob_all(in), gpujob_all(buffer));
	run(queue, 3, kernel_named(client, "memory.sum"), gpujob_all(in));
	reap_ok(queue, 0);
	require_each(result, WORDS, pattern(10, i) * 3);
	reap_ok(queue, 1);
	reap_ok(queue, 2);
	require_each(input, WORDS, result[i]);

	uint64_t total = 0;
	for (int i = 0; i < WORDS; i++)
		total += result[i];
	require_eq(reap_ok(queue, 3).results[0], total);
	daemon_stop();
	if (on_simulator())
		require(simulator_total("kernels") > 2);
}

enum { JOBS = 24, CHUNK = 100, START = 2 * JOBS * CHUNK, ROOM = 2 * START + JOBS * CHUNK };
enum operation { COPY, AFFINE, ACCUMULATE, OPERATIONS };

/* Submits a run of jobs, each starting where the last ended, that write `shift` words from where they
 * read. Does the same to `model`, one job at a time. */
static void submit_run(gpujob *client, gpujob_queue *queue, gpujob_memory *memory, enum operation operation,
		       int shift, uint32_t *model)
{
	for (int job = 0; job < JOBS; job++) {
		const int from = START + job * CHUNK, to = from + shift;
		gpujob_arg in = words(memory, from, CHUNK), out = words(memory, to, CHUNK);
		if (operation == COPY)
			copy(queue, job, out, in);
		else if (operation == AFFINE)
			run(queue, job, kernel_named(client, "memory.affine"), in, out, gpujob_integer(3));
		else
			run(queue, job, kernel_named(client, "memory.accumulate"), in, out);

		for (int i = 0; i < CHUNK; i++)
			model[to + i] = operation == COPY     ? model[from + i]
					: operation == AFFINE ? model[from + i] * 3
							      : model[from + i] + model[to + i];
	}
}

/* The paused worker then finds all the jobs at once, which is when it merges. */
static void resume_with_backlog(int jobs)
{
	eventually(status_number("clients.0.queue_depth") == jobs);
	worker_resume();
}

static void require_runs_match_the_model(bool in_buffer)
{
	/* Apart; each job reads what the last wrote, or part of it; each overwrites what the last read. */
	static const int shifts[] = { START, CHUNK, CHUNK + 37, 5 * CHUNK, -CHUNK, -CHUNK - 37 };
	static uint32_t model[ROOM];
	daemon_start(.simulator = "--defer 1");
	gpujob *client = client_new("neighbours");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *region = region_new(client, sizeof model), *buffer = buffer_new(client, sizeof model);

	for (enum operation operation = 0; operation < OPERATIONS; operation++) {
		for (size_t k = 0; k < COUNT(shifts); k++) {
			const uint32_t *data = fill_pattern(region, k);
			memcpy(model, data, sizeof model);
			worker_pause();
			if (in_buffer)
				copy(queue, 0, gpujob_all(buffer), gpujob_all(region));
			submit_run(client, queue, in_buffer ? buffer : region, operation, shifts[k], model);
			if (in_buffer)
				copy(queue, 0, gpujob_all(region), gpujob_all(buffer));
			resume_with_backlog(JOBS + 2 * in_buffer);
			finish(queue);
			require_that(memcmp(data, model, sizeof model) == 0, "operation %d with shift %d",
				     operation, shifts[k]);
		}
	}
}

SystemTest(scheduling, adjacent_jobs_in_a_region_behave_as_if_run_one_at_a_time)
{
	require_runs_match_the_model(false);
}

SystemTest(scheduling, adjacent_jobs_in_a_buffer_behave_as_if_run_one_at_a_time)
{
	require_runs_match_the_model(true);
}

SystemTest(scheduling, merged_jobs_keep_their_own_scalars_verdicts_and_results)
{
	enum { BAD_JOB = 10, NEW_SCALE_JOB = 17 };
	daemon_start();
	gpujob *client = client_new("merged");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *in = region_new(client, JOBS * CHUNK * 4), *out = region_new(client, JOBS * CHUNK * 4);
	const gpujob_kernel *affine = kernel_named(client, "memory.affine");
	const gpujob_kernel *sum = kernel_named(client, "memory.sum");
	fill_pattern(in, 11);

	worker_pause();
	for (int job = 0; job < JOBS; job++)
		run(queue, job, affine, words(in, job * CHUNK, CHUNK),
		    words(out, job * CHUNK, job == BAD_JOB ? CHUNK - 1 : CHUNK),
		    gpujob_integer(job < NEW_SCALE_JOB ? 2 : 3));
	for (int job = 0; job < JOBS; job++)
		run(queue, JOBS + job, sum, words(out, job * CHUNK, CHUNK));
	resume_with_backlog(2 * JOBS);

	for (int job = 0; job < JOBS; job++)
		require_eq(reap(queue, job).error.code, job == BAD_JOB ? -EINVAL : 0);
	const uint32_t *data = gpujob_data(out);
	require_each(data, JOBS * CHUNK,
		     i / CHUNK == BAD_JOB ? 0 : pattern(11, i) * (i / CHUNK < NEW_SCALE_JOB ? 2 : 3));
	for (int job = 0; job < JOBS; job++) {
		uint64_t total = 0;
		for (int i = 0; i < CHUNK; i++)
			total += data[job * CHUNK + i];
		require_eq(reap_ok(queue, JOBS + job).results[0], total);
	}
	daemon_stop();
	if (on_simulator()) /* Each sum is a launch, so the others took fewer than one each. */
		require(simulator_total("kernels") < JOBS + JOBS / 2);
}
