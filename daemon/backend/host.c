#include "daemon/backend/host.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Copies what follows `key`, and any blanks and colons, on the first line that starts with it. */
static bool read_field(const char *folder, const char *name, const char *key, char *value, size_t size)
{
	char text[PATH_MAX];
	snprintf(text, sizeof text, "%s/%s", folder, name);
	FILE *file = fopen(text, "re");
	if (!file)
		return false;
	bool found = false;
	while (!found && fgets(text, sizeof text, file))
		found = strncmp(text, key, strlen(key)) == 0;
	fclose(file);
	if (found) {
		const char *rest = text + strlen(key);
		rest += strspn(rest, " \t:");
		snprintf(value, size, "%.*s", (int)strcspn(rest, "\n"), rest);
	}
	return found;
}

static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t otherwise)
{
	char text[32], *end;
	if (!read_field(folder, name, key, text, sizeof text))
		return otherwise;
	uint64_t number = strtoull(text, &end, 10);
	return end == text ? otherwise : number;
}

void host_processor_name(char *name, size_t size)
{
	if (!read_field("/proc", "cpuinfo", "model name", name, size))
		snprintf(name, size, "CPU");
}

uint64_t host_memory_total(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* Cached files count as room, since the kernel drops them before it kills anything. */
static uint64_t room_in_group(const char *folder)
{
	uint64_t limit = read_number(folder, "memory.max", "", UINT64_MAX);
	if (limit == UINT64_MAX)
		return limit;
	limit += read_number(folder, "memory.stat", "inactive_file ", 0);
	limit += read_number(folder, "memory.stat", "active_file ", 0);
	uint64_t used = read_number(folder, "memory.current", "", 0);
	return limit > used ? limit - used : 0;
}

uint64_t host_memory_available(void)
{
	uint64_t available =
		read_number("/proc", "meminfo", "MemAvailable", host_memory_total() / 1024) * 1024;

	char folder[PATH_MAX] = "/sys/fs/cgroup";
	char *group = folder + strlen(folder);
	read_field("/proc/self", "cgroup", "0::", group, sizeof folder - strlen(folder));
	for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
		*end = '\0';
		uint64_t room = room_in_group(folder);
		available = room < available ? room : available;
	}
	return available;
}
