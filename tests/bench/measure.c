#include "tests/bench/measure.h"

#include <math.h>
#include <stdlib.h>

#include "proto/clock.h"

double now_seconds(void)
{
	return (double)clock_now() / SECOND;
}

void sleep_until(double seconds)
{
	struct timespec time = clock_timespec((uint64_t)(seconds * SECOND));
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
		continue;
}

double cpu_seconds(pid_t process)
{
	clockid_t clock;
	struct timespec time;
	if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return NAN;
	return (double)time.tv_sec + (double)time.tv_nsec / SECOND;
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

double percentile(double *values, size_t count, double fraction)
{
	qsort(values, count, sizeof *values, ascending);
	return values[(size_t)(fraction * (double)(count - 1) + 0.5)];
}

struct course {
	uint64_t next, least;
	double turn_seconds;
};

/* Sizes the runner's next turn by this one, with a cap in case this one was too short to tell. */
static int take_turn(struct runner *runner, struct course *course, gpujob_error *err)
{
	double start = now_seconds(), count = (double)runner->count;
	int rc = runner->run(runner->context, course->next, runner->count, err);
	runner->rate = count / (now_seconds() - start);
	course->next += runner->count;
	runner->count =
		(uint64_t)fmax(fmin(runner->rate * course->turn_seconds, 16 * count), (double)course->least);
	return rc;
}

static int warm_up(struct runner *runner, struct course *course, gpujob_error *err)
{
	int rc = 0;
	runner->count = course->least;
	for (uint64_t last = 0; rc >= 0 && runner->count > 8 * last;) {
		last = runner->count;
		rc = take_turn(runner, course, err);
	}
	return rc;
}

int race(struct runner *runners, size_t count, uint64_t least, double seconds, gpujob_error *err)
{
	struct course course = { .least = least, .turn_seconds = seconds / (double)(ROUNDS * count) };
	int rc = 0;
	for (size_t i = 0; i < count && rc >= 0; i++)
		rc = warm_up(&runners[i], &course, err);
	for (unsigned round = 0; round < ROUNDS; round++)
		for (size_t i = 0; i < count && rc >= 0; i++) {
			rc = take_turn(&runners[i], &course, err);
			runners[i].rates[round] = runners[i].rate;
		}
	for (size_t i = 0; i < count && rc >= 0; i++)
		runners[i].rate = percentile(runners[i].rates, ROUNDS, 0.5);
	return rc;
}
