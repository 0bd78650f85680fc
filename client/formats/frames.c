#include "client/formats/frames.h"

#include "client/formats/npy.h"
#include "proto/error.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum { DAT_HEADER_BYTES = 16 };

struct frames {
	struct frames_info info;
	const char *const *paths;
	size_t next_path;
	uint64_t done;

	/* One file is open at a time, since a run may have more files than a process has descriptors. */
	const struct format *format;
	struct input input;
	struct npy_reader npy;
	struct layout file_layout;
	uint64_t file_frames, file_done;

	uint64_t checked_frames[]; /* of each file, when the source was opened */
};

struct format {
	const char *extension;
	uint64_t frame_header; /* bytes */
	/* Sets file_layout and file_frames, and info.shape if that is still unknown. */
	int (*open)(struct frames *frames, gpujob_error *err);
	int (*read)(struct frames *frames, uint16_t *to, uint64_t count, gpujob_error *err);
};

static uint64_t frame_pixels(const struct frames *frames)
{
	return frames->info.shape.rows * frames->info.shape.columns;
}

static struct layout stack_of(uint64_t count, struct frame_shape shape)
{
	return (struct layout){ ELEMENT_U16, 3, { count, shape.rows, shape.columns } };
}

int frame_shape_check(struct frame_shape shape, gpujob_error *err)
{
	if (!shape.rows || !shape.columns || shape.rows > FRAME_MAX_PIXELS / shape.columns)
		return fail(err, -EINVAL, "a frame of %" PRIu64 "x%" PRIu64 " is outside 1 to %d pixels",
			    shape.rows, shape.columns, FRAME_MAX_PIXELS);
	return 0;
}

static int open_npy(struct frames *frames, gpujob_error *err)
{
	int rc = npy_reader_open(&frames->input, &frames->npy, err);
	if (rc < 0)
		return rc;
	const char *name = frames->input.name.text;
	const struct layout *layout = &frames->npy.header.layout;
	if (layout->type != ELEMENT_U16 || layout->rank < 2)
		return fail(err, -EINVAL, "%s: holds %s, but raw frames are u16[frames,rows,columns]", name,
			    layout_text(layout).text);
	if (layout_count(layout) == 0)
		return fail(err, -ENODATA, "%s: the array is empty: %s", name, layout_text(layout).text);

	struct frame_shape own = { layout->shape[layout->rank - 2], layout->shape[layout->rank - 1] };
	struct frame_shape *shape = &frames->info.shape;
	if (!shape->rows)
		*shape = own;
	bool flattened = layout->rank == 2 && own.columns == frame_pixels(frames);
	if (!flattened && (own.rows != shape->rows || own.columns != shape->columns))
		return fail(err, -EINVAL,
			    "%s: wrong shape: holds %s, but the frames are %" PRIu64 "x%" PRIu64, name,
			    layout_text(layout).text, shape->rows, shape->columns);
	frames->file_layout = *layout;
	frames->file_frames = layout_count(layout) / frame_pixels(frames);
	return frame_shape_check(*shape, err);
}

static int read_npy(struct frames *frames, uint16_t *to, uint64_t count, gpujob_error *err)
{
	uint64_t pixels = frame_pixels(frames);
	return npy_read(&frames->npy, frames->file_done * pixels, count * pixels, to, err);
}

static int open_records(struct frames *frames, gpujob_error *err)
{
	struct frame_shape *shape = &frames->info.shape;
	if (!shape->rows)
		*shape = (struct frame_shape){ MODULE_ROWS, MODULE_COLUMNS };
	uint64_t header = frames->format->frame_header, size = frames->input.size;
	uint64_t record = header + frame_pixels(frames) * sizeof(uint16_t);
	if (size % record)
		return fail(err, -ENODATA,
			    "%s: truncated, or its frames are not %" PRIu64 "x%" PRIu64
			    " (see --shape): %" PRIu64 " whole frames of %" PRIu64 " bytes leave %" PRIu64
			    " bytes over",
			    frames->input.name.text, shape->rows, shape->columns, size / record, record,
			    size % record);
	frames->file_frames = size / record;
	frames->file_layout = stack_of(frames->file_frames, *shape);
	if (frames->file_frames == 1 && !header)
		frames->file_layout = (struct layout){ ELEMENT_U16, 2, { shape->rows, shape->columns } };
	return 0;
}

