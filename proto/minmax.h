/* MIN and MAX that read each argument once. Those of <sys/param.h> read one twice, and so return a value
 * that they never compared if another thread or process changes it in between. */
#pragma once

#include <sys/param.h>

#undef MIN
#undef MAX
#define MIN(a, b) MINMAX_UNIQUE(a, <, b, __COUNTER__)
#define MAX(a, b) MINMAX_UNIQUE(a, >, b, __COUNTER__)

/* The number keeps the names of nested uses apart. */
#define MINMAX_UNIQUE(a, beats, b, number) MINMAX_PICK(a, beats, b, number)
#define MINMAX_PICK(a, beats, b, n)                                 \
	__extension__({                                             \
		__typeof__(1 ? (a) : (b)) a_##n = (a), b_##n = (b); \
		a_##n beats b_##n ? a_##n : b_##n;                  \
	})
