#include "client/formats/frames.h"

#include "client/formats/npy_header.h"
#include "client/formats/reader.h"
#include "proto/error.h"

#include <inttypes.h>
#include <stdlib.h>

static const struct frame_shape moench = { 400, 400 };

struct frames {
	struct frames_info info;
	struct frames_info whole; /* before any selection */
	struct notes notes;

	uint64_t first;           /* of the selection */
	uint64_t taken, position; /* in the selection, and in the whole source */
	bool follows;             /* `last_number` is that of the frame before, in the same file */
	uint64_t last_number;

	/* One file is open at a time, since there may be more than a process has descriptors. */
	struct reader *reader;
	size_t next_file, file_count;
	struct file {
		char *path;
		uint64_t frames; /* when the source was opened */
	} files[];
};

static const struct format {
	const char *extension;
	reader_open *open;
} formats[] = {
	{ ".npy", npy_stack_open }, { ".dat", dat_stack_open }, { ".bin", bin_stack_open },
	{ ".json", sls_run_open },  { ".raw", sls_run_open },
};

int frame_shape_check(struct frame_shape shape, gpujob_error *err)
{
	if (!shape.rows || !shape.columns || shape.rows > FRAME_MAX_PIXELS / shape.columns)
		return fail(err, -EINVAL, "a frame of %" PRIu64 "x%" PRIu64 " is outside 1 to %d pixels",
			    shape.rows, shape.columns, FRAME_MAX_PIXELS);
	return 0;
}

bool frames_is_stream(const char *path)
{
	return strncmp(path, "tcp://", strlen("tcp://")) == 0;
}

static const struct format *format_of(const char *path, const struct input *input)
{
	if (npy_has_magic(input))
		return &formats[0];
	for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
		if (path_ends_with(path, formats[i].extension))
			return &formats[i];
	return NULL;
}

static void close_reader(struct frames *frames)
{
	if (frames->reader)
		frames->reader->close(frames->reader);
	frames->reader = NULL;
}

static int open_file(struct frames *frames, const char *path, gpujob_error *err)
{
	close_reader(frames);
	struct input input;
	int rc = input_open(path, &input, err);
	if (rc < 0)
		return rc;
	struct frame_shape shape = frames->whole.shape;
	const struct reader_request request = { path, &input, shape, &frames->notes };
	const struct format *format = format_of(path, &input);
	if (format)
		rc = format->open(&request, &frames->reader, err);
	else
		rc = fail(
			err, -EINVAL,
			"%s: unknown format; frames are read from a master file or a .npy, .dat or .bin file",
			input.name.text);
	input_close(&input);
	if (rc < 0) {
		close_reader(frames);
		input_explain(&input, rc, err);
		return rc;
	}
	struct frame_shape own = window_shape(frames->reader->info.window);
	if (shape.rows && !same_shape(own, shape))
		return fail(err, -EINVAL,
			    "%s: wrong shape: its frames are %" PRIu64 "x%" PRIu64 ", not %" PRIu64
			    "x%" PRIu64,
			    input.name.text, own.rows, own.columns, shape.rows, shape.columns);
	return 0;
}

static void stack_layout(struct frames_info *info)
{
	uint64_t count = info->live ? 0 : info->count;
	info->layout = (struct layout){ ELEMENT_U16, 3, { count, info->shape.rows, info->shape.columns } };
}

/* Completes what the open reader says of itself. */
static void describe(struct frames *frames)
{
	struct frames_info *info = &frames->whole;
	*info = frames->reader->info;
	info->shape = window_shape(info->window);
	info->moench |= same_shape(info->detector, moench);
	info->module = info->moench ? moench : (struct frame_shape){ MODULE_ROWS, MODULE_COLUMNS };
	if (info->detector.rows % info->module.rows || info->detector.columns % info->module.columns)
		info->module = info->detector;
	if (!info->layout.rank)
		stack_layout(info);
	frames->info = *info;
}