static int read_records(struct frames *frames, uint16_t *to, uint64_t count, gpujob_error *err)
{
	uint64_t header = frames->format->frame_header, pixels = frame_pixels(frames);
	uint64_t bytes = pixels * sizeof *to, run = header ? 1 : count;
	int rc = 0;
	for (uint64_t i = 0; i < count && rc == 0; i += run)
		rc = input_read(&frames->input, (frames->file_done + i) * (header + bytes) + header,
				to + i * pixels, run * bytes, err);
	return rc;
}

static const struct format formats[] = {
	{ ".npy", 0, open_npy, read_npy },
	{ ".dat", DAT_HEADER_BYTES, open_records, read_records },
	{ ".bin", 0, open_records, read_records },
};

static const struct format *format_of(const char *path, const struct input *input)
{
	if (npy_has_magic(input))
		return &formats[0];
	for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
		if (path_ends_with(path, formats[i].extension))
			return &formats[i];
	return NULL;
}

static void close_file(struct frames *frames)
{
	npy_reader_close(&frames->npy);
	input_close(&frames->input);
	frames->file_frames = frames->file_done = 0;
}

static int open_file(struct frames *frames, const char *path, gpujob_error *err)
{
	close_file(frames);
	int rc = input_open(path, &frames->input, err);
	if (rc < 0)
		return rc;
	frames->format = format_of(path, &frames->input);
	if (frames->format)
		rc = frames->format->open(frames, err);
	else
		rc = fail(err, -EINVAL, "%s: unknown format; frames are read from .npy, .dat and .bin files",
			  frames->input.name.text);
	return input_explain(&frames->input, rc, err);
}

int frames_open(const char *const *paths, size_t count, struct frame_shape shape, struct frames **out,
		gpujob_error *err)
{
	struct frames *frames = calloc(1, sizeof *frames + count * sizeof *frames->checked_frames);
	if (!frames)
		return fail(err, -ENOMEM, "no memory for a frame source");
	frames->info.shape = shape;
	frames->paths = paths;
	frames->input.fd = -1;

	int rc = shape.rows || shape.columns ? frame_shape_check(shape, err) : 0;
	for (size_t i = 0; i < count && rc == 0; i++) {
		rc = open_file(frames, paths[i], err);
		frames->checked_frames[i] = frames->file_frames;
		frames->info.count += frames->file_frames;
	}
	if (rc < 0) {
		frames_close(frames);
		return rc;
	}
	frames->info.layout =
		count == 1 ? frames->file_layout : stack_of(frames->info.count, frames->info.shape);
	close_file(frames);
	*out = frames;
	return 0;
}

const struct frames_info *frames_info(const struct frames *frames)
{
	return &frames->info;
}

static int open_next_file(struct frames *frames, gpujob_error *err)
{
	size_t index = frames->next_path++;
	int rc = open_file(frames, frames->paths[index], err);
	if (rc < 0)
		return rc;
	if (frames->file_frames != frames->checked_frames[index])
		return fail(err, -ESTALE, "%s: its length has changed; wait until it is completely written",
			    frames->input.name.text);
	posix_fadvise(frames->input.fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	return 0;
}

int frames_read(struct frames *frames, uint16_t *to, int max, gpujob_error *err)
{
	uint64_t wanted = MIN((uint64_t)max, frames->info.count - frames->done);
	for (uint64_t got = 0; got < wanted;) {
		int rc = frames->file_done == frames->file_frames ? open_next_file(frames, err) : 0;
		uint64_t run = MIN(wanted - got, frames->file_frames - frames->file_done);
		if (rc == 0)
			rc = frames->format->read(frames, to + got * frame_pixels(frames), run, err);
		if (rc < 0)
			return rc;
		frames->file_done += run;
		got += run;
	}
	frames->done += wanted;
	return (int)wanted;
}

void frames_close(struct frames *frames)
{
	if (!frames)
		return;
	close_file(frames);
	free(frames);
}
