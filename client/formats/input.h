/* A data file open for reading. Every failure names the file. */
#pragma once

#include "client/formats/path.h"
#include "client/formats/window.h"
#include "gpujob.h"

struct input {
	int fd;
	uint64_t size;
	struct path_label name;
	unsigned char start[8]; /* the first bytes, padded with zeros */
};

/* Refuses what is missing, empty or not a regular file. */
int input_open(const char *path, struct input *out, gpujob_error *err);

/* Reads exactly `size` bytes. */
int input_read(const struct input *input, uint64_t offset, void *to, uint64_t size, gpujob_error *err);

/* Reads the whole file, unless it has more than `limit` bytes, and adds a zero. The caller frees *out. */
int input_read_all(const struct input *input, uint64_t limit, void **out, gpujob_error *err);

/* The file has the 16-bit pixels of `stored` at `offset`. Reads those that `to` has a place for. */
int input_read_window(const struct input *input, uint64_t offset, struct window stored, uint16_t *to,
		      struct window to_window, gpujob_error *err);

/* For a file that a reader has refused with `status`: if it is really gzip or another known format, says
 * that instead. This is not tried first, since headerless data may start with any bytes. Returns `status`. */
int input_explain(const struct input *input, int status, gpujob_error *err);

/* A second close is harmless. */
void input_close(struct input *input);
