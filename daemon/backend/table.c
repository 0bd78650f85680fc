#include <string.h>

#include "daemon/backend/backend.h"

extern const struct backend *const backends[]; /* listed in CMakeLists.txt; ends with NULL */

const struct backend *backend_named(const char *name)
{
	const struct backend *const *backend = backends;
	while (*backend && strcmp((*backend)->name, name) != 0)
		backend++;
	return *backend;
}
