/* A client that streams numbered frames through a kernel, and keeps count of what becomes of each. */
#pragma once

#include <stdatomic.h>

#include "gpujob.h"

/* In memory that is shared with the process that watches. */
struct score {
	_Atomic uint64_t submitted, completed;
	_Atomic uint64_t failed, lost, duplicated, wrong;
	_Atomic uint64_t longest_gap_ns; /* between completions, since the watcher last cleared it */
	atomic_bool stop;
	gpujob_error first_failure; /* read once the stream has ended */
};

struct stream {
	enum gpujob_transport transport;
	bool accumulates; /* adds the frames up in a durable buffer, instead of sending each back changed */
	uint64_t words;   /* in a frame */
	struct score *score;

	const gpujob_kernel *kernel;
	gpujob_queue *queue;
	gpujob_memory *region, *total;
	uint64_t due; /* the number of the next completion */
};

/* Connects. What it makes ends with the process. */
int stream_open(struct stream *stream, const char *socket, gpujob_error *err);

/* Until score->stop is set and every job is accounted for. A bad job is counted, and is not an error. */
int stream_run(struct stream *stream, gpujob_error *err);
