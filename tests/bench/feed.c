#include "tests/bench/feed.h"

#include <inttypes.h>

enum { REAP_AT_ONCE = 64 };

int feed_open(struct feed *feed, gpujob *client, enum gpujob_transport transport, gpujob_error *err)
{
	gpujob_queue_options options = { .depth = feed->window, .transport = transport };
	return gpujob_queue_new(client, BENCH_DEVICE, &options, &feed->queue, err);
}

int feed_nop(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	(void)context;
	return gpujob_nop(queue, number, err);
}

int feed_copy(const struct feed *feed, gpujob_memory *to, gpujob_memory *from, gpujob_error *err)
{
	int rc = gpujob_copy(feed->queue, 0, gpujob_all(to), gpujob_all(from), err);
	return rc < 0 ? rc : gpujob_queue_wait(feed->queue, PATIENCE_MS, err);
}

int feed_check(const gpujob_completion *done, uint64_t due, gpujob_error *err)
{
	if (done->error.code < 0)
		return fail(err, done->error.code, "a job failed: %s", done->error.message);
	if (done->tag != due)
		return fail(err, -EPROTO, "job %" PRIu64 " completed in place of job %" PRIu64, done->tag,
			    due);
	return 0;
}

/* Returns how many jobs it reaped. */
static int reap(struct feed *feed, uint64_t due, gpujob_error *err)
{
	gpujob_completion done[REAP_AT_ONCE];
	int count = gpujob_reap(feed->queue, done, REAP_AT_ONCE, PATIENCE_MS, err);
	if (count == 0)
		return fail(err, -ETIMEDOUT, "job %" PRIu64 " did not complete in %d s", due,
			    PATIENCE_MS / 1000);
	for (int i = 0; i < count; i++, due++) {
		int rc = feed_check(&done[i], due, err);
		feed->completion = &done[i];
		if (rc >= 0 && feed->finished)
			rc = feed->finished(feed->context, due, err);
		feed->completion = NULL;
		if (rc < 0)
			return rc;
	}
	return count;
}

int feed_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct feed *feed = context;
	uint64_t submitted = first, end = first + count;
	for (uint64_t reaped = first; reaped < end;) {
		for (; submitted < end && submitted - reaped < feed->window; submitted++) {
			int rc = feed->submit(feed->context, feed->queue, submitted, err);
			if (rc < 0)
				return rc;
		}
		if (feed->nap_seconds > 0)
			sleep_until(now_seconds() + feed->nap_seconds);
		int rc = reap(feed, reaped, err);
		if (rc < 0)
			return rc;
		reaped += (uint64_t)rc;
	}
	return 0;
}
