#include "client/formats/h5_write.h"

#include "client/formats/bitshuffle.h"
#include "client/formats/h5_library.h"
#include "proto/error.h"

#include <stdlib.h>
#include <string.h>

#include "proto/minmax.h"

enum { LIST_CHUNK = 1024, COMPRESSED_LIST_CHUNK = 1 << 16, GROWTH_CHUNKS = 1024, CACHE_BYTES = 256 << 10 };

struct h5_stack {
	struct h5_file *file;
	struct h5_stack *next;
	hid_t dataset;
	hsize_t chunk[3];
	hsize_t length, extent; /* along the first axis: what is written, and what the dataset has room for */

	unsigned size; /* of an element */
	bool compressed;
	uint64_t pending; /* of a list: the elements in `buffer`, which has room to compress them too */
	char buffer[];
};

struct h5_file {
	struct output *output;
	hid_t id;
	gpujob_error failure;
	struct h5_stack *stacks;
};

static hid_t type_of(enum element type)
{
	const hid_t types[ELEMENT_COUNT] = {
		[ELEMENT_U8] = H5T_NATIVE_UINT8,   [ELEMENT_U16] = H5T_NATIVE_UINT16,
		[ELEMENT_U32] = H5T_NATIVE_UINT32, [ELEMENT_U64] = H5T_NATIVE_UINT64,
		[ELEMENT_I16] = H5T_NATIVE_INT16,  [ELEMENT_I32] = H5T_NATIVE_INT32,
		[ELEMENT_I64] = H5T_NATIVE_INT64,  [ELEMENT_F32] = H5T_NATIVE_FLOAT,
		[ELEMENT_F64] = H5T_NATIVE_DOUBLE,
	};
	return types[type];
}

static void check(struct h5_file *file, int64_t result)
{
	h5_note(result, file->output, &file->failure);
}

/* If this is true, h5_leave() must follow. */
static bool begin(const struct h5_file *file)
{
	if (!file->failure.code)
		h5_enter();
	return !file->failure.code;
}

int h5_check(const struct h5_file *file, gpujob_error *err)
{
	return file->failure.code ? fail(err, file->failure.code, "%s", file->failure.message) : 0;
}

/* Chunks are only appended, so the index need not stay in memory as it grows. */
static void limit_cache(struct h5_file *file)
{
	H5AC_cache_config_t cache = { .version = H5AC__CURR_CACHE_CONFIG_VERSION };
	check(file, H5Fget_mdc_config(file->id, &cache));
	cache.set_initial_size = true;
	cache.initial_size = cache.min_size = cache.max_size = CACHE_BYTES;
	check(file, H5Fset_mdc_config(file->id, &cache));
}

int h5_new(struct output *output, struct h5_file **out, gpujob_error *err)
{
	struct h5_file *file = calloc(1, sizeof *file);
	if (!file)
		return fail(err, -ENOMEM, "no memory for an HDF5 file");
	file->output = output;
	h5_enter();
	file->id = h5_create_in(output, &file->failure);
	limit_cache(file);
	h5_leave();
	if (file->failure.code)
		return h5_close(file, err);
	*out = file;
	return 0;
}

/* ---- small things ---- */

static hid_t text_type(void)
{
	hid_t type = H5Tcopy(H5T_C_S1);
	H5Tset_size(type, H5T_VARIABLE);
	H5Tset_cset(type, H5T_CSET_UTF8);
	return type;
}

