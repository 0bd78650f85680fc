/* NumPy's .npy files, whole or in pieces. Callers always see C order and little-endian. */
#pragma once

#include "client/formats/npy_header.h"
#include "client/formats/output.h"

/* The caller frees *out with array_free(). */
int npy_load(const char *path, struct array *out, gpujob_error *err);

struct npy_reader {
	const struct input *input;
	struct npy_header header;
	/* Of a Fortran-order file: a run of elements already put in C order. */
	char *window;
	uint64_t window_first, window_count;
};

/* `input` must outlive the reader. */
int npy_reader_open(const struct input *input, struct npy_reader *out, gpujob_error *err);

/* Reads `count` elements from the one at flat index `first`. Reading in rising order is fastest. */
int npy_read(struct npy_reader *reader, uint64_t first, uint64_t count, void *to, gpujob_error *err);

/* The caller frees *out with array_free(). */
int npy_read_all(struct npy_reader *reader, struct array *out, gpujob_error *err);

void npy_reader_close(struct npy_reader *reader);

/* Reserves the whole file and writes the header. The elements follow by output_write(). */
int npy_write_header(struct output *output, const struct layout *layout, gpujob_error *err);

/* Ends a file that was begun as `begun` and turned out to hold `layout`, whose header must not be longer. */
int npy_amend_header(struct output *output, const struct layout *begun, const struct layout *layout,
		     gpujob_error *err);
