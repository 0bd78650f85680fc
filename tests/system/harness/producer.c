#include "tests/system/harness/producer.h"

struct producer producer_with(const char *name, struct producer producer)
{
	gpujob *client = producer.client = client_new(name);
	producer.queue = queue_on(client, producer.number % gpujob_device_count(client),
				  .depth = producer.depth, .when_full = GPUJOB_FULL_REAPS);
	producer.in = region_new(client, PRODUCER_FRAMES * FRAME_WORDS * 4);
	producer.out = region_new(client, producer.slots * FRAME_WORDS * 4);
	fill_pattern(producer.in, producer.number);
	ok(gpujob_publish(producer.queue, name, producer.out, producer.flags, &err));
	return producer;
}

void produce(struct producer *producer, unsigned frames)
{
	const gpujob_kernel *affine = kernel_named(producer->client, "memory.affine");
	for (; frames--; producer->sent++) {
		uint64_t tag = producer->sent;
		gpujob_arg in = words(producer->in, tag * FRAME_WORDS, FRAME_WORDS);
		gpujob_arg out = words(producer->out, tag % producer->slots * FRAME_WORDS, FRAME_WORDS);
		if (tag / 16 % 2) /* in runs, which the daemon can merge */
			copy(producer->queue, tag, out, in);
		else
			run(producer->queue, tag, affine, in, out, gpujob_integer(1));
	}
}

gpujob_subscription *subscribe(gpujob *client, const char *name, enum gpujob_role role)
{
	gpujob_subscription *subscription;
	ok(gpujob_subscribe(client, name, role, &subscription, &err));
	return subscription;
}

gpujob_frame next_frame(gpujob_subscription *subscription)
{
	gpujob_frame frame;
	require_eq(ok(gpujob_next(subscription, &frame, PATIENCE_MS, &err)), 1);
	return frame;
}

void require_frame(const gpujob_frame *frame, int producer, uint64_t tag)
{
	const uint32_t *data = frame->data;
	require_eq(frame->job.tag, tag);
	require_eq(frame->job.error.code, 0);
	require_eq(frame->size, FRAME_WORDS * 4);
	require_each(data, FRAME_WORDS, pattern(producer, tag * FRAME_WORDS + i));
}

void consume(gpujob_subscription *subscription, int producer, uint64_t first, uint64_t end)
{
	for (uint64_t tag = first; tag < end; tag++) {
		gpujob_frame frame = next_frame(subscription);
		require_frame(&frame, producer, tag);
		ok(gpujob_release(subscription, &frame, &err));
	}
}

void require_drained(gpujob_subscription *subscription)
{
	gpujob_frame frame;
	refused(gpujob_next(subscription, &frame, PATIENCE_MS, &err), -EPIPE, "producer");
}
