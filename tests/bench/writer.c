/* Eight processes publish converted frames at a steady rate, and this one is the writer of all. */
#include <poll.h>
#include <unistd.h>

#include "tests/bench/crew.h"
#include "tests/bench/producers.h"
#include "tests/bench/report.h"

enum { LOOK_EVERY_MS = 10 }; /* for the end of a trial, which rings no bell */

/* Shared by the writer and the producers. */
struct board {
	struct trial trial;
	uint64_t sums[PRODUCERS][SCENES];
};

struct site {
	const struct bench *bench;
	pid_t writer;
	struct crew crew;
	struct board *board;
	struct producer producer; /* in each member of the crew */
	gpujob_subscription *subscriptions[PRODUCERS];
	struct pollfd bells[PRODUCERS];
};

static void name_of(const struct site *site, unsigned producer, char name[32])
{
	snprintf(name, 32, "bench-%d-%u", (int)site->writer, producer);
}

static int submit(struct producer *producer, gpujob_error *err)
{
	const struct feed *feed = &producer->readout.feed;
	return feed->submit(feed->context, feed->queue, producer->submitted, err);
}

static int collect(struct producer *producer, gpujob_error *err)
{
	gpujob_completion done[PRODUCER_SLOTS];
	int count = gpujob_reap(producer->readout.feed.queue, done, PRODUCER_SLOTS, 0, err), rc = count;
	for (int i = 0; i < count && rc >= 0; i++)
		rc = feed_check(&done[i], producer->converted++, err);
	return rc;
}

static int member_open(void *context, unsigned member, gpujob_error *err)
{
	struct site *site = context;
	const struct readout *readout = &site->producer.readout;
	char name[32];
	name_of(site, member, name);
	site->producer =
		(struct producer){ .sums = site->board->sums[member], .submit = submit, .collect = collect };
	int rc = producer_open(&site->producer, site->bench, member, err);
	return rc < 0 ? rc : gpujob_publish(readout->feed.queue, name, readout->out, 0, err);
}

static int member_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct site *site = context;
	return producer_run(&site->producer, &site->board->trial, err);
}

/* Returns 1 if there was a frame. */
static int write_frame(const struct site *site, unsigned producer, gpujob_error *err)
{
	gpujob_frame frame;
	int rc = gpujob_next(site->subscriptions[producer], &frame, 0, err);
	if (rc <= 0)
		return rc;
	rc = feed_check(&frame.job, frame.number, err);
	if (rc >= 0)
		rc = trial_write(&site->board->trial, site->board->sums[producer], frame.job.tag, frame.data,
				 frame.size, err);
	if (rc >= 0)
		rc = gpujob_release(site->subscriptions[producer], &frame, err);
	return rc < 0 ? rc : 1;
}

static int attempt(void *context, struct trial *trial, gpujob_error *err)
{
	struct site *site = context;
	int rc = crew_order(&site->crew, 0, 1, err);
	while (rc >= 0 && !trial_is_over(trial)) {
		bool idle = true;
		for (unsigned i = 0; i < PRODUCERS && rc >= 0; i++) {
			rc = write_frame(site, i, err);
			idle &= rc == 0;
		}
		if (idle && poll(site->bells, PRODUCERS, LOOK_EVERY_MS) == 0 &&
		    now_seconds() > trial->start + trial->seconds + PATIENCE_MS / 1000.0)
			rc = fail(err, -ETIMEDOUT, "some frames never reached the writer");
	}
	return rc < 0 ? rc : crew_wait(&site->crew, err);
}

static int through_daemon(const struct bench *bench, double *rate_hz, gpujob_error *err)
{
	struct site site = { bench, getpid(),
			     .crew = { .open = member_open, .run = member_run, .context = &site } };
	int rc = crew_share(&site.crew, sizeof *site.board, err);
	site.board = site.crew.shared;
	if (rc >= 0)
		rc = crew_start(&site.crew, PRODUCERS, err);
	for (unsigned i = 0; i < PRODUCERS && rc >= 0; i++) {
		char name[32];
		name_of(&site, i, name);
		rc = gpujob_subscribe(bench->client, name, GPUJOB_WRITER, &site.subscriptions[i], err);
		if (rc >= 0)
			site.bells[i] = (struct pollfd){ gpujob_subscription_fd(site.subscriptions[i]),
							 .events = POLLIN };
	}
	if (rc >= 0)
		rc = highest_rate(bench, attempt, &site, &site.board->trial, err);
	if (rc >= 0)
		*rate_hz = site.board->trial.rate_hz;
	for (unsigned i = 0; i < PRODUCERS; i++)
		gpujob_unsubscribe(site.subscriptions[i]);
	crew_stop(&site.crew);
	return rc;
}

int bench_writer(const struct bench *bench, gpujob_error *err)
{
	double rate_hz = 0;
	struct trial bare;
	int rc = through_daemon(bench, &rate_hz, err);
	if (rc >= 0)
		rc = highest_rate_in_threads(bench, &bare, err);
	if (rc < 0)
		return rc;
	report(bench, &(struct row){ .name = "writer/8-producers",
				     .unit = "frames/s",
				     .value = rate_hz * PRODUCERS,
				     .baseline = "threads of one process, of which one converts on the CPU",
				     .baseline_value = bare.rate_hz * PRODUCERS,
				     .extras = { { "unbroken_seconds", bench->seconds } } });
	return 0;
}
