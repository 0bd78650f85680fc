/* The baseline of writer.c, with no daemon: a thread for each producer, one that converts all the frames that
 * a producer has waiting in one call, and one that writes. */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "kernels/isa.h"
#include "proto/minmax.h"
#include "tests/bench/own_kernel.h"
#include "tests/bench/producers.h"

/* written <= converted <= submitted */
struct line {
	struct producer producer; /* first, for its two calls */
	struct plant *plant;
	gpujob_memory *table;
	uint64_t sums[SCENES];
	_Atomic uint64_t submitted, converted, written;
};

struct plant {
	struct line lines[PRODUCERS];
	struct trial *trial;
	sem_t to_convert, to_write;
	gpujob_error verdict; /* the writer's */
};

static int hand_over(struct producer *producer, gpujob_error *err)
{
	struct line *line = (struct line *)producer;
	line->submitted++;
	sem_post(&line->plant->to_convert);
	return 0;
}

static int look(struct producer *producer, gpujob_error *err)
{
	producer->converted = ((struct line *)producer)->converted;
	return 0;
}

static void *produce(void *context)
{
	struct line *line = context;
	producer_run(&line->producer, line->plant->trial, NULL);
	sem_post(&line->plant->to_write);
	return NULL;
}

static void convert_waiting(struct line *line, const struct kernel *kernel)
{
	const struct readout *readout = &line->producer.readout;
	uint64_t first = line->converted, offset = readout_offset(readout, first),
		 ring_end = first - first % PRODUCER_SLOTS + PRODUCER_SLOTS,
		 end = MIN(line->submitted, MIN(line->written + PRODUCER_SLOTS, ring_end));
	if (end == first)
		return;
	call_on_this_thread(kernel, kernel_isa_best(),
			    readout_call(readout, gpujob_data(line->table),
					 (char *)gpujob_data(readout->raw) + offset,
					 (char *)gpujob_data(readout->out) + offset, end - first));
	line->converted = end;
	sem_post(&line->plant->to_write);
}

static void *convert(void *context)
{
	struct plant *plant = context;
	const struct kernel *kernel = kernel_named(READOUT_KERNEL);
	while (sem_wait(&plant->to_convert), !trial_is_over(plant->trial))
		for (unsigned i = 0; i < PRODUCERS; i++)
			convert_waiting(&plant->lines[i], kernel);
	return NULL;
}

static void write_all(struct plant *plant)
{
	while (sem_wait(&plant->to_write), !trial_is_over(plant->trial)) {
		for (struct line *line = plant->lines; line < plant->lines + PRODUCERS; line++) {
			const struct readout *readout = &line->producer.readout;
			for (uint64_t end = line->converted; line->written < end; line->written++)
				trial_write(plant->trial, line->sums, line->written,
					    (char *)gpujob_data(readout->out) +
						    readout_offset(readout, line->written),
					    readout->frame_size, &plant->verdict);
		}
		sem_post(&plant->to_convert);
		if (trial_is_over(plant->trial))
			break;
	}
	sem_post(&plant->to_convert);
}

static int attempt(void *context, struct trial *trial, gpujob_error *err)
{
	struct plant *plant = context;
	pthread_t converter, producers[PRODUCERS];
	int failure = pthread_create(&converter, NULL, convert, plant);
	if (failure)
		return fail(err, -failure, "cannot start a thread: %s", strerror(failure));
	unsigned started = 0;
	while (started < PRODUCERS &&
	       !(failure = pthread_create(&producers[started], NULL, produce, &plant->lines[started])))
		started++;
	trial->producers_left -= PRODUCERS - started;
	sem_post(&plant->to_write);
	write_all(plant);
	while (started > 0)
		pthread_join(producers[--started], NULL);
	pthread_join(converter, NULL);
	if (failure)
		return fail(err, -failure, "cannot start a thread: %s", strerror(failure));
	return plant->verdict.code ? fail(err, plant->verdict.code, "%s", plant->verdict.message) : 0;
}

int highest_rate_in_threads(const struct bench *bench, struct trial *trial, gpujob_error *err)
{
	struct plant plant = { .trial = trial };
	sem_init(&plant.to_convert, 0, 0);
	sem_init(&plant.to_write, 0, 0);
	int rc = 0;
	for (unsigned i = 0; i < PRODUCERS && rc >= 0; i++) {
		struct line *line = &plant.lines[i];
		line->plant = &plant;
		line->producer =
			(struct producer){ .sums = line->sums, .submit = hand_over, .collect = look };
		rc = producer_open(&line->producer, bench, i, err);
		if (rc >= 0)
			rc = readout_fetch_table(&line->producer.readout, &line->table, err);
	}
	if (rc >= 0)
		rc = highest_rate(bench, attempt, &plant, trial, err);
	for (unsigned i = 0; i < PRODUCERS; i++)
		readout_close(&plant.lines[i].producer.readout);
	return rc;
}
