#include "daemon/worker/plugins.h"

#include "daemon/manifest.h"
#include "daemon/plugin.h"
#include "daemon/worker/chores.h"
#include "daemon/worker/worker.h"
#include "kernels/table.h"

/* The supervisor asks for one load at a time. */
static struct staging {
	int fd;
	struct plugin *plugin;
	struct error error;
} staging;

void plugins_add(int fd)
{
	struct plugin *plugin = NULL;
	struct error err;
	if (plugin_open(fd, &plugin, &err) < 0)
		worker_fail(&err);
	kernel_family_add(&plugin->family);
}

static void load(void *unused)
{
	if (plugin_open(staging.fd, &staging.plugin, &staging.error) == 0)
		worker.backend->load(&staging.plugin->family, &staging.error);
}

static void answer(void *unused)
{
	worker_answer(&(struct control){ .kind = CONTROL_LOAD, .error = staging.error });
}

void plugins_stage(int fd)
{
	plugin_close(staging.plugin);
	staging = (struct staging){ .fd = fd };
	chore_add(load, answer, NULL);
}

void plugins_adopt(void)
{
	kernel_family_add(&staging.plugin->family);
	staging.plugin = NULL;
	manifests_load();
	worker_answer(&(struct control){ .kind = CONTROL_ADOPT });
}
