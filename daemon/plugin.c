#include "daemon/plugin.h"

#include <dlfcn.h>

#include "daemon/manifest.h"
#include "kernels/table.h"

static int adopt(const struct kernel_plugin *plugin, struct error *err)
{
	if (!plugin)
		return fail(err, -ENOEXEC,
			    "it is not a gpujob plugin: its source lacks KERNEL_PLUGIN(family)");
	if (plugin->interface != KERNEL_INTERFACE)
		return fail(err, -ENOEXEC,
			    "it was built for kernel interface %u, and this daemon has %u: rebuild it",
			    plugin->interface, KERNEL_INTERFACE);
	int rc = manifests_check(plugin->family, err);
	if (rc == 0 && !kernel_family_add(plugin->family))
		return fail(err, -EDQUOT, "there are %d plugins already", KERNEL_MAX_PLUGINS);
	return rc;
}

int plugin_load(int fd, struct error *err)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return fail(err, -ENOEXEC, "%s", dlerror());
	int rc = adopt(dlsym(library, "gpujob_plugin"), err);
	if (rc < 0)
		dlclose(library);
	return rc;
}
