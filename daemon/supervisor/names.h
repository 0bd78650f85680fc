/* Named buffers. Like files, they live while they have a name or somebody has them open. */
#pragma once

#include "daemon/supervisor/objects.h"

/* Returns false if the client does not have this buffer open. */
bool names_close(struct client *client, uint64_t handle);
void names_close_all(struct client *client);
