#include "client/support/program.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void program_find(const char *name, char path[PATH_MAX])
{
	static const char *const places[] = { "", "../bin/" };
	char self[PATH_MAX] = "";
	const char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
	for (size_t i = 0; slash && i < sizeof places / sizeof *places; i++) {
		snprintf(path, PATH_MAX, "%.*s/%s%s", (int)(slash - self), self, places[i], name);
		if (access(path, X_OK) == 0)
			return;
	}
	snprintf(path, PATH_MAX, "%s", name);
}
