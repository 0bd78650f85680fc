#include "tests/unit/brick_model.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

double get(struct reals array, size_t i)
{
	return array.item == sizeof(float) ? ((float *)array.data)[i] : ((double *)array.data)[i];
}

void set(struct reals array, size_t i, double value)
{
	if (array.item == sizeof(float))
		((float *)array.data)[i] = (float)value;
	else
		((double *)array.data)[i] = value;
}

struct reals random_reals(size_t count, size_t item, size_t skew)
{
	void *memory;
	cr_assert_eq(posix_memalign(&memory, 64, (skew + count) * item), 0);
	struct reals array = { memory, (char *)memory + skew * item, count, item };
	for (size_t i = 0; i < count; i++)
		set(array, i, random_below(1U << 30) / 0x1p29 - 1);
	return array;
}

struct reals copy_of(struct reals array)
{
	struct reals copy =
		random_reals(array.count, array.item, (size_t)(array.data - array.memory) / array.item);
	memcpy(copy.data, array.data, array.count * array.item);
	return copy;
}

bool same_bits(struct reals a, struct reals b)
{
	return memcmp(a.data, b.data, a.count * a.item) == 0;
}

int volume(const struct setup *s)
{
	return s->brick[0] * s->brick[1] * s->brick[2];
}

int whole(const struct setup *s, int axis)
{
	return s->size[axis] + 2 * s->ghost[axis];
}

int across(const struct setup *s, int axis)
{
	return whole(s, axis) / s->brick[axis];
}

size_t brick_count(const struct setup *s)
{
	return (size_t)across(s, 0) * (size_t)across(s, 1) * (size_t)across(s, 2);
}

size_t address(const struct setup *s, int z, int y, int x)
{
	int at[AXES] = { z, y, x }, position = 0, vector = 0, lane = 0, lanes = 1;
	for (int a = 0; a < AXES; a++) {
		int c = (at[a] + whole(s, a)) % whole(s, a), inside = c % s->brick[a];
		position = position * across(s, a) + c / s->brick[a];
		vector = vector * (s->brick[a] / s->fold[a]) + inside / s->fold[a];
		lane = lane * s->fold[a] + inside % s->fold[a];
		lanes *= s->fold[a];
	}
	return (s->grid ? s->grid[position] : (size_t)position) * (size_t)s->step +
	       (size_t)(vector * lanes + lane);
}

static double cube125_weight(int dz, int dy, int dx)
{
	/* By how many of the three distances are 1, and how many are 2. */
	static const double weights[4][4] = {
		{ 0.1, 0.03, 0.004, 0.001 }, { 0.04, 0.006, 0.003 }, { 0.01, 0.002 }, { 0.005 }
	};
	return weights[(abs(dz) == 1) + (abs(dy) == 1) + (abs(dx) == 1)]
		      [abs(dz) / 2 + abs(dy) / 2 + abs(dx) / 2];
}

static double weight(enum stencil stencil, struct reals c, int dz, int dy, int dx)
{
	static const double stars[][5] = { [STENCIL_sym7] = { 0.4, 0.1 },
					   [STENCIL_star13] = { 0.4, 0.07, 0.03 },
					   [STENCIL_star25] = { 0.1, 0.06, 0.045, 0.03, 0.015 } };
	if (stencil == STENCIL_cube125)
		return cube125_weight(dz, dy, dx);
	if (stencil == STENCIL_cube27)
		return get(c, 9 * (dz + 1) + 3 * (dy + 1) + dx + 1);
	if (!!dz + !!dy + !!dx > 1)
		return 0;
	if (stencil == STENCIL_star7 || stencil == STENCIL_cond7)
		return get(c, (dx ? 1 : dy ? 3 : dz ? 5 : 0) + (dz + dy + dx < 0));
	return stars[stencil][abs(dz + dy + dx)];
}

struct term {
	int dz, dy, dx;
	double weight;
};

static size_t list_terms(enum stencil stencil, struct reals c, struct term *terms)
{
	size_t count = 0;
	for (int r = stencil_radius(stencil), dz = -r; dz <= r; dz++)
		for (int dy = -r; dy <= r; dy++)
			for (int dx = -r; dx <= r; dx++)
				if (weight(stencil, c, dz, dy, dx) != 0)
					terms[count++] =
						(struct term){ dz, dy, dx, weight(stencil, c, dz, dy, dx) };
	return count;
}

void model_stencil(const struct setup *s, enum stencil stencil, struct reals c, struct reals in,
		   struct reals out)
{
	struct term terms[125];
	size_t count = list_terms(stencil, c, terms);
	EACH_INTERIOR_POINT(s, z, y, x)
	{
		double sum = 0;
		for (const struct term *t = terms; t < terms + count; t++) {
			double u = get(in, s->in_offset + address(s, z + t->dz, y + t->dy, x + t->dx));
			sum += t->weight * (stencil == STENCIL_cond7 ? fmax(u, 0) : u);
		}
		set(out, s->offset + address(s, z, y, x), stencil == STENCIL_cond7 ? fabs(sum) : sum);
	}
}

uint32_t *periodic_adjacency(const struct setup *s)
{
	uint32_t *table = malloc(brick_count(s) * BRICK_NEIGHBOURS * sizeof *table);
	const int *d = s->brick;
	for (int z = 0; z < whole(s, 0); z += d[0])
		for (int y = 0; y < whole(s, 1); y += d[1])
			for (int x = 0; x < whole(s, 2); x += d[2])
				for (int n = 0; n < BRICK_NEIGHBOURS; n++)
					table[address(s, z, y, x) / s->step * BRICK_NEIGHBOURS + n] =
						address(s, z + (n / 9 - 1) * d[0], y + (n / 3 % 3 - 1) * d[1],
							x + (n % 3 - 1) * d[2]) /
						s->step;
	return table;
}
