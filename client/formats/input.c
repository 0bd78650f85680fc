#include "client/formats/input.h"

#include "proto/error.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int examine(struct input *input, gpujob_error *err)
{
	const char *name = input->name.text;
	struct stat status;
	if (fstat(input->fd, &status) < 0)
		return fail(err, last_error(), "%s: cannot be read: %s", name, strerror(errno));
	if (S_ISDIR(status.st_mode))
		return fail(err, -EISDIR, "%s: is a folder; name a file in it", name);
	if (!S_ISREG(status.st_mode))
		return fail(err, -EINVAL, "%s: is a pipe or a device; save its data to a file first", name);
	if (status.st_size == 0)
		return fail(err, -ENODATA, "%s: the file is empty", name);

	input->size = (uint64_t)status.st_size;
	return input_read(input, 0, input->start,
			  input->size < sizeof input->start ? input->size : sizeof input->start, err);
}

int input_open(const char *path, struct input *out, gpujob_error *err)
{
	/* O_NONBLOCK: opening a pipe would otherwise wait for a writer. */
	struct input input = { .name = path_label(path),
			       .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
	if (input.fd < 0 && errno == ENOENT)
		return fail(err, -ENOENT, "%s: the file is missing (no such file)", input.name.text);
	if (input.fd < 0)
		return fail(err, last_error(), "%s: cannot be opened: %s", input.name.text, strerror(errno));

	int rc = examine(&input, err);
	if (rc < 0) {
		input_close(&input);
		return rc;
	}
	*out = input;
	return 0;
}

int input_read(const struct input *input, uint64_t offset, void *to, uint64_t size, gpujob_error *err)
{
	for (uint64_t done = 0; done < size;) {
		ssize_t got = pread(input->fd, (char *)to + done, size - done, (off_t)(offset + done));
		if (got > 0)
			done += (uint64_t)got;
		else if (got == 0)
			return fail(err, -ENODATA, "%s: truncated: there is no data at byte %" PRIu64,
				    input->name.text, offset + done);
		else if (errno != EINTR)
			return fail(err, last_error(), "%s: cannot be read: %s", input->name.text,
				    strerror(errno));
	}
	return 0;
}

int input_read_all(const struct input *input, uint64_t limit, void **out, gpujob_error *err)
{
	if (input->size > limit)
		return fail(err, -EFBIG,
			    "%s: is too large: a file of this kind has at most %" PRIu64 " bytes",
			    input->name.text, limit);
	void *bytes = calloc(input->size + 1, 1);
	if (!bytes)
		return fail(err, -ENOMEM, "%s: no memory to read it", input->name.text);
	int rc = input_read(input, 0, bytes, input->size, err);
	if (rc < 0)
		free(bytes);
	else
		*out = bytes;
	return rc;
}

/* Spreads consecutive rows of the file over a wider image in one call. Returns how many it read whole. */
static uint64_t scatter_rows(const struct input *input, uint64_t offset, void *to, uint64_t pitch,
			     struct frame_shape shape)
{
	struct iovec rows[512];
	uint64_t count = MIN(shape.rows, sizeof rows / sizeof *rows),
		 width = shape.columns * sizeof(uint16_t);
	for (uint64_t row = 0; row < count; row++)
		rows[row] = (struct iovec){ (uint16_t *)to + row * pitch, width };
	ssize_t got = preadv(input->fd, rows, (int)count, (off_t)offset);
	return got > 0 ? (uint64_t)got / width : 0;
}

int input_read_window(const struct input *input, uint64_t offset, struct window stored, uint16_t *to,
		      struct window to_window, gpujob_error *err)
{
	struct window both = window_overlap(stored, to_window);
	if (!both.rows)
		return 0;
	offset += window_offset(stored, both) * sizeof *to;
	to += window_offset(to_window, both);
	bool whole_rows = both.columns == stored.columns;
	if (whole_rows && both.columns == to_window.columns)
		return input_read(input, offset, to, window_pixels(both) * sizeof *to, err);

	struct frame_shape shape = window_shape(both);
	int rc = 0;
	for (uint64_t row = whole_rows ? scatter_rows(input, offset, to, to_window.columns, shape) : 0;
	     row < both.rows && rc == 0; row++)
		rc = input_read(input, offset + row * stored.columns * sizeof *to,
				to + row * to_window.columns, both.columns * sizeof *to, err);
	return rc;
}

int input_explain(const struct input *input, int status, gpujob_error *err)
{
	static const struct {
		const char *magic, *advice;
	} others[] = {
		{ "\x1f\x8b\x08", "is compressed with gzip; unpack it first with gunzip -k" },
		{ "PK\x03\x04", "is a zip or .npz archive; unzip it and name one .npy file" },
		{ "\x89HDF\r\n", "is an HDF5 file; save the dataset as .npy first" },
	};
	if (status >= 0)
		return status;
	for (size_t i = 0; i < sizeof others / sizeof *others; i++)
		if (memcmp(input->start, others[i].magic, strlen(others[i].magic)) == 0)
			return fail(err, status, "%s: %s", input->name.text, others[i].advice);
	return status;
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	input->fd = -1;
}
