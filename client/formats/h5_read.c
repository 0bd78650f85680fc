#include "client/formats/h5_read.h"

#include "client/formats/h5_library.h"
#include "proto/error.h"

#include <stdlib.h>

bool h5_has_magic(const struct input *input)
{
	return memcmp(input->start, "\x89HDF\r\n\x1a\n", sizeof input->start) == 0;
}

static int unreadable(const char *path, gpujob_error *err)
{
	return fail(err, -EINVAL, "%s: cannot be read as HDF5: %s", path_label(path).text, h5_cause().text);
}

/* HDF5's own words for a filter that it lacks are about its folder of plugins. */
static int read_failed(hid_t dataset, const char *path, const char *name, gpujob_error *err)
{
	int rc = unreadable(path, err);
	h5_scoped properties = H5Dget_create_plist(dataset);
	for (int i = 0; i < H5Pget_nfilters(properties); i++) {
		char label[16] = "";
		H5Z_filter_t filter =
			H5Pget_filter2(properties, (unsigned)i, NULL, NULL, NULL, sizeof label, label, NULL);
		if (H5Zfilter_avail(filter) <= 0)
			return fail(err, rc,
				    "%s: %s needs HDF5's filter %d (%s); save it with gzip or plain, or set "
				    "HDF5_PLUGIN_PATH",
				    path_label(path).text, name, filter, label);
	}
	return rc;
}

static int describe(hid_t dataset, const char *path, const char *name, struct layout *out, gpujob_error *err)
{
	h5_scoped space = H5Dget_space(dataset);
	h5_scoped type = H5Dget_type(dataset);
	hsize_t shape[H5S_MAX_RANK];
	int rank = H5Sget_simple_extent_dims(space, shape, NULL);
	if (rank < 0)
		return unreadable(path, err);
	H5T_class_t class = H5Tget_class(type); /* h5py stores bools as an enum */
	*out = (struct layout){ .type = class == H5T_FLOAT ? ELEMENT_F64 : ELEMENT_I64,
				.rank = (unsigned)rank };
	for (int axis = 0; axis < rank; axis++)
		out->shape[axis] = shape[axis];
	if ((class != H5T_FLOAT && class != H5T_INTEGER && class != H5T_ENUM) || !layout_fits(out))
		return fail(err, -EINVAL, "%s: %s is not an array of numbers", path_label(path).text, name);
	return 0;
}

/* Reads the values too if there is room for them: `array->layout` is then what the dataset must still be. */
static int inspect(const char *path, const char *name, struct array *array, gpujob_error *err)
{
	h5_scoped file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
	if (file < 0)
		return unreadable(path, err);
	if (H5Lexists(file, name, H5P_DEFAULT) == 0)
		return fail(err, -ENODATA, "%s: has no dataset %s", path_label(path).text, name);
	h5_scoped dataset = H5Dopen2(file, name, H5P_DEFAULT);
	if (dataset < 0)
		return unreadable(path, err);
	if (!array->data)
		return describe(dataset, path, name, &array->layout, err);

	hsize_t shape[ARRAY_MAX_RANK];
	for (unsigned axis = 0; axis < array->layout.rank; axis++)
		shape[axis] = array->layout.shape[axis];
	h5_scoped room = H5Screate_simple((int)array->layout.rank, shape, NULL);
	hid_t type = array->layout.type == ELEMENT_F64 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64;
	if (H5Dread(dataset, type, room, H5S_ALL, H5P_DEFAULT, array->data) < 0)
		return read_failed(dataset, path, name, err);
	return 0;
}

int h5_layout(const char *path, const char *dataset, struct layout *out, gpujob_error *err)
{
	struct array array = { 0 };
	h5_enter();
	int rc = inspect(path, dataset, &array, err);
	h5_leave();
	if (rc == 0)
		*out = array.layout;
	return rc;
}

int h5_read(const char *path, const char *dataset, const struct layout *layout, struct array *out,
	    gpujob_error *err)
{
	struct array array = { *layout, malloc(MAX(1, layout_bytes(layout))) };
	if (!array.data)
		return fail(err, -ENOMEM, "%s: no memory for %s", path_label(path).text,
			    layout_text(layout).text);
	h5_enter();
	int rc = inspect(path, dataset, &array, err);
	h5_leave();
	if (rc < 0)
		array_free(&array);
	else
		*out = array;
	return rc;
}