static int add_file(struct frames *frames, const char *path, gpujob_error *err)
{
	if (frames_is_stream(path))
		return fail(err, -EINVAL, "%s: a stream cannot be mixed with files", path_label(path).text);
	int rc = open_file(frames, path, err);
	if (rc < 0)
		return rc;
	const struct frames_info *own = &frames->reader->info;
	struct frames_info *whole = &frames->whole;
	if (frames->file_count == 0) {
		describe(frames);
	} else if (own->window.top != whole->window.top || own->window.left != whole->window.left) {
		return fail(err, -EINVAL, "%s: has another region of interest than the input before it",
			    path_label(path).text);
	} else {
		whole->count += own->count;
		whole->hg0 |= own->hg0;
		stack_layout(whole);
		frames->info = *whole;
	}
	struct file *file = &frames->files[frames->file_count++];
	*file = (struct file){ strdup(path), own->count };
	return file->path ? 0 : fail(err, -ENOMEM, "no memory for a file's name");
}

static int finish_opening(struct frames *frames, int rc, struct frames **out)
{
	if (rc < 0) {
		frames_close(frames);
		return rc;
	}
	if (frames->file_count)
		close_reader(frames);
	else
		describe(frames);
	*out = frames;
	return 0;
}

int frames_open(const char *const *paths, size_t count, struct frame_shape shape, struct frames **out,
		gpujob_error *err)
{
	if (count == 0)
		return fail(err, -EINVAL, "no input was named");
	int rc = shape.rows || shape.columns ? frame_shape_check(shape, err) : 0;
	if (rc < 0)
		return rc;
	struct frames *frames = calloc(1, sizeof *frames + count * sizeof *frames->files);
	if (!frames)
		return fail(err, -ENOMEM, "no memory for a frame source");
	frames->whole.shape = shape;
	if (frames_is_stream(paths[0]))
		rc = sls_stream_open(paths, count, shape, &frames->notes, &frames->reader, err);
	else
		for (size_t i = 0; i < count && rc == 0; i++)
			rc = add_file(frames, paths[i], err);
	return finish_opening(frames, rc, out);
}

int frames_from_memory(const uint16_t *words, uint64_t count, struct frame_shape shape, struct frames **out,
		       gpujob_error *err)
{
	struct frames *frames = calloc(1, sizeof *frames);
	if (!frames)
		return fail(err, -ENOMEM, "no memory for a frame source");
	return finish_opening(frames, memory_stack_open(words, count, shape, &frames->reader, err), out);
}

int frames_await(struct frames *frames, gpujob_error *err)
{
	if (frames->whole.shape.rows)
		return 0;
	int rc = frames->reader->await(frames->reader, err);
	if (rc == 0)
		describe(frames);
	return rc;
}

const struct frames_info *frames_info(const struct frames *frames)
{
	return &frames->info;
}

const struct notes *frames_notes(const struct frames *frames)
{
	return &frames->notes;
}

int frames_crop(struct frames *frames, struct window window, gpujob_error *err)
{
	struct window has = frames->whole.window;
	if (!window_holds(has, window))
		return fail(err, -EINVAL,
			    "%" PRIu64 "x%" PRIu64 " pixels at row %" PRIu64 ", column %" PRIu64
			    " are wanted, but the frames have %" PRIu64 "x%" PRIu64 " at row %" PRIu64
			    ", column %" PRIu64,
			    window.rows, window.columns, window.top, window.left, has.rows, has.columns,
			    has.top, has.left);
	frames->info.window = window;
	frames->info.shape = window_shape(window);
	stack_layout(&frames->info);
	return 0;
}

uint64_t frames_modules(const struct frames_info *info)
{
	return grid_cells(info->detector, info->module);
}

struct window frames_module(const struct frames_info *info, uint64_t module)
{
	return grid_cell(info->detector, info->module, module);
}

