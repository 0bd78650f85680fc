/* What frames.c asks of each format. A format's state begins with this struct. */
#pragma once

#include "client/formats/frames.h"
#include "client/formats/input.h"

struct reader {
	/* The format sets count, detector and window, and may set the rest. */
	struct frames_info info;
	bool numbered; /* its frames carry numbers */

	/* As frames_next(). Only packets within `window` count as missing. */
	int (*next)(struct reader *reader, struct window window, struct frame_tag *tag, gpujob_error *err);
	int (*copy)(struct reader *reader, struct window part, uint16_t *to, gpujob_error *err);
	/* Optional: passes over the first `count` frames faster than next() would. */
	int (*skip)(struct reader *reader, uint64_t count, gpujob_error *err);
	/* Of a stream only: as frames_await(). */
	int (*await)(struct reader *reader, gpujob_error *err);
	void (*close)(struct reader *reader);
};

struct reader_request {
	const char *path;
	struct input *input;      /* a format that keeps the file open takes it, and leaves this closed */
	struct frame_shape shape; /* zeros if the file is to tell */
	struct notes *notes;      /* outlives the reader */
};

/* These set *out as soon as there is something to close, even if they then fail. */
typedef int reader_open(const struct reader_request *request, struct reader **out, gpujob_error *err);
reader_open npy_stack_open, dat_stack_open, bin_stack_open, sls_run_open;
int memory_stack_open(const uint16_t *words, uint64_t count, struct frame_shape shape, struct reader **out,
		      gpujob_error *err);
int sls_stream_open(const char *const *addresses, size_t count, struct frame_shape shape, struct notes *notes,
		    struct reader **out, gpujob_error *err);
