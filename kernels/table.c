#include "kernels/table.h"

#include <string.h>

extern const struct kernel_family memory_family;
extern const struct kernel_family jungfrau_family;
extern const struct kernel_family cms_family;
extern const struct kernel_family brick_family;

static const struct kernel_family *const built_in[] = {
	&memory_family,
	&jungfrau_family,
	&cms_family,
	&brick_family,
};
enum { BUILT_IN_COUNT = sizeof built_in / sizeof(struct kernel_family *) };

static const struct kernel_family *plugins[KERNEL_MAX_PLUGINS];
static size_t plugin_count;

size_t kernel_family_count(void)
{
	return BUILT_IN_COUNT + plugin_count;
}

const struct kernel_family *kernel_family_at(size_t index)
{
	return index < BUILT_IN_COUNT ? built_in[index] : plugins[index - BUILT_IN_COUNT];
}

bool kernel_family_add(const struct kernel_family *family)
{
	if (plugin_count == KERNEL_MAX_PLUGINS)
		return false;
	plugins[plugin_count++] = family;
	return true;
}

const struct kernel *kernel_at(size_t number)
{
	for (size_t i = 0; i < kernel_family_count(); i++) {
		const struct kernel_family *family = kernel_family_at(i);
		if (number < family->count)
			return &family->kernels[number];
		number -= family->count;
	}
	return NULL;
}

const struct kernel *kernel_named(const char *name)
{
	const struct kernel *kernel;
	for (size_t i = 0; (kernel = kernel_at(i)); i++)
		if (strcmp(kernel->name, name) == 0)
			break;
	return kernel;
}
