/* Element types and shapes, as NumPy knows them. Data are in C order and the host's byte order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headerless files are read as they lie");

enum { ARRAY_MAX_RANK = 32 };

enum element {
	ELEMENT_BOOL,
	ELEMENT_U8,
	ELEMENT_U16,
	ELEMENT_U32,
	ELEMENT_U64,
	ELEMENT_I8,
	ELEMENT_I16,
	ELEMENT_I32,
	ELEMENT_I64,
	ELEMENT_F16,
	ELEMENT_F32,
	ELEMENT_F64,
	ELEMENT_C64,
	ELEMENT_C128,
	ELEMENT_COUNT,
};

extern const struct element_info {
	const char *name; /* "f32" */
	char kind;        /* NumPy's letter: b, u, i, f or c */
	uint8_t size;     /* bytes */
} elements[ELEMENT_COUNT];

enum element element_named(const char *name); /* ELEMENT_COUNT if there is none */

struct layout {
	enum element type;
	unsigned rank; /* 0 for a scalar */
	uint64_t shape[ARRAY_MAX_RANK];
};

struct array {
	struct layout layout;
	void *data;
};

/* False if the array would not fit in a file. The two calls after it are for layouts that do. */
bool layout_fits(const struct layout *layout);
uint64_t layout_count(const struct layout *layout);
uint64_t layout_bytes(const struct layout *layout);

/* Such as "f32[3,512,1024]". Returned by value, to be used within a call: layout_text(&layout).text */
struct layout_text {
	char text[72];
} layout_text(const struct layout *layout);

/* The element at `index`; of a complex number, the real part. */
double element_value(enum element type, const void *data, uint64_t index);

/* Many of them at once, and fast for the types that images have. */
void elements_to_f32(enum element type, const void *data, uint64_t count, float *to);

void array_free(struct array *array);
