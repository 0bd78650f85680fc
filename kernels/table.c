#include "kernels/table.h"

#include <string.h>

extern const struct kernel_family *const built_in_families[]; /* listed in CMakeLists.txt; ends with NULL */

static const struct kernel_family *plugins[KERNEL_MAX_COUNT];
static size_t plugin_count;

static size_t built_in_count(void)
{
	size_t count = 0;
	while (built_in_families[count])
		count++;
	return count;
}

size_t kernel_family_count(void)
{
	return built_in_count() + plugin_count;
}

const struct kernel_family *kernel_family_at(size_t index)
{
	size_t built_in = built_in_count();
	return index < built_in ? built_in_families[index] : plugins[index - built_in];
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
	for (const struct kernel_family *const *family = built_in_families; *family; family++)
		for (size_t k = 0; k < (*family)->count; k++)
			if (strcmp((*family)->kernels[k].name, name) == 0)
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
