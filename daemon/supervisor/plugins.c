#include "daemon/supervisor/plugins.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/plugin.h"
#include "daemon/supervisor/config.h"
#include "kernels/table.h"

static int copies[KERNEL_MAX_PLUGINS];
static unsigned copy_count;

static int read_plugin(int folder, const char *name, struct error *err)
{
	int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return fail(err, last_error(), "%m");
	int copy = memfd_create(name, MFD_CLOEXEC);
	ssize_t sent = copy < 0 ? -1 : 1;
	while (sent > 0)
		sent = sendfile(copy, file, NULL, 1 << 30);
	int rc = sent < 0 ? fail(err, last_error(), "%m") : plugin_load(copy, err);
	close(file);
	if (rc == 0)
		copies[copy_count++] = copy;
	/* The copy of a refused one stays open too, as the loader may remember it by its number. */
	return rc;
}

static int is_plugin(const struct dirent *entry)
{
	return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

void plugins_read(void)
{
	if (!config.plugins)
		return;
	struct dirent **entries;
	int folder = open(config.plugins, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int count = folder < 0 ? -1 : scandirat(folder, ".", &entries, is_plugin, alphasort);
	if (count < 0)
		log_fatal("cannot read the folder of plugins %s: %m", config.plugins);
	for (int i = 0; i < count; i++) {
		struct error err;
		if (read_plugin(folder, entries[i]->d_name, &err) < 0)
			log_error("plugin %s/%s is refused: %s", config.plugins, entries[i]->d_name,
				  err.message);
		free(entries[i]);
	}
	free(entries);
	close(folder);
}

void plugins_send(struct device *device)
{
	for (unsigned i = 0; i < copy_count; i++)
		device_send(device, &(struct control){ .kind = CONTROL_PLUGIN },
			    &(struct link_fds){ 1, { copies[i] } });
}
