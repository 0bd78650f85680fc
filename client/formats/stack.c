/* Frames that lie one after another: .npy, .dat and .bin files, and arrays in memory. */
#include "client/formats/npy.h"
#include "client/formats/reader.h"
#include "client/stream_copy.h"
#include "proto/error.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

struct dat_header {
	uint64_t number, bunch_id;
};

struct stack {
	struct reader reader;
	uint64_t taken;  /* the current frame is the last of these */
	uint64_t header; /* bytes before each frame */
	struct input input;
	struct npy_reader npy;
	const uint16_t *words;
};

static uint64_t frame_pixels(const struct stack *stack)
{
	return window_pixels(stack->reader.info.window);
}

static uint64_t record_bytes(const struct stack *stack)
{
	return stack->header + frame_pixels(stack) * sizeof(uint16_t);
}

static int stack_next(struct reader *reader, struct window window, struct frame_tag *tag, gpujob_error *err)
{
	struct stack *stack = (struct stack *)reader;
	if (stack->taken == reader->info.count)
		return 0;
	struct dat_header header = { 0 };
	int rc = input_read(&stack->input, stack->taken++ * record_bytes(stack), &header, stack->header, err);
	*tag = (struct frame_tag){ .number = header.number, .bunch_id = header.bunch_id };
	return rc < 0 ? rc : 1;
}

static int stack_skip(struct reader *reader, uint64_t count, gpujob_error *err)
{
	((struct stack *)reader)->taken = count;
	return 0;
}

static void stack_close(struct reader *reader)
{
	struct stack *stack = (struct stack *)reader;
	npy_reader_close(&stack->npy);
	input_close(&stack->input);
	free(stack);
}

static int copy_npy(struct reader *reader, struct window part, uint16_t *to, gpujob_error *err)
{
	struct stack *stack = (struct stack *)reader;
	struct window whole = reader->info.window;
	uint64_t first = (stack->taken - 1) * frame_pixels(stack) + window_offset(whole, part);
	uint64_t step = part.columns == whole.columns ? part.rows : 1;
	int rc = 0;
	for (uint64_t row = 0; row < part.rows && rc == 0; row += step)
		rc = npy_read(&stack->npy, first + row * whole.columns, step * part.columns,
			      to + row * part.columns, err);
	return rc;
}

static int copy_record(struct reader *reader, struct window part, uint16_t *to, gpujob_error *err)
{
	struct stack *stack = (struct stack *)reader;
	return input_read_window(&stack->input, (stack->taken - 1) * record_bytes(stack) + stack->header,
				 reader->info.window, to, part, err);
}

static int copy_memory(struct reader *reader, struct window part, uint16_t *to, gpujob_error *err)
{
	struct stack *stack = (struct stack *)reader;
	window_copy_by(stream_copy, to, part, stack->words + (stack->taken - 1) * frame_pixels(stack),
		       reader->info.window, sizeof *to);
	return 0;
}

static struct stack *stack_new(struct input *input, struct reader **out)
{
	struct stack *stack = calloc(1, sizeof *stack);
	if (!stack)
		return NULL;
	stack->reader = (struct reader){ .next = stack_next, .skip = stack_skip, .close = stack_close };
	stack->input.fd = -1;
	if (input) {
		stack->input = *input;
		input->fd = -1;
		posix_fadvise(stack->input.fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	}
	*out = &stack->reader;
	return stack;
}

static int set_shape(struct stack *stack, struct frame_shape shape, gpujob_error *err)
{
	stack->reader.info.detector = shape;
	stack->reader.info.window = window_of(shape);
	return frame_shape_check(shape, err);
}

int npy_stack_open(const struct reader_request *request, struct reader **out, gpujob_error *err)
{
	struct stack *stack = stack_new(request->input, out);
	if (!stack)
		return fail(err, -ENOMEM, "no memory for a frame source");
	int rc = npy_reader_open(&stack->input, &stack->npy, err);
	if (rc < 0)
		return rc;
	const char *name = stack->input.name.text;
	const struct layout *layout = &stack->npy.header.layout;
	if (layout->type != ELEMENT_U16 || layout->rank < 2)
		return fail(err, -EINVAL, "%s: holds %s, but raw frames are u16[frames,rows,columns]", name,
			    layout_text(layout).text);
	if (layout_count(layout) == 0)
		return fail(err, -ENODATA, "%s: the array is empty: %s", name, layout_text(layout).text);

	struct frame_shape own = { layout->shape[layout->rank - 2], layout->shape[layout->rank - 1] };
	struct frame_shape shape = request->shape.rows ? request->shape : own;
	bool flattened = layout->rank == 2 && own.columns == shape.rows * shape.columns;
	if (!flattened && !same_shape(own, shape))
		return fail(err, -EINVAL,
			    "%s: wrong shape: holds %s, but the frames are %" PRIu64 "x%" PRIu64, name,
			    layout_text(layout).text, shape.rows, shape.columns);
	stack->reader.copy = copy_npy;
	stack->reader.info.layout = *layout;
	stack->reader.info.count = layout_count(layout) / (shape.rows * shape.columns);
	return set_shape(stack, shape, err);
}

static int open_records(const struct reader_request *request, uint64_t header, struct reader **out,
			gpujob_error *err)
{
	struct stack *stack = stack_new(request->input, out);
	if (!stack)
		return fail(err, -ENOMEM, "no memory for a frame source");
	struct frame_shape shape = request->shape;
	if (!shape.rows)
		shape = (struct frame_shape){ MODULE_ROWS, MODULE_COLUMNS };
	int rc = set_shape(stack, shape, err);
	if (rc < 0)
		return rc;
	stack->header = header;
	uint64_t record = record_bytes(stack), size = stack->input.size;
	if (size % record)
		return fail(err, -ENODATA,
			    "%s: truncated, or its frames are not %" PRIu64 "x%" PRIu64
			    " (see --shape): %" PRIu64 " whole frames of %" PRIu64 " bytes leave %" PRIu64
			    " bytes over",
			    stack->input.name.text, shape.rows, shape.columns, size / record, record,
			    size % record);
	stack->reader.copy = copy_record;
	stack->reader.numbered = header;
	stack->reader.info.count = size / record;
	if (size == record && !header)
		stack->reader.info.layout = (struct layout){ ELEMENT_U16, 2, { shape.rows, shape.columns } };
	return 0;
}

int dat_stack_open(const struct reader_request *request, struct reader **out, gpujob_error *err)
{
	return open_records(request, sizeof(struct dat_header), out, err);
}

int bin_stack_open(const struct reader_request *request, struct reader **out, gpujob_error *err)
{
	return open_records(request, 0, out, err);
}

int memory_stack_open(const uint16_t *words, uint64_t count, struct frame_shape shape, struct reader **out,
		      gpujob_error *err)
{
	struct stack *stack = stack_new(NULL, out);
	if (!stack)
		return fail(err, -ENOMEM, "no memory for a frame source");
	stack->words = words;
	stack->reader.copy = copy_memory;
	stack->reader.info.count = count;
	return set_shape(stack, shape, err);
}
