#include "kernels/table.h"

#include <string.h>

extern const struct kernel_family memory_family;
extern const struct kernel_family jungfrau_family;

const struct kernel_family *const kernel_families[] = {
	&memory_family,
	&jungfrau_family,
};
const size_t kernel_family_count = sizeof kernel_families / sizeof(struct kernel_family *);

const struct kernel *kernel_at(size_t number)
{
	for (size_t i = 0; i < kernel_family_count; i++) {
		if (number < kernel_families[i]->count)
			return &kernel_families[i]->kernels[number];
		number -= kernel_families[i]->count;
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
