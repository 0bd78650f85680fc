#include "proto/shape.h"

#include <string.h>

static uint64_t saturating_product(uint64_t a, uint64_t b)
{
	uint64_t product;
	return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

bool shape_infer(const struct shape *shape, uint64_t elements, struct shape_dims *dims)
{
	int unknown = SHAPE_NO_DIM;
	uint64_t others = 1;
	for (unsigned i = 0; i < shape->rank; i++) {
		struct shape_axis axis = shape->axes[i];
		if (axis.dim == SHAPE_NO_DIM || dims->known >> axis.dim & 1)
			others = saturating_product(others, shape_extent(axis, dims));
		else if (unknown == SHAPE_NO_DIM)
			unknown = axis.dim;
		else
			return false;
	}
	if (unknown == SHAPE_NO_DIM || others == 0)
		return false;
	dims->value[unknown] = elements / others;
	dims->known |= 1U << unknown;
	return true;
}

uint64_t shape_elements(const struct shape *shape, const struct shape_dims *dims)
{
	uint64_t elements = 1;
	for (unsigned i = 0; i < shape->rank; i++)
		elements = saturating_product(elements, shape_extent(shape->axes[i], dims));
	return elements;
}

uint32_t type_size(const char *type)
{
	static const struct {
		const char *name;
		uint32_t size;
	} types[] = {
		{ "u8", 1 },  { "u16", 2 },  { "u32", 4 }, { "u64", 8 },   { "i8", 1 },
		{ "i16", 2 }, { "i32", 4 },  { "i64", 8 }, { "f16", 2 },   { "f32", 4 },
		{ "f64", 8 }, { "bool", 1 }, { "c64", 8 }, { "c128", 16 },
	};
	for (size_t i = 0; i < sizeof types / sizeof *types; i++)
		if (strcmp(types[i].name, type) == 0)
			return types[i].size;
	return 0;
}
