#include "proto/error.h"

#include <string.h>

enum { LAST_ERRNO = EHWPOISON };

const char *error_name(int code)
{
	const char *name = code < 0 && code >= -LAST_ERRNO ? strerrorname_np(-code) : NULL;
	return name ? name : "EIO";
}

int error_from_name(const char *name)
{
	for (int number = 1; name && number <= LAST_ERRNO; number++) {
		const char *candidate = strerrorname_np(number);
		if (candidate && strcmp(candidate, name) == 0)
			return -number;
	}
	return -EIO;
}
