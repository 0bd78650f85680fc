/* Arrays on their way between files and buffers. They pass through a small region, a piece at a time, so
 * shared memory does not limit their size. */
#pragma once

#include "client/formats/npy.h"

/* A buffer with the type and shape of `layout`. */
int buffer_for_layout(gpujob *client, int device, enum gpujob_memory_kind kind, const struct layout *layout,
		      gpujob_memory **out, gpujob_error *err);

/* Gives a layout a buffer's `type`. Untyped elements become bytes, along one more axis if need be. */
void layout_set_type(struct layout *layout, const char *type, uint32_t item_size);

struct layout layout_of_buffer(const gpujob_memory *buffer);

/* Refuses a name that is unfit, or taken and not to be replaced. Saves filling a buffer in vain. */
int buffer_name_check(gpujob *client, const char *name, bool replace, gpujob_error *err);

/* Fills a buffer that has the file's size and no padding. */
int upload_npy(gpujob *client, struct npy_reader *from, gpujob_memory *to, gpujob_error *err);

typedef int byte_sink(void *context, const void *data, uint64_t size, gpujob_error *err);

/* Gives `sink` the `size` bytes from `first` on, counted as if the rows had no padding. Only rows may be
 * padded in `from`. A piece is a whole number of elements if the range is. */
int download(gpujob *client, const gpujob_view *from, uint64_t first, uint64_t size, byte_sink *sink,
	     void *context, gpujob_error *err);

/* Writes and commits a .npy file of `layout`, which has the size of `from`. */
int download_npy(gpujob *client, const gpujob_view *from, const struct layout *layout, struct output *to,
		 gpujob_error *err);

/* Says what a file or a buffer now holds, as in "out.npy: u32[3,4]", followed by `remark`. */
void print_saved(const char *name, const struct layout *layout, const char *remark);
