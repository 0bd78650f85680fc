#include "tests/system/harness/require.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <time.h>

int64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int ms)
{
	poll(NULL, 0, ms);
}

void require_eq_at(struct place place, const char *what, int64_t actual, int64_t expected)
{
	if (actual != expected)
		test_failed(place, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void require_text_at(struct place place, const char *text, const char *part)
{
	if (!text || !strstr(text, part))
		test_failed(place, "\"%s\" is not in \"%s\"", part, text ? text : "(nothing)");
}

void require_error_at(struct place place, const gpujob_error *error, int code, const char *part)
{
	if (error->code != code)
		test_failed(place, "the error is %d, not %d: \"%s\"", error->code, code,
			    error->code ? error->message : "");
	require_text_at(place, error->message, part);
}
