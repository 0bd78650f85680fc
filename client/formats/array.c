#include "client/formats/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct element_info elements[ELEMENT_COUNT] = {
	[ELEMENT_BOOL] = { "bool", 'b', 1 }, [ELEMENT_U8] = { "u8", 'u', 1 },
	[ELEMENT_U16] = { "u16", 'u', 2 },   [ELEMENT_U32] = { "u32", 'u', 4 },
	[ELEMENT_U64] = { "u64", 'u', 8 },   [ELEMENT_I8] = { "i8", 'i', 1 },
	[ELEMENT_I16] = { "i16", 'i', 2 },   [ELEMENT_I32] = { "i32", 'i', 4 },
	[ELEMENT_I64] = { "i64", 'i', 8 },   [ELEMENT_F16] = { "f16", 'f', 2 },
	[ELEMENT_F32] = { "f32", 'f', 4 },   [ELEMENT_F64] = { "f64", 'f', 8 },
	[ELEMENT_C64] = { "c64", 'c', 8 },   [ELEMENT_C128] = { "c128", 'c', 16 },
};

enum element element_named(const char *name)
{
	enum element type = 0;
	while (type < ELEMENT_COUNT && strcmp(elements[type].name, name) != 0)
		type++;
	return type;
}

bool layout_fits(const struct layout *layout)
{
	/* Empty axes are skipped, so that the product of any choice of axes is safe too. */
	uint64_t bytes = elements[layout->type].size;
	for (unsigned axis = 0; axis < layout->rank; axis++)
		if (layout->shape[axis] && __builtin_mul_overflow(bytes, layout->shape[axis], &bytes))
			return false;
	return bytes <= INT64_MAX / 2;
}

uint64_t layout_count(const struct layout *layout)
{
	uint64_t count = 1;
	for (unsigned axis = 0; axis < layout->rank; axis++)
		count *= layout->shape[axis];
	return count;
}

uint64_t layout_bytes(const struct layout *layout)
{
	return layout_count(layout) * elements[layout->type].size;
}

struct layout_text layout_text(const struct layout *layout)
{
	struct layout_text out;
	char *end = out.text + sprintf(out.text, "%s[", elements[layout->type].name);
	const char *last_start = out.text + sizeof out.text - sizeof ",18446744073709551615,...]";
	unsigned axis = 0;
	for (; axis < layout->rank && end <= last_start; axis++)
		end += sprintf(end, "%s%" PRIu64, axis ? "," : "", layout->shape[axis]);
	sprintf(end, "%s]", axis < layout->rank ? ",..." : "");
	return out;
}

static double half_value(uint16_t bits)
{
	int exponent = bits >> 10 & 31, fraction = bits & 1023;
	double magnitude = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
	if (exponent == 31)
		magnitude = fraction ? NAN : INFINITY;
	return bits >> 15 ? -magnitude : magnitude;
}

double element_value(enum element type, const void *data, uint64_t index)
{
	switch (type) {
	case ELEMENT_BOOL:
		return ((const uint8_t *)data)[index] != 0;
	case ELEMENT_U8:
		return ((const uint8_t *)data)[index];
	case ELEMENT_U16:
		return ((const uint16_t *)data)[index];
	case ELEMENT_U32:
		return ((const uint32_t *)data)[index];
	case ELEMENT_U64:
		return (double)((const uint64_t *)data)[index];
	case ELEMENT_I8:
		return ((const int8_t *)data)[index];
	case ELEMENT_I16:
		return ((const int16_t *)data)[index];
	case ELEMENT_I32:
		return ((const int32_t *)data)[index];
	case ELEMENT_I64:
		return (double)((const int64_t *)data)[index];
	case ELEMENT_F16:
		return half_value(((const uint16_t *)data)[index]);
	case ELEMENT_F32:
		return ((const float *)data)[index];
	case ELEMENT_F64:
		return ((const double *)data)[index];
	case ELEMENT_C64:
		return ((const float *)data)[2 * index];
	case ELEMENT_C128:
		return ((const double *)data)[2 * index];
	case ELEMENT_COUNT:
		break;
	}
	return NAN;
}

void elements_to_f32(enum element type, const void *data, uint64_t count, float *to)
{
	if (type == ELEMENT_F32)
		memcpy(to, data, count * sizeof *to);
	else if (type == ELEMENT_I16)
		for (uint64_t i = 0; i < count; i++)
			to[i] = ((const int16_t *)data)[i];
	else if (type == ELEMENT_I32)
		for (uint64_t i = 0; i < count; i++)
			to[i] = (float)((const int32_t *)data)[i];
	else if (type == ELEMENT_U16)
		for (uint64_t i = 0; i < count; i++)
			to[i] = ((const uint16_t *)data)[i];
	else
		for (uint64_t i = 0; i < count; i++)
			to[i] = (float)element_value(type, data, i);
}

void array_free(struct array *array)
{
	free(array->data);
	array->data = NULL;
}
