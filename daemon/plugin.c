#include "daemon/plugin.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/manifest.h"

enum { MAX_PTX_BYTES = 64 << 20 };

#define NOT_A_PLUGIN "it is not a gpujob plugin: its source lacks KERNEL_MANIFEST(...)"

int plugin_check_interface(int64_t interface, struct error *err)
{
	if (interface == KERNEL_INTERFACE)
		return 0;
	return fail(err, -ENOEXEC,
		    "it was built for kernel interface %jd, and this daemon has %d: rebuild it",
		    (intmax_t)interface, KERNEL_INTERFACE);
}

/* The loader maps the segments unseen, and dies of SIGBUS if they reach past the end. */
static bool is_whole_library(int fd)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	struct stat file;
	if (fstat(fd, &file) < 0 || pread(fd, &header, sizeof header, 0) != sizeof header)
		return false;
	for (uint64_t i = 0; i < header.e_phnum; i++)
		if (pread(fd, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) !=
			    sizeof segment ||
		    segment.p_offset + segment.p_filesz > (uint64_t)file.st_size)
			return false;
	return true;
}

static int open_library(struct plugin *plugin, struct error *err)
{
	if (!is_whole_library(plugin->fd))
		return fail(err, -ENOEXEC,
			    "it is cut short, or is not a 64-bit library: copy or build it again");
	char path[32];
	size_t length = (size_t)snprintf(path, sizeof path, "/proc/self/fd/%d", plugin->fd);
	plugin->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!plugin->library) {
		const char *why = dlerror();
		return fail(err, -ENOEXEC, "it cannot be loaded: %s",
			    strncmp(why, path, length) == 0 ? why + length + strlen(": ") : why);
	}
	const struct kernel_plugin *exported = dlsym(plugin->library, "gpujob_plugin");
	if (!exported)
		return fail(err, -ENOEXEC, NOT_A_PLUGIN);
	int rc = plugin_check_interface(exported->interface, err);
	if (rc < 0)
		return rc;
	if (exported->family) {
		plugin->family = *exported->family;
		return 0;
	}
	plugin->family.cuda_image = exported->cuda_image;
	return plugin_read_manifest(plugin, exported->manifest, err);
}

/* PTX spells an array as `gpujob_manifest[3] = {91, 93, 0};`. */
char *plugin_manifest_in(const char *ptx)
{
	const char *at = strstr(ptx, " gpujob_manifest[");
	at = at ? strchr(at, '{') : NULL;
	if (!at)
		return NULL;
	char *text = allocate(strcspn(at, "}") + 1);
	size_t length = 0;
	for (char *end; *at == '{' || *at == ','; at = end)
		text[length++] = (char)strtoul(at + 1, &end, 10);
	return text;
}

static int open_ptx(struct plugin *plugin, struct error *err)
{
	struct stat file;
	if (fstat(plugin->fd, &file) < 0 || file.st_size > MAX_PTX_BYTES)
		return fail(err, -EFBIG, "it is not a shared object, and too large for PTX");
	plugin->ptx = allocate((size_t)file.st_size + 1);
	plugin->family.cuda_image = (const unsigned char *)plugin->ptx;
	if (pread(plugin->fd, plugin->ptx, (size_t)file.st_size, 0) < 0)
		return fail(err, last_error(), "%m");
	char *text = plugin_manifest_in(plugin->ptx);
	int rc = text ? plugin_read_manifest(plugin, text, err) : fail(err, -ENOEXEC, NOT_A_PLUGIN);
	free(text);
	return rc;
}

int plugin_open(int fd, struct plugin **out, struct error *err)
{
	struct plugin *plugin = allocate(sizeof *plugin);
	plugin->fd = fd;
	char magic[SELFMAG];
	bool is_library = pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
	int rc = is_library ? open_library(plugin, err) : open_ptx(plugin, err);
	if (rc == 0)
		rc = manifests_check(&plugin->family, err);
	if (rc < 0)
		plugin_close(plugin);
	else
		*out = plugin;
	return rc;
}

void plugin_close(struct plugin *plugin)
{
	if (!plugin)
		return;
	/* The loader may go on knowing a library by its descriptor's number, so that is never used again. */
	if (plugin->library)
		dlclose(plugin->library);
	else
		close(plugin->fd);
	if (plugin->manifest)
		free((void *)plugin->family.kernels);
	json_decref(plugin->manifest);
	free(plugin->ptx);
	free(plugin);
}
