#include "tests/bench/producers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "kernels/jungfrau/jungfrau.h"
#include "tests/bench/sum.h"

enum { FIRST_RATE_HZ = 8 * PACE_HZ };

int producer_open(struct producer *producer, const struct bench *bench, unsigned index, gpujob_error *err)
{
	struct readout *readout = &producer->readout;
	*readout = (struct readout){ bench->quick ? 1 : MODULE_ROWS, PRODUCER_SLOTS, 1,
				     .feed.window = PRODUCER_SLOTS };
	int rc = readout_open(readout, bench->socket, index, err);
	for (unsigned scene = 0; scene < SCENES && rc >= 0; scene++)
		producer->sums[scene] =
			sum_of_words(readout->photons + scene * readout->frame_size, readout->frame_size);
	return rc;
}

/* A frame is refused if it is due while no slot is free, however late the producer comes to look. */
int producer_run(struct producer *producer, struct trial *trial, gpujob_error *err)
{
	const struct readout *readout = &producer->readout;
	uint64_t first = producer->submitted, count = (uint64_t)ceil(trial->seconds * trial->rate_hz);
	int rc = 0;
	for (uint64_t i = 0; i < count && rc >= 0 && !trial->refused; i++) {
		sleep_until(trial->start + (double)i / trial->rate_hz);
		uint64_t due = (uint64_t)fmax((now_seconds() - trial->start) * trial->rate_hz, (double)i);
		rc = producer->collect(producer, err);
		if (rc < 0 || first + due - producer->converted >= PRODUCER_SLOTS) {
			trial->refused = true;
			break;
		}
		memcpy((char *)gpujob_data(readout->raw) + readout_offset(readout, producer->submitted),
		       readout->scenes + producer->submitted % SCENES * readout->frame_size,
		       readout->frame_size);
		rc = producer->submit(producer, err);
		producer->submitted += rc >= 0;
	}
	trial->produced += producer->submitted - first;
	trial->producers_left--;
	return rc;
}

int trial_write(struct trial *trial, const uint64_t *sums, uint64_t number, const void *frame, uint64_t size,
		gpujob_error *err)
{
	trial->written++;
	if (sum_of_words(frame, size) != sums[number % SCENES])
		return fail(err, -EBADMSG, "frame %" PRIu64 " reached the writer wrong", number);
	return 0;
}

/* From above, since a trial that fails ends at its first refusal and only the last takes the whole time. */
int highest_rate(const struct bench *bench, trial_attempt *attempt, void *context, struct trial *trial,
		 gpujob_error *err)
{
	for (double rate_hz = FIRST_RATE_HZ; rate_hz >= 1;) {
		*trial = (struct trial){ now_seconds() + 0.005, bench->seconds, rate_hz,
					 .producers_left = PRODUCERS };
		int rc = attempt(context, trial, err);
		if (rc < 0 || !trial->refused)
			return rc;
		bool far_off = trial->produced < (uint64_t)PRODUCERS * PRODUCER_SLOTS * 3 / 2;
		rate_hz *= far_off || bench->quick ? 0.7 : 0.95;
	}
	return fail(err, -ETIME, "frames were refused even at 1 Hz");
}
