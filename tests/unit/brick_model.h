/* A scalar model of the brick layout and the stencils, on arrays of either type. */
#pragma once

#include "kernels/brick/brick.h"
#include "tests/unit/backend_rig.h"

static inline uint32_t random_below(uint32_t limit)
{
	return (uint32_t)rig_random(limit);
}

/* It ends where its allocation does, so that a sanitizer sees a step beyond. */
struct reals {
	char *memory, *data;
	size_t count, item;
};

struct setup {
	size_t item, skew;
	int brick[AXES], fold[AXES], size[AXES], ghost[AXES];
	int step, offset, in_offset;
	uint32_t *grid;
};

#define EACH_INSIDE(s, axis, c) \
	for (int(c) = (s)->ghost[axis]; (c) < (s)->ghost[axis] + (s)->size[axis]; (c)++)
#define EACH_INTERIOR_POINT(s, z, y, x) \
	EACH_INSIDE(s, AXIS_Z, z) EACH_INSIDE(s, AXIS_Y, y) EACH_INSIDE(s, AXIS_X, x)

double get(struct reals array, size_t i);
void set(struct reals array, size_t i, double value);

/* `skew` elements past a cache line. */
struct reals random_reals(size_t count, size_t item, size_t skew);

struct reals copy_of(struct reals array);
bool same_bits(struct reals a, struct reals b);
int volume(const struct setup *s);
int whole(const struct setup *s, int axis);
int across(const struct setup *s, int axis);
size_t brick_count(const struct setup *s);

/* Of an element in storage, without the field's offset. Coordinates start in the ghosts, and wrap round. */
size_t address(const struct setup *s, int z, int y, int x);

void model_stencil(const struct setup *s, enum stencil stencil, struct reals c, struct reals in,
		   struct reals out);

/* A table in which opposite faces meet. */
uint32_t *periodic_adjacency(const struct setup *s);
