/* Frames that a client writes and a kernel reads once, beside the same frames sent through ZeroMQ. */
#include <inttypes.h>
#include <string.h>
#include <zmq.h>

#include "tests/bench/echo.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"
#include "tests/bench/sum.h"

struct frames {
	struct echo echo; /* first, for add_up() */
	struct feed feed;
	uint64_t size;
	gpujob_memory *region; /* a slot for each frame in flight */
	const gpujob_kernel *kernel;
};

static uint8_t byte_of(uint64_t number)
{
	return (uint8_t)(number % 251 + 1);
}

/* Returns its offset. */
static uint64_t write_frame(const struct frames *frames, uint64_t number)
{
	uint64_t offset = number % frames->feed.window * frames->size;
	memset((char *)gpujob_data(frames->region) + offset, byte_of(number), frames->size);
	return offset;
}

static int check_sum(const struct frames *frames, uint64_t number, uint64_t sum, gpujob_error *err)
{
	if (sum != frames->size / sizeof(uint32_t) * byte_of(number) * 0x01010101)
		return fail(err, -EBADMSG, "frame %" PRIu64 " was read wrongly", number);
	return 0;
}

static int submit_frame(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct frames *frames = context;
	gpujob_arg frame = gpujob_slice(frames->region, write_frame(frames, number), frames->size);
	return gpujob_run(queue, number, frames->kernel, &frame, 1, err);
}

static int check_job(void *context, uint64_t number, gpujob_error *err)
{
	const struct frames *frames = context;
	return check_sum(frames, number, frames->feed.completion->results[0], err);
}

/* A small message lies anywhere in ZeroMQ's receive buffer, and a kernel needs its words aligned. */
static uint64_t sum_of_message(zmq_msg_t *message)
{
	static uint32_t aligned[MIB / sizeof(uint32_t)];
	const void *data = zmq_msg_data(message);
	size_t size = zmq_msg_size(message);
	if ((uintptr_t)data % sizeof *aligned && size <= sizeof aligned)
		data = memcpy(aligned, data, size);
	return sum_of_words(data, size);
}

/* In the second process: answers each frame with its sum. */
static int add_up(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct echo *echo = context;
	zmq_msg_t sender, frame;
	zmq_msg_init(&sender);
	zmq_msg_init(&frame);
	for (uint64_t i = 0; i < count; i++) {
		if (zmq_msg_recv(&sender, echo->socket, 0) < 0 || zmq_msg_recv(&frame, echo->socket, 0) < 0)
			return echo_failed(echo, err);
		uint64_t sum = sum_of_message(&frame);
		if (zmq_msg_send(&sender, echo->socket, ZMQ_SNDMORE) < 0 ||
		    zmq_send(echo->socket, &sum, sizeof sum, 0) < 0)
			return echo_failed(echo, err);
	}
	return 0;
}

/* ZeroMQ sends straight from the slot, which is its fastest way. */
static int by_zeromq(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct frames *frames = context;
	const char *slots = gpujob_data(frames->region);
	void *socket = frames->echo.socket;
	int rc = 0;
	for (uint64_t due = first, sent = first, sum; due < first + count && rc >= 0; due++) {
		for (; sent < first + count && sent - due < frames->feed.window; sent++)
			if (zmq_send_const(socket, slots + write_frame(frames, sent), frames->size, 0) < 0)
				return echo_failed(&frames->echo, err);
		if (zmq_recv(socket, &sum, sizeof sum, 0) < 0)
			return echo_failed(&frames->echo, err);
		rc = check_sum(frames, due, sum, err);
	}
	return rc;
}

static int compare(const struct bench *bench, const char *name, uint64_t size, uint32_t window,
		   gpujob_error *err)
{
	struct frames frames = {
		.echo.answer = add_up,
		.feed = { .window = window,
			  .submit = submit_frame,
			  .finished = check_job,
			  .context = &frames },
		.size = size,
	};
	struct runner runners[] = { { .run = feed_run, .context = &frames.feed },
				    { .run = by_zeromq, .context = &frames } };
	int rc = echo_start(&frames.echo, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(bench->client, SUM_KERNEL, &frames.kernel, err);
	if (rc >= 0)
		rc = gpujob_region_new(bench->client, window * size, &frames.region, err);
	if (rc >= 0)
		rc = feed_open(&frames.feed, bench->client, GPUJOB_RING, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), window, bench->seconds, err);
	echo_stop(&frames.echo);
	if (rc < 0)
		return rc;
	report(bench, &(struct row){ .name = name,
				     .unit = "frames/s",
				     .value = runners[0].rate,
				     .baseline = "sent through ZeroMQ ipc, and read once",
				     .baseline_value = runners[1].rate });
	return 0;
}

int bench_frames(const struct bench *bench, gpujob_error *err)
{
	int rc = compare(bench, "frames/1MiB", bench->quick ? 16 * KIB : MIB, 8, err);
	return rc < 0 ? rc : compare(bench, "frames/4124B", 4124, bench->quick ? 8 : 64, err);
}
