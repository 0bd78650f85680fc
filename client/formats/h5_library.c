#include "client/formats/h5_library.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "proto/error.h"
#include "proto/minmax.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void h5_enter(void)
{
	pthread_mutex_lock(&lock);
	H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void h5_leave(void)
{
	H5Eclear2(H5E_DEFAULT);
	pthread_mutex_unlock(&lock);
}

static herr_t keep_first(unsigned depth, const H5E_error2_t *error, void *data)
{
	struct h5_cause *cause = data;
	if (depth == 0 && error->desc)
		snprintf(cause->text, sizeof cause->text, "%.*s", (int)strcspn(error->desc, "\n"),
			 error->desc);
	return 0;
}

struct h5_cause h5_cause(void)
{
	struct h5_cause cause = { "an error in HDF5" };
	H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &cause);
	return cause;
}

void h5_note(int64_t result, const struct output *output, gpujob_error *failure)
{
	if (result < 0 && !failure->code)
		fail(failure, -EIO, "%s: cannot be written: %s", output_name(output), h5_cause().text);
}

/* ---- a file driver, since HDF5's own cannot open a file that has no name yet ---- */

struct target {
	struct output *output;
	gpujob_error *failure;
};

struct file {
	H5FD_t base;
	struct target target;
	haddr_t allocated, written;
};

static H5FD_t *file_open(const char *name, unsigned flags, hid_t access, haddr_t limit)
{
	struct file *file = calloc(1, sizeof *file);
	if (file)
		file->target = *(const struct target *)H5Pget_driver_info(access);
	return (H5FD_t *)file;
}

static herr_t file_close(H5FD_t *base)
{
	free(base);
	return 0;
}

static herr_t file_query(const H5FD_t *base, unsigned long *flags)
{
	*flags = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
	return 0;
}

static haddr_t file_get_allocated(const H5FD_t *base, H5FD_mem_t type)
{
	return ((const struct file *)base)->allocated;
}

static herr_t file_set_allocated(H5FD_t *base, H5FD_mem_t type, haddr_t address)
{
	((struct file *)base)->allocated = address;
	return 0;
}

static haddr_t file_get_written(const H5FD_t *base, H5FD_mem_t type)
{
	return ((const struct file *)base)->written;
}

static herr_t file_read(H5FD_t *base, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void *to)
{
	const struct target *target = &((struct file *)base)->target;
	output_read_at(target->output, address, to, size, target->failure->code ? NULL : target->failure);
	return 0;
}

static herr_t file_write(H5FD_t *base, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size,
			 const void *data)
{
	struct file *file = (struct file *)base;
	if (!file->target.failure->code)
		output_write_at(file->target.output, address, data, size, file->target.failure);
	file->written = MAX(file->written, address + size);
	return 0;
}

static herr_t file_truncate(H5FD_t *base, hid_t transfer, hbool_t closing)
{
	struct file *file = (struct file *)base;
	if (!file->target.failure->code)
		output_truncate(file->target.output, file->allocated, file->target.failure);
	file->written = file->allocated;
	return 0;
}

static const H5FD_class_t driver_class = {
#if H5_VERSION_GE(1, 13, 2)
	.version = H5FD_CLASS_VERSION,
	.value = H5_VFD_RESERVED,
#endif
	.name = "gpujob",
	.maxaddr = INT64_MAX,
	.fc_degree = H5F_CLOSE_STRONG,
	.fapl_size = sizeof(struct target),
	.open = file_open,
	.close = file_close,
	.query = file_query,
	.get_eoa = file_get_allocated,
	.set_eoa = file_set_allocated,
	.get_eof = file_get_written,
	.read = file_read,
	.write = file_write,
	.truncate = file_truncate,
	.fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t h5_create_in(struct output *output, gpujob_error *failure)
{
	static hid_t driver;
	if (driver <= 0)
		driver = H5FDregister(&driver_class);
	h5_scoped access = H5Pcreate(H5P_FILE_ACCESS);
	hid_t file = H5Pset_driver(access, driver, &(struct target){ output, failure }) < 0
			     ? H5I_INVALID_HID
			     : H5Fcreate(output_name(output), H5F_ACC_TRUNC, H5P_DEFAULT, access);
	h5_note(file, output, failure);
	return file;
}
