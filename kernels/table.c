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

static const struct kernel_family *plugins[KERNEL_MAX_COUNT];
static size_t plugin_count;

size_t kernel_family_count(void)
{
	return BUILT_IN_COUNT + plugin_count;
}

const struct kernel_family *kernel_family_at(size_t index)
{
	return index < BUILT_IN_COUNT ? built_in[index] : plugins[index - BUILT_IN_COUNT];
}

void kernel_family_add(const struct kernel_family *family)
{
	plugins[plugin_count++] = family;
}

size_t kernel_count(void)
{
	size_t count = 0;
	for (size_t i = 0; i < kernel_family_count(); i++)
		count += kernel_family_at(i)->count;
	return count;
}

bool kernel_is_built_in(const char *name)
{
	for (size_t i = 0; i < BUILT_IN_COUNT; i++)
		for (size_t k = 0; k < built_in[i]->count; k++)
			if (strcmp(built_in[i]->kernels[k].name, name) == 0)
				return true;
	return false;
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
	for (size_t i = kernel_count(); i-- > 0;)
		if (strcmp(kernel_at(i)->name, name) == 0)
			return kernel_at(i);
	return NULL;
}