static void put_attribute(struct h5_file *file, const char *path, const char *name, const char *text)
{
	h5_scoped type = text_type();
	h5_scoped space = H5Screate(H5S_SCALAR);
	h5_scoped attribute =
		H5Acreate_by_name(file->id, path, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
	check(file, attribute);
	check(file, H5Awrite(attribute, type, (const void *)&text));
}

static void put_dataset(struct h5_file *file, const char *path, hid_t type, const struct layout *layout,
			const void *data)
{
	hsize_t shape[ARRAY_MAX_RANK];
	for (unsigned axis = 0; axis < layout->rank; axis++)
		shape[axis] = layout->shape[axis];
	h5_scoped space = H5Screate_simple((int)layout->rank, shape, NULL);
	h5_scoped dataset = H5Dcreate2(file->id, path, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
	check(file, dataset);
	check(file, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
}

void h5_attribute(struct h5_file *file, const char *path, const char *name, const char *text)
{
	if (!begin(file))
		return;
	put_attribute(file, path, name, text);
	h5_leave();
}

void h5_group(struct h5_file *file, const char *path, const char *nexus_class)
{
	if (!begin(file))
		return;
	hid_t group = H5Gcreate2(file->id, path, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
	check(file, group);
	h5_drop(&group);
	put_attribute(file, path, "NX_class", nexus_class);
	h5_leave();
}

void h5_text(struct h5_file *file, const char *path, const char *text)
{
	if (!begin(file))
		return;
	hid_t type = text_type();
	put_dataset(file, path, type, &(struct layout){ .rank = 0 }, (const void *)&text);
	h5_drop(&type);
	h5_leave();
}

void h5_array(struct h5_file *file, const char *path, const struct layout *layout, const void *data)
{
	if (!begin(file))
		return;
	put_dataset(file, path, type_of(layout->type), layout, data);
	h5_leave();
}

void h5_integer(struct h5_file *file, const char *path, int64_t value)
{
	h5_array(file, path, &(struct layout){ .type = ELEMENT_I64 }, &value);
}

void h5_real(struct h5_file *file, const char *path, double value, const char *units)
{
	h5_array(file, path, &(struct layout){ .type = ELEMENT_F64 }, &value);
	if (units)
		h5_attribute(file, path, "units", units);
}

/* ---- stacks ---- */

static herr_t declare_bitshuffle(hid_t properties, unsigned size)
{
	enum { FORMAT_MINOR = 4, DEFAULT_BLOCK = 0, LZ4 = 2, SET_BY_PLUGIN = 3 };
	const unsigned values[] = { 0, FORMAT_MINOR, size, DEFAULT_BLOCK, LZ4 };
	/* The plugin, if it is installed, puts the first three in front of whatever it is given. */
	size_t skip = H5Zfilter_avail(BITSHUFFLE_FILTER) > 0 ? SET_BY_PLUGIN : 0;
	return H5Pset_filter(properties, BITSHUFFLE_FILTER, H5Z_FLAG_OPTIONAL,
			     sizeof values / sizeof *values - skip, values + skip);
}

static void create_stack(struct h5_stack *stack, const char *path, enum element type, int rank)
{
	struct h5_file *file = stack->file;
	const hsize_t *chunk = stack->chunk;
	h5_scoped space = H5Screate_simple(rank, (const hsize_t[]){ 0, chunk[1], chunk[2] },
					   (const hsize_t[]){ H5S_UNLIMITED, chunk[1], chunk[2] });
	h5_scoped properties = H5Pcreate(H5P_DATASET_CREATE);
	check(file, H5Pset_chunk(properties, rank, chunk));
	if (stack->compressed)
		check(file, declare_bitshuffle(properties, stack->size));
	stack->dataset =
		H5Dcreate2(file->id, path, type_of(type), space, H5P_DEFAULT, properties, H5P_DEFAULT);
	check(file, stack->dataset);
}

static struct h5_stack *stack_new(struct h5_file *file, const char *path, const struct layout *chunk,
				  bool compressed)
{
	if (!begin(file))
		return NULL;
	uint64_t bytes = chunk->rank == 1 ? layout_bytes(chunk) : 0;
	struct h5_stack *stack = malloc(sizeof *stack + bytes + bitshuffle_bound(bytes));
	if (stack) {
		*stack = (struct h5_stack){ .file = file,
					    .next = file->stacks,
					    .chunk = { chunk->shape[0], chunk->shape[1], chunk->shape[2] },
					    .size = elements[chunk->type].size,
					    .compressed = compressed };
		file->stacks = stack;
		create_stack(stack, path, chunk->type, (int)chunk->rank);
	} else {
		fail(&file->failure, -ENOMEM, "no memory for an HDF5 dataset");
	}
	h5_leave();
	return stack;
}

struct h5_stack *h5_images(struct h5_file *file, const char *path, enum element type, uint64_t rows,
			   uint64_t columns)
{
	return stack_new(file, path, &(struct layout){ type, 3, { 1, rows, columns } }, true);
}

struct h5_stack *h5_list(struct h5_file *file, const char *path, enum element type, bool compressed)
{
	return stack_new(file, path,
			 &(struct layout){ type, 1, { compressed ? COMPRESSED_LIST_CHUNK : LIST_CHUNK } },
			 compressed);
}

static void set_extent(struct h5_stack *stack, hsize_t extent)
{
	stack->extent = extent;
	check(stack->file,
	      H5Dset_extent(stack->dataset, (const hsize_t[]){ extent, stack->chunk[1], stack->chunk[2] }));
}

static void append_chunk(struct h5_stack *stack, const void *chunk, uint64_t size, uint64_t length)
{
	if (!begin(stack->file))
		return;
	/* Shrinking a dataset to within a chunk would have HDF5 decompress it, so a list grows exactly. */
	bool list = !stack->chunk[1];
	if (stack->length == stack->extent)
		set_extent(stack, stack->extent + (list ? length : GROWTH_CHUNKS));
	check(stack->file, H5Dwrite_chunk(stack->dataset, H5P_DEFAULT, 0,
					  (const hsize_t[]){ stack->length, 0, 0 }, size, chunk));
	stack->length += length;
	h5_leave();
}

void h5_append_image(struct h5_stack *stack, const void *chunk, uint64_t size)
{
	if (stack)
		append_chunk(stack, chunk, size, 1);
}

static void flush_list(struct h5_stack *stack)
{
	uint64_t bytes = stack->chunk[0] * stack->size, used = stack->pending * stack->size;
	char *packed = stack->buffer + bytes;
	memset(stack->buffer + used, 0, bytes - used);
	if (stack->compressed)
		bytes = bitshuffle_compress(stack->buffer, stack->chunk[0], stack->size, packed);
	append_chunk(stack, stack->compressed ? packed : stack->buffer, bytes, stack->pending);
	stack->pending = 0;
}

void h5_append(struct h5_stack *stack, const void *values, uint64_t count)
{
	for (uint64_t done = 0, run; stack && done < count; done += run) {
		run = MIN(count - done, stack->chunk[0] - stack->pending);
		memcpy(stack->buffer + stack->pending * stack->size,
		       (const char *)values + done * stack->size, run * stack->size);
		stack->pending += run;
		if (stack->pending == stack->chunk[0])
			flush_list(stack);
	}
}

int h5_close(struct h5_file *file, gpujob_error *err)
{
	if (!file)
		return 0;
	for (struct h5_stack *stack = file->stacks; stack; stack = stack->next)
		if (stack->pending)
			flush_list(stack);
	h5_enter();
	for (struct h5_stack *stack = file->stacks, *next; stack; stack = next) {
		next = stack->next;
		if (stack->length != stack->extent && !file->failure.code)
			set_extent(stack, stack->length);
		check(file, H5Dclose(stack->dataset));
		free(stack);
	}
	check(file, H5Fclose(file->id));
	h5_leave();
	int rc = h5_check(file, err);
	free(file);
	return rc;
}
