/* The arithmetic of the stencils, for both compilers and both types. It is included once per type, after
 * tile.h and these:
 *
 *   real                   float or double
 *   lanes                  neighbours along x: a vector of them on the CPU, and one in a CUDA thread
 *   view, input()          a place in the input, and the lanes at some distance from it
 *   rectify(), absolute()  max(u, 0) and |u|
 *   STRIP_PITCH            from one of a strip's outputs to the next, in lanes
 *
 * A strip is the BRICK_TILE outputs that follow each other along y from `u` on. They share most of their
 * inputs, which then stay in registers. */

KERNEL_INLINE lanes weighted_star(view u, int y, const real *c, bool conditional)
{
	const int dx[] = { 0, 1, -1, 0, 0, 0, 0 };
	const int dy[] = { 0, 0, 0, 1, -1, 0, 0 };
	const int dz[] = { 0, 0, 0, 0, 0, 1, -1 };
	lanes terms[7];
	UNROLLED
	for (int t = 0; t < 7; t++) {
		lanes value = input(u, 1, dz[t], y + dy[t], dx[t]);
		terms[t] = c[t] * (conditional ? rectify(value) : value);
	}
	lanes sum = (terms[0] + (terms[1] + terms[2])) + ((terms[3] + terms[4]) + (terms[5] + terms[6]));
	return conditional ? absolute(sum) : sum;
}

/* `weights` are those of the centre and of each distance. */
KERNEL_INLINE lanes symmetric_star(view u, int y, int radius, const double *weights)
{
	lanes sum = (real)weights[0] * input(u, radius, 0, y, 0);
	UNROLLED
	for (int r = 1; r <= radius; r++) {
		lanes along_x = input(u, radius, 0, y, -r) + input(u, radius, 0, y, r);
		lanes along_y = input(u, radius, 0, y - r, 0) + input(u, radius, 0, y + r, 0);
		lanes along_z = input(u, radius, -r, y, 0) + input(u, radius, r, y, 0);
		sum += (real)weights[r] * (along_x + along_y + along_z);
	}
	return sum;
}

/* One output of a strip, for any stencil but the cubes. */
KERNEL_INLINE lanes star(enum stencil stencil, view u, int y, const real *coefficients)
{
	const double sym7[] = { 0.4, 0.1 }, star13[] = { 0.4, 0.07, 0.03 };
	const double star25[] = { 0.1, 0.06, 0.045, 0.03, 0.015 };
	if (stencil == STENCIL_sym7)
		return symmetric_star(u, y, 1, sym7);
	if (stencil == STENCIL_star13)
		return symmetric_star(u, y, 2, star13);
	if (stencil == STENCIL_star25)
		return symmetric_star(u, y, 4, star25);
	return weighted_star(u, y, coefficients, stencil == STENCIL_cond7);
}

/* A line along y at a time, so that only three coefficients need registers. */
KERNEL_INLINE void strip_cube27(view u, const real *c, lanes *out)
{
	lanes sums[BRICK_TILE] = { 0 };
	for (int dz = -1; dz <= 1; dz++) {
		ROLLED
		for (int dx = -1; dx <= 1; dx++) {
			const real *line = c + BRICK_SELF + 9 * dz + dx;
			UNROLLED
			for (int y = 0; y < BRICK_TILE; y++)
				sums[y] += line[-3] * input(u, 1, dz, y - 1, dx) +
					   line[0] * input(u, 1, dz, y, dx) +
					   line[3] * input(u, 1, dz, y + 1, dx);
		}
	}
	UNROLLED
	for (int y = 0; y < BRICK_TILE; y++)
		out[y * STRIP_PITCH] = sums[y];
}

/* The sum of the points of slice `y` at |dz| = a and |dx| = b. */
KERNEL_INLINE lanes mirrored(view u, int y, int a, int b)
{
	lanes left = a ? input(u, 2, -a, y, -b) + input(u, 2, a, y, -b) : input(u, 2, 0, y, -b);
	if (b == 0)
		return left;
	return left + (a ? input(u, 2, -a, y, b) + input(u, 2, a, y, b) : input(u, 2, 0, y, b));
}

/* The 25 points of a slice across y fall into six rings of equal weight, whose sums serve five outputs. */
KERNEL_INLINE void strip_cube125(view u, lanes *out)
{
	enum { RINGS = 6, SLICES = BRICK_TILE + 4 };
	const int near[RINGS] = { 0, 0, 0, 1, 1, 2 }, far[RINGS] = { 0, 1, 2, 1, 2, 2 };
	const double weights[3][RINGS] = {
		{ 0.1, 0.04, 0.03, 0.01, 0.006, 0.004 },
		{ 0.04, 0.01, 0.006, 0.005, 0.002, 0.003 },
		{ 0.03, 0.006, 0.004, 0.002, 0.003, 0.001 },
	};
	lanes slices[SLICES][3]; /* what each gives to an output at |dy| = 0, 1 and 2 */
	UNROLLED
	for (int s = 0; s < SLICES; s++) {
		UNROLLED
		for (int r = 0; r < RINGS; r++) {
			lanes ring = mirrored(u, s - 2, near[r], far[r]);
			if (near[r] != far[r])
				ring += mirrored(u, s - 2, far[r], near[r]);
			UNROLLED
			for (int dy = 0; dy < 3; dy++) {
				lanes term = (real)weights[dy][r] * ring;
				slices[s][dy] = r ? slices[s][dy] + term : term;
			}
		}
		if (s >= 4)
			out[(s - 4) * STRIP_PITCH] = slices[s - 4][2] + slices[s - 3][1] + slices[s - 2][0] +
						     slices[s - 1][1] + slices[s][2];
	}
}

KERNEL_INLINE void stencil_strip(enum stencil stencil, view u, const real *coefficients, lanes *out)
{
	if (stencil == STENCIL_cube27) {
		strip_cube27(u, coefficients, out);
	} else if (stencil == STENCIL_cube125) {
		strip_cube125(u, out);
	} else {
		UNROLLED
		for (int y = 0; y < BRICK_TILE; y++)
			out[y * STRIP_PITCH] = star(stencil, u, y, coefficients);
	}
}
