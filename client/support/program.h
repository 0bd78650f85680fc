#pragma once

#include <limits.h>

/* Where to find another of the project's programs: beside this executable or in ../bin from it. Failing
 * that, `path` is the bare name, which execvp() looks up in PATH. */
void program_find(const char *name, char path[PATH_MAX]);
