#include "daemon/supervisor/plugins.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/manifest.h"
#include "daemon/plugin.h"
#include "daemon/supervisor/config.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/requests.h"
#include "kernels/table.h"

static struct plugin *plugins[KERNEL_MAX_COUNT];
static unsigned plugin_count;

/* Kernels have the same numbers everywhere, so a plugin is adopted only once every worker has loaded it. */
static struct {
	struct plugin *plugin; /* NULL if no load is under way */
	enum control_kind stage;
	uint32_t awaited; /* a bit for each device */
	struct error failure;
	struct return_address from;
} load;

static int open_copy(int file, struct plugin **out, struct error *err)
{
	int copy = memfd_create("gpujob-plugin", MFD_CLOEXEC);
	ssize_t sent = copy < 0 ? -1 : 1;
	for (off_t offset = 0; sent > 0;)
		sent = sendfile(copy, file, &offset, 1 << 30);
	if (sent == 0)
		return plugin_open(copy, out, err);
	int rc = fail(err, last_error(), "cannot read it: %m");
	supervisor_close(copy);
	return rc;
}

static void adopt(struct plugin *plugin)
{
	plugins[plugin_count++] = plugin;
	kernel_family_add(&plugin->family);
}

static void list_kernels(void)
{
	manifests_load();
	json_decref(supervisor.kernels);
	json_decref(supervisor.kernels_by_name);
	supervisor.kernels = manifests_to_json();
	supervisor.kernels_by_name = json_object();
	size_t i;
	json_t *manifest;
	json_array_foreach(supervisor.kernels, i, manifest)
		json_object_set(supervisor.kernels_by_name,
				json_string_value(json_object_get(manifest, "name")), manifest);
}

void plugins_send(struct device *device)
{
	for (unsigned i = 0; i < plugin_count; i++)
		device_send(device, &(struct control){ .kind = CONTROL_PLUGIN },
			    &(struct link_fds){ 1, { plugins[i]->fd } });
}

/* ---- at start-up ---- */

static int read_plugin(int folder, const char *name, struct error *err)
{
	int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return fail(err, last_error(), "%m");
	struct plugin *plugin = NULL;
	int rc = open_copy(file, &plugin, err);
	close(file);
	for (size_t i = 0; rc == 0 && i < plugin->family.count; i++)
		if (kernel_named(plugin->family.kernels[i].name))
			rc = fail(err, -EEXIST, "another plugin has a kernel %s: rename it, or remove one",
				  plugin->family.kernels[i].name);
	if (rc == 0)
		adopt(plugin);
	else
		plugin_close(plugin);
	return rc;
}

static int is_plugin(const struct dirent *entry)
{
	return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

static void read_folder(void)
{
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

void plugins_read(void)
{
	if (config.plugins)
		read_folder();
	list_kernels();
}

/* ---- while serving ---- */

static void begin_stage(enum control_kind stage)
{
	load.stage = stage;
	for (struct device *device = devices; device < devices + device_count; device++) {
		if (!device->pid)
			continue;
		load.awaited |= 1U << device->index;
		device_send(device, &(struct control){ .kind = stage },
			    &(struct link_fds){ stage == CONTROL_LOAD, { load.plugin->fd } });
	}
}

static void announce(void)
{
	const struct kernel_family *family = &load.plugin->family;
	json_t *names = json_array();
	list_kernels();
	for (size_t i = 0; i < family->count; i++) {
		json_array_append_new(names, json_string(family->kernels[i].name));
		event(EVENT_LOADED, NO_DEVICE, NULL, "the kernel %s is loaded", family->kernels[i].name);
	}
	router_reply(&load.from, json_pack("{s:o}", "kernels", names));
}

/* A death in the first stage spoils the load, as the next worker knows nothing of the plugin. */
void plugins_answered(const struct device *device, const struct error *error)
{
	if (!load.plugin)
		return;
	if (error->code && !load.failure.code)
		load.failure = *error;
	load.awaited &= ~(1U << device->index);
	if (load.awaited)
		return;
	if (load.stage == CONTROL_LOAD && !load.failure.code) {
		adopt(load.plugin);
		begin_stage(CONTROL_ADOPT);
		return;
	}
	if (load.stage == CONTROL_ADOPT) {
		announce();
	} else {
		router_refuse(&load.from, &load.failure);
		plugin_close(load.plugin);
	}
	load.plugin = NULL;
}

static int begin_load(struct request *request, int file)
{
	struct error *err = &request->error;
	if (file < 0)
		return fail(err, -EBADF, "plugin: send its descriptor over the link before this request");
	if (fcntl(file, F_GET_SEALS) < 0) /* any other file could make the supervisor wait */
		return fail(err, -EINVAL, "plugin: must be in a file from memfd_create()");
	if (load.plugin || !devices_all_up() || supervisor.stopping)
		return fail(err, -EBUSY, "another plugin is being loaded, or a device is not up; try again");
	int rc = open_copy(file, &load.plugin, err);
	if (rc < 0)
		return rc;
	load.failure.code = 0;
	load.from = request->from;
	begin_stage(CONTROL_LOAD);
	return 0;
}

int handle_load(struct request *request)
{
	int file = client_take_offer(request->client);
	int rc = fields_end(&request->fields);
	if (rc == 0)
		rc = begin_load(request, file);
	supervisor_close(file);
	return rc;
}