int frames_rewind(struct frames *frames, gpujob_error *err)
{
	if (frames->file_count)
		close_reader(frames);
	frames->next_file = frames->position = frames->taken = 0;
	frames->follows = false;
	return frames->reader && frames->reader->skip ? frames->reader->skip(frames->reader, 0, err) : 0;
}

int frames_select(struct frames *frames, uint64_t first, uint64_t count, gpujob_error *err)
{
	uint64_t has = frames->whole.count;
	if (first >= has || count == 0)
		return fail(err, -ERANGE, "no frame is selected: the input has %" PRIu64 ", counted from 0",
			    has);
	frames->first = first;
	frames->info.count = has == FRAMES_ENDLESS ? count : MIN(count, has - first);
	stack_layout(&frames->info);
	return frames_rewind(frames, err);
}

/* Passes over files that lie wholly before the selection. */
static int open_next_file(struct frames *frames, gpujob_error *err)
{
	while (frames->position + frames->files[frames->next_file].frames <= frames->first)
		frames->position += frames->files[frames->next_file++].frames;
	const struct file *file = &frames->files[frames->next_file];
	int rc = open_file(frames, file->path, err);
	if (rc == 0 && frames->reader->info.count != file->frames)
		rc = fail(err, -ESTALE, "%s: its length has changed; wait until it is completely written",
			  path_label(file->path).text);
	if (rc < 0)
		close_reader(frames);
	else
		frames->next_file++;
	frames->follows = false;
	return rc;
}

/* Steps to the next frame of the whole source, or further if that is still before the selection. */
static int step(struct frames *frames, struct frame_tag *tag, gpujob_error *err)
{
	int rc = frames->reader ? 0 : open_next_file(frames, err);
	struct reader *reader = frames->reader;
	if (rc == 0 && frames->position < frames->first && reader->skip) {
		rc = reader->skip(reader, frames->first - frames->position, err);
		frames->position = frames->first;
	}
	return rc < 0 ? rc : reader->next(reader, frames->info.window, tag, err);
}

int frames_next(struct frames *frames, struct frame_tag *tag, gpujob_error *err)
{
	if (!frames->info.shape.rows)
		return fail(err, -EINVAL, "the stream's shape is not known yet");
	if (frames->taken == frames->info.count)
		return 0;
	do {
		int rc = step(frames, tag, err);
		if (rc == 0 && frames->next_file < frames->file_count)
			close_reader(frames);
		else if (rc <= 0)
			return rc;
		frames->position += (uint64_t)rc;
	} while (!frames->reader || frames->position <= frames->first);

	if (!frames->reader->numbered)
		tag->number = frames->position;
	bool gap = frames->follows && tag->number > frames->last_number;
	tag->skipped = gap ? tag->number - frames->last_number - 1 : 0;
	frames->last_number = tag->number;
	frames->follows = true;
	frames->taken++;
	return 1;
}

int frames_copy(struct frames *frames, struct window part, uint16_t *to, gpujob_error *err)
{
	if (!frames->taken || !frames->reader || !window_holds(frames->info.window, part))
		return fail(err, -EINVAL, "there is no such part of a frame");
	return frames->reader->copy(frames->reader, part, to, err);
}

int frames_read(struct frames *frames, uint16_t *to, int max, gpujob_error *err)
{
	struct window window = frames->info.window;
	int count = 0;
	while (count < max) {
		struct frame_tag tag;
		int rc = frames_next(frames, &tag, err);
		if (rc == 0)
			break;
		if (rc > 0)
			rc = frames_copy(frames, window, to + count++ * window_pixels(window), err);
		if (rc < 0 && rc != -EAGAIN)
			return rc;
	}
	return count;
}

void frames_close(struct frames *frames)
{
	if (!frames)
		return;
	close_reader(frames);
	for (size_t i = 0; i < frames->file_count; i++)
		free(frames->files[i].path);
	free(frames);
}
