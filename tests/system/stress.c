/* Uses one connection from many threads at once, and checks every job. The system tests run it against
 * their daemon, and .ci/run has both built with ThreadSanitizer.
 *
 * Producers share one small queue, from which reapers take whatever comes. Meanwhile other threads make,
 * use and free objects of their own. */
#include "tests/system/harness/client.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { PRODUCERS = 3, REAPERS = 2, CHURNERS = 2, JOBS_EACH = 1500, JOBS = PRODUCERS * JOBS_EACH, WORDS = 8 };

static gpujob *client;
static gpujob_queue *queue;
static gpujob_memory *in, *out;
static atomic_int producers_started, reaped;
static atomic_bool seen[JOBS];

void test_failed(struct place place, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	fprintf(stderr, "%s:%d: ", place.file, place.line);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	_exit(1);
}

static void *produce(void *unused)
{
	const gpujob_kernel *affine = kernel_named(client, "memory.affine");
	uint32_t *data = gpujob_data(in);
	const uint32_t first = producers_started++ * JOBS_EACH;
	for (uint32_t job = first; job < first + JOBS_EACH; job++) {
		for (int i = 0; i < WORDS; i++)
			data[job * WORDS + i] = pattern(job, i);
		run(queue, job, affine, words(in, job * WORDS, WORDS), words(out, job * WORDS, WORDS),
		    gpujob_integer(5), gpujob_integer(job));
	}
	return unused;
}

static void *reap_and_check(void *unused)
{
	uint32_t next[PRODUCERS] = { 0 };
	while (reaped < JOBS) {
		gpujob_completion done[5];
		int count = ok(gpujob_reap(queue, done, COUNT(done), 20, &err));
		for (int k = 0; k < count; k++) {
			require_that(!done[k].error.code, "%s", done[k].error.message);
			require(done[k].tag < JOBS);
			uint32_t job = (uint32_t)done[k].tag;
			require(!atomic_exchange(&seen[job], true));
			require(job >= next[job / JOBS_EACH]);
			next[job / JOBS_EACH] = job + 1;
			const uint32_t *result = (uint32_t *)gpujob_data(out) + job * WORDS;
			require_each(result, WORDS, pattern(job, i) * 5 + job);
		}
		reaped += count;
	}
	return unused;
}

static void *churn(void *unused)
{
	for (int round = 0; round < 10; round++)
		require_service(client);
	return unused;
}

int main(void)
{
	client = client_new("stress");
	queue = queue_new(client, .depth = 16, .when_full = GPUJOB_FULL_BLOCKS);
	in = region_new(client, JOBS * WORDS * 4);
	out = region_new(client, JOBS * WORDS * 4);

	pthread_t threads[PRODUCERS + REAPERS + CHURNERS];
	for (size_t i = 0; i < COUNT(threads); i++) {
		void *(*body)(void *) = i < PRODUCERS             ? produce
					: i < PRODUCERS + REAPERS ? reap_and_check
								  : churn;
		require(pthread_create(&threads[i], NULL, body, NULL) == 0);
	}
	for (size_t i = 0; i < COUNT(threads); i++)
		require(pthread_join(threads[i], NULL) == 0);
	require_eq(reaped, JOBS);
	client_close(client);
	return 0;
}
