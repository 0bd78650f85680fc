/* A readout process that publishes numbered frames, and the means to check them. */
#pragma once

#include "tests/system/harness/rig.h"

enum { FRAME_WORDS = 256, PRODUCER_FRAMES = 200 };

struct producer {
	int number; /* the seed of its frames */
	unsigned slots, flags;
	uint32_t depth;

	gpujob *client;
	gpujob_queue *queue;
	gpujob_memory *in, *out;
	uint64_t sent;
};

/* Connects and publishes as `name`: `producer_new("left", .slots = 4)`. */
#define producer_new(name, ...) producer_with(name, (struct producer){ __VA_ARGS__ })
struct producer producer_with(const char *name, struct producer producer);

/* Submits its next frames, each tagged with its number and bound for the next of its slots. */
void produce(struct producer *producer, unsigned frames);

gpujob_subscription *subscribe(gpujob *client, const char *name, enum gpujob_role role);
gpujob_frame next_frame(gpujob_subscription *subscription);
void require_frame(const gpujob_frame *frame, int producer, uint64_t tag);

/* Takes, checks and releases the frames from `first` up to `end`. */
void consume(gpujob_subscription *subscription, int producer, uint64_t first, uint64_t end);
void require_drained(gpujob_subscription *subscription);
