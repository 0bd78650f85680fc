#include "client/formats/npy.h"

#include "proto/error.h"

#include <stdlib.h>

#include "proto/minmax.h"

/* In Fortran order the first axis runs fastest, so a slice along it is spread over the whole file. Each pass
 * over the file therefore gathers as many slices as fit in a window. */
enum { WINDOW_BYTES = 64 << 20, CHUNK_BYTES = 1 << 20, LARGEST_GAP_WORTH_READING = 4096 };

/* Steps through the axes after the first in Fortran order, and tracks the same element's C index. */
struct walk {
	uint64_t index[ARRAY_MAX_RANK], stride[ARRAY_MAX_RANK];
	uint64_t position;
};

static void walk_start(struct walk *walk, const struct layout *layout)
{
	*walk = (struct walk){ 0 };
	uint64_t stride = 1;
	for (unsigned axis = layout->rank; axis-- > 1; stride *= layout->shape[axis])
		walk->stride[axis] = stride;
}

static void walk_step(struct walk *walk, const struct layout *layout)
{
	for (unsigned axis = 1; axis < layout->rank; axis++) {
		walk->position += walk->stride[axis];
		if (++walk->index[axis] < layout->shape[axis])
			return;
		walk->position -= walk->index[axis] * walk->stride[axis];
		walk->index[axis] = 0;
	}
}

/* A "column" is the run of the file that holds one element of every slice. */
static int fill_window(struct npy_reader *reader, uint64_t wanted, gpujob_error *err)
{
	const struct layout *layout = &reader->header.layout;
	uint64_t item = elements[layout->type].size, height = layout->shape[0];
	uint64_t columns = layout_count(layout) / height;
	uint64_t most = MIN(height, MAX(1, WINDOW_BYTES / (columns * item)));
	uint64_t top = wanted / columns, slices = MIN(most, height - top);
	bool read_gaps = (height - slices) * item <= LARGEST_GAP_WORTH_READING;
	uint64_t step = read_gaps ? MAX(1, CHUNK_BYTES / (height * item)) : 1;

	reader->window_count = 0;
	if (!reader->window)
		reader->window = malloc(most * columns * item);
	char *chunk = reader->window ? malloc(((step - 1) * height + slices) * item) : NULL;
	if (!chunk)
		return fail(err, -ENOMEM, "%s: no memory to reorder it", reader->input->name.text);

	struct walk walk;
	walk_start(&walk, layout);
	int rc = 0;
	for (uint64_t column = 0; column < columns && rc == 0; column += step) {
		uint64_t count = MIN(step, columns - column);
		rc = input_read(reader->input, reader->header.data_offset + (column * height + top) * item,
				chunk, ((count - 1) * height + slices) * item, err);
		for (uint64_t k = 0; k < count && rc == 0; k++, walk_step(&walk, layout))
			for (uint64_t slice = 0; slice < slices; slice++)
				memcpy(reader->window + (slice * columns + walk.position) * item,
				       chunk + (k * height + slice) * item, item);
	}
	free(chunk);
	reader->window_first = top * columns;
	reader->window_count = rc == 0 ? slices * columns : 0;
	return rc;
}

static int read_reordered(struct npy_reader *reader, uint64_t first, uint64_t count, char *to,
			  gpujob_error *err)
{
	uint64_t item = elements[reader->header.layout.type].size;
	for (uint64_t at = first, end = first + count; at < end;) {
		if (!reader->window || at - reader->window_first >= reader->window_count) {
			int rc = fill_window(reader, at, err);
			if (rc < 0)
				return rc;
		}
		uint64_t skip = at - reader->window_first, run = MIN(end - at, reader->window_count - skip);
		memcpy(to + (at - first) * item, reader->window + skip * item, run * item);
		at += run;
	}
	return 0;
}

static void swap_bytes(const struct element_info *element, void *data, uint64_t count)
{
	unsigned parts = element->kind == 'c' ? 2 : 1, size = element->size / parts;
	count *= parts;
	if (size == 2)
		for (uint16_t *word = data, *end = word + count; word < end; word++)
			*word = __builtin_bswap16(*word);
	else if (size == 4)
		for (uint32_t *word = data, *end = word + count; word < end; word++)
			*word = __builtin_bswap32(*word);
	else if (size == 8)
		for (uint64_t *word = data, *end = word + count; word < end; word++)
			*word = __builtin_bswap64(*word);
}

int npy_reader_open(const struct input *input, struct npy_reader *out, gpujob_error *err)
{
	struct npy_header header;
	int rc = npy_header_read(input, &header, err);
	if (rc < 0)
		return rc;
	*out = (struct npy_reader){ .input = input, .header = header };
	return 0;
}

int npy_read(struct npy_reader *reader, uint64_t first, uint64_t count, void *to, gpujob_error *err)
{
	const struct npy_header *header = &reader->header;
	const struct element_info *element = &elements[header->layout.type];
	uint64_t total = layout_count(&header->layout);
	if (first > total || count > total - first)
		return fail(err, -ERANGE, "%s: a read reaches past the end of %s", reader->input->name.text,
			    layout_text(&header->layout).text);

	int rc = header->fortran_order && header->layout.rank > 1
			 ? read_reordered(reader, first, count, to, err)
			 : input_read(reader->input, header->data_offset + first * element->size, to,
				      count * element->size, err);
	if (rc == 0 && header->big_endian)
		swap_bytes(element, to, count);
	return rc;
}

void npy_reader_close(struct npy_reader *reader)
{
	free(reader->window);
	reader->window = NULL;
}

int npy_read_all(struct npy_reader *reader, struct array *out, gpujob_error *err)
{
	struct array array = { .layout = reader->header.layout };
	array.data = malloc(MAX(1, layout_bytes(&array.layout)));
	if (!array.data)
		return fail(err, -ENOMEM, "%s: no memory for %s", reader->input->name.text,
			    layout_text(&array.layout).text);
	int rc = npy_read(reader, 0, layout_count(&array.layout), array.data, err);
	if (rc < 0) {
		array_free(&array);
		return rc;
	}
	*out = array;
	return 0;
}

int npy_load(const char *path, struct array *out, gpujob_error *err)
{
	struct input input;
	int rc = input_open(path, &input, err);
	if (rc < 0)
		return rc;
	struct npy_reader reader = { 0 };
	rc = npy_reader_open(&input, &reader, err);
	if (rc == 0)
		rc = npy_read_all(&reader, out, err);
	npy_reader_close(&reader);
	input_close(&input);
	return rc;
}

int npy_write_header(struct output *output, const struct layout *layout, gpujob_error *err)
{
	if (!layout_fits(layout))
		return fail(err, -EOVERFLOW, "the size of %s overflows", layout_text(layout).text);
	char header[NPY_HEADER_ROOM];
	size_t length = npy_header_format(layout, 0, header);
	int rc = output_reserve(output, length + layout_bytes(layout), err);
	return rc < 0 ? rc : output_write(output, header, length, err);
}

int npy_amend_header(struct output *output, const struct layout *begun, const struct layout *layout,
		     gpujob_error *err)
{
	char header[NPY_HEADER_ROOM];
	size_t length = npy_header_format(begun, 0, header);
	if (npy_header_format(layout, length, header) != length)
		return fail(err, -EOVERFLOW, "the header has no room for %s", layout_text(layout).text);
	int rc = output_write_at(output, 0, header, length, err);
	return rc < 0 ? rc : output_truncate(output, length + layout_bytes(layout), err);
}
