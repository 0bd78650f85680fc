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
#include "daemon/supervisor/config.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/inspect.h"
#include "daemon/supervisor/requests.h"
#include "kernels/table.h"

static int plugins[KERNEL_MAX_COUNT]; /* the copies */
static unsigned plugin_count;

/* Kernels have the same numbers everywhere, so a plugin is adopted only once every worker has loaded it. */
static struct {
	int copy;          /* -1 if no load is under way */
	json_t *manifests; /* NULL until it has passed its inspection */
	enum control_kind stage;
	uint32_t awaited; /* a bit for each device */
	struct error failure;
	struct return_address from;
} load = { .copy = -1 };

static void end_load(void)
{
	supervisor_close(load.copy);
	json_decref(load.manifests);
	load.copy = -1;
	load.manifests = NULL;
}

static int inspect_copy(int file, inspection_handler *handler, struct error *err)
{
	load.failure.code = 0;
	load.copy = memfd_create("gpujob-plugin", MFD_CLOEXEC);
	ssize_t sent = load.copy < 0 ? -1 : 1;
	for (off_t offset = 0; sent > 0;)
		sent = sendfile(load.copy, file, &offset, 1 << 30);
	int rc = sent == 0 ? inspection_start(load.copy, handler, err)
			   : fail(err, last_error(), "cannot read it: %m");
	if (rc < 0)
		end_load();
	return rc;
}

static const char *name_in(const json_t *manifest)
{
	return json_string_value(json_object_get(manifest, "name"));
}

/* A kernel that a later one replaces gets its number added to its name. */
static void list_kernels(const json_t *manifests)
{
	size_t i;
	json_t *manifest;
	json_array_foreach(manifests, i, manifest) {
		json_t *replaced = json_object_get(supervisor.kernels_by_name, name_in(manifest));
		if (replaced) {
			json_int_t number = json_integer_value(json_object_get(replaced, "number"));
			json_object_set_new(replaced, "name",
					    json_sprintf("%s.%lld", name_in(manifest), number));
			json_object_set(supervisor.kernels_by_name, name_in(replaced), replaced);
		}
		json_object_set_new(manifest, "number",
				    json_integer((json_int_t)json_array_size(supervisor.kernels)));
		json_object_set(supervisor.kernels_by_name, name_in(manifest), manifest);
		json_array_append(supervisor.kernels, manifest);
	}
}

void plugins_send(struct device *device)
{
	for (unsigned i = 0; i < plugin_count; i++)
		device_send(device, &(struct control){ .kind = CONTROL_PLUGIN },
			    &(struct link_fds){ 1, { plugins[i] } });
}

/* ---- at start-up ---- */

static int check_fits(const json_t *manifests, struct error *err)
{
	if (json_array_size(supervisor.kernels) + json_array_size(manifests) > KERNEL_MAX_COUNT)
		return fail(err, -EDQUOT, "a daemon holds %d kernels at most", KERNEL_MAX_COUNT);
	size_t i;
	const json_t *manifest;
	json_array_foreach(manifests, i, manifest)
		if (json_object_get(supervisor.kernels_by_name, name_in(manifest)))
			return fail(err, -EEXIST, "another plugin has a kernel %s: rename it, or remove one",
				    name_in(manifest));
	return 0;
}

static void inspected_at_start(json_t *manifests, const struct error *failure)
{
	load.manifests = manifests;
	if (failure) {
		load.failure = *failure;
	} else if (check_fits(manifests, &load.failure) == 0) {
		list_kernels(manifests);
		plugins[plugin_count++] = load.copy;
		load.copy = -1;
	}
	end_load();
}

static int read_plugin(int folder, const char *name)
{
	int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return fail(&load.failure, last_error(), "%m");
	inspect_copy(file, inspected_at_start, &load.failure);
	close(file);
	while (load.copy >= 0 && !supervisor.stopping)
		supervisor_turn(UINT64_MAX);
	return load.failure.code;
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
		if (!supervisor.stopping && read_plugin(folder, entries[i]->d_name) < 0)
			log_error("plugin %s/%s is refused: %s", config.plugins, entries[i]->d_name,
				  load.failure.message);
		free(entries[i]);
	}
	free(entries);
	close(folder);
}

void plugins_read(void)
{
	supervisor.kernels = json_array();
	supervisor.kernels_by_name = json_object();
	manifests_load();
	json_t *built_in = manifests_to_json(0);
	list_kernels(built_in);
	json_decref(built_in);
	if (config.plugins)
		read_folder();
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
			    &(struct link_fds){ stage == CONTROL_LOAD, { load.copy } });
	}
}

static void announce(void)
{
	json_t *names = json_array();
	list_kernels(load.manifests);
	size_t i;
	const json_t *manifest;
	json_array_foreach(load.manifests, i, manifest) {
		json_array_append_new(names, json_string(name_in(manifest)));
		event(EVENT_LOADED, NO_DEVICE, NULL, "the kernel %s is loaded", name_in(manifest));
	}
	router_reply(&load.from, json_pack("{s:o}", "kernels", names));
}

/* A death in the first stage spoils the load, as the next worker knows nothing of the plugin. */
void plugins_answered(const struct device *device, const struct error *error)
{
	if (!load.manifests)
		return;
	if (error->code && !load.failure.code)
		load.failure = *error;
	load.awaited &= ~(1U << device->index);
	if (load.awaited)
		return;
	if (load.stage == CONTROL_LOAD && !load.failure.code) {
		plugins[plugin_count++] = load.copy;
		begin_stage(CONTROL_ADOPT);
		return;
	}
	if (load.stage == CONTROL_ADOPT) {
		announce();
		load.copy = -1;
	} else {
		router_refuse(&load.from, &load.failure);
	}
	end_load();
}

static int check_devices(struct error *err)
{
	return devices_all_up() && !supervisor.stopping ? 0
							: fail(err, -EBUSY, "a device is not up; try again");
}

static void inspected_while_serving(json_t *manifests, const struct error *failure)
{
	load.manifests = manifests;
	if (!failure && check_devices(&load.failure) == 0) {
		begin_stage(CONTROL_LOAD);
		return;
	}
	router_refuse(&load.from, failure ? failure : &load.failure);
	end_load();
}

static int begin_load(struct request *request, int file)
{
	struct error *err = &request->error;
	if (file < 0)
		return fail(err, -EBADF, "plugin: send its descriptor over the link before this request");
	if (fcntl(file, F_GET_SEALS) < 0) /* any other file could make the supervisor wait */
		return fail(err, -EINVAL, "plugin: must be in a file from memfd_create()");
	if (load.copy >= 0)
		return fail(err, -EBUSY, "another plugin is being loaded; try again");
	load.from = request->from;
	int rc = check_devices(err);
	return rc < 0 ? rc : inspect_copy(file, inspected_while_serving, err);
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
