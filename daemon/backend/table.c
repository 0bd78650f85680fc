#include <string.h>

#include "daemon/backend/backend.h"

static const struct backend *const backends[] = { &cuda_backend, &cpu_backend, NULL };

const struct backend *backend_named(const char *name)
{
	const struct backend *const *backend = backends;
	while (*backend && strcmp((*backend)->name, name) != 0)
		backend++;
	return *backend;
}
