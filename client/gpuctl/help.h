#pragma once

#include "client/gpuctl/command.h"

/* Lists those of `commands` (up to a NULL) whose names start with `group`, which may be empty. */
void help_overview(FILE *to, const struct command *const *commands, const char *group);

void help_command(const struct command *command);
