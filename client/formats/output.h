/* A file that appears under its name only when it is whole and on the disk.
 *
 * Until then it has no name at all, so nothing is left behind however the program ends. On a file system
 * without O_TMPFILE, such as NFS, it has a hidden name, which output_free() removes. */
#pragma once

#include "gpujob.h"

struct output;

struct output_options {
	bool replace;              /* an existing file may be replaced... */
	const char *const *inputs; /* ...unless it is one of these, under any name */
	size_t input_count;
};

/* `options` may be NULL. An existing file gives -EEXIST, now or at the commit. */
int output_new(const char *path, const struct output_options *options, struct output **out,
	       gpujob_error *err);

/* Claims room for the whole file where the file system can, so that a full disk shows before the work. */
int output_reserve(struct output *output, uint64_t size, gpujob_error *err);

/* Appends. */
int output_write(struct output *output, const void *data, uint64_t size, gpujob_error *err);

/* For formats that go back over what they wrote. What has not been written reads as zeros. */
int output_write_at(struct output *output, uint64_t offset, const void *data, uint64_t size,
		    gpujob_error *err);
int output_read_at(struct output *output, uint64_t offset, void *to, uint64_t size, gpujob_error *err);

/* Also gives back reserved room. */
int output_truncate(struct output *output, uint64_t size, gpujob_error *err);

const char *output_name(const struct output *output); /* in the short form for messages */

/* Waits until the file is on the disk, and gives it its name. */
int output_commit(struct output *output, gpujob_error *err);

/* Discards the file unless it was committed. NULL is fine. */
void output_free(struct output *output);

/* Makes a folder and its parents, unless they exist. Returns how many it made. */
int output_make_folder(const char *path, gpujob_error *err);

/* Removes those again if they are empty, as they are after a failure. `made` is what was returned. */
void output_unmake_folder(const char *path, int made);
