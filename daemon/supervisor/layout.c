#include "daemon/supervisor/layout.h"

#include "proto/shape.h"

/* Far above any memory, and far enough below 2^63 for sums of sizes. */
#define MAX_SIZE (UINT64_C(1) << 60)

void layout_read(struct fields *fields, struct layout *layout)
{
	*layout = (struct layout){ .pitched = field_flag(fields, "pitched") };
	const char *type = field_string_or(fields, "type", "");
	uint64_t item_size = field_count_or(fields, "item_size", *type ? type_size(type) : 1);
	if (*type && !type_size(type))
		fields_refuse(fields, "type", "must be u8 to u64, i8 to i64, f16 to f64, c64, c128 or bool");
	if (item_size == 0 || item_size > UINT32_MAX || (*type && item_size != type_size(type)))
		fields_refuse(fields, "item_size",
			      "must be from 1 to 2^32 - 1, and fit the type if there is one");
	snprintf(layout->type, sizeof layout->type, "%s", type);
	layout->item_size = (uint32_t)item_size;
	layout->rank = field_extent(fields, layout->item_size, layout->shape, JOB_MAX_RANK);
}

int layout_finish(struct layout *layout, uint32_t row_alignment, struct error *err)
{
	uint64_t bytes = layout->item_size;
	for (uint32_t axis = layout->rank; axis-- > 0;) {
		layout->pitch[axis] = bytes;
		if (__builtin_mul_overflow(bytes, layout->shape[axis], &bytes) || bytes > MAX_SIZE)
			return fail(err, -ENOMEM, "shape: its size is more than any memory; ask for less");
		if (layout->pitched && axis > 0 && axis == layout->rank - 1)
			bytes = (bytes + row_alignment - 1) / row_alignment * row_alignment;
	}
	layout->size = bytes;
	return 0;
}

void layout_to_json(const struct layout *layout, json_t *json)
{
	json_object_set_new(json, "size", json_integer((json_int_t)layout->size));
	json_object_set_new(json, "type", layout->type[0] ? json_string(layout->type) : json_null());
	json_object_set_new(json, "item_size", json_integer(layout->item_size));
	json_object_set_new(json, "shape", counts_to_json(layout->shape, layout->rank));
	json_object_set_new(json, "pitch", counts_to_json(layout->pitch, layout->rank));
}
