#include "proto/minmax.h"

#include <criterion/criterion.h>

/* As a ring's counter does while it is being compared. */
static unsigned rising(void)
{
	static unsigned counter;
	return counter += 100;
}

Test(minmax, the_value_returned_is_the_one_compared)
{
	unsigned least = MIN(rising(), 150U);
	unsigned most = MAX(150U, MIN(rising(), 250U));
	cr_assert_eq(least, 100);
	cr_assert_eq(most, 200);
}
