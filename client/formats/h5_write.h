/* Writes an HDF5 file into an output. Objects are named by their full paths, and parents come first.
 *
 * The first failure sticks and later calls do nothing, so a writer goes straight through and asks once. */
#pragma once

#include "client/formats/array.h"
#include "client/formats/output.h"

struct h5_file;
struct h5_stack; /* a dataset that grows along its first axis; it belongs to its file */

int h5_new(struct output *output, struct h5_file **out, gpujob_error *err);
int h5_check(const struct h5_file *file, gpujob_error *err);

/* Completes the file, for output_commit(), and frees it whatever the result. NULL is fine. */
int h5_close(struct h5_file *file, gpujob_error *err);

void h5_group(struct h5_file *file, const char *path, const char *nexus_class);
void h5_attribute(struct h5_file *file, const char *path, const char *name, const char *text);
void h5_text(struct h5_file *file, const char *path, const char *text);
void h5_integer(struct h5_file *file, const char *path, int64_t value);
void h5_real(struct h5_file *file, const char *path, double value,
	     const char *units); /* `units` may be NULL */
void h5_array(struct h5_file *file, const char *path, const struct layout *layout, const void *data);

/* A stack of images, each a chunk that the caller has made with bitshuffle_compress(). */
struct h5_stack *h5_images(struct h5_file *file, const char *path, enum element type, uint64_t rows,
			   uint64_t columns);
void h5_append_image(struct h5_stack *stack, const void *chunk, uint64_t size);

/* A list of numbers. Only those of 2 or 4 bytes can be compressed. */
struct h5_stack *h5_list(struct h5_file *file, const char *path, enum element type, bool compressed);
void h5_append(struct h5_stack *stack, const void *values, uint64_t count);
