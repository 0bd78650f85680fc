/* Finds out what a plugin holds. Opening a library runs its constructors, so a process of its own does that,
 * and one that crashes or hangs there takes neither the supervisor nor a worker with it. */
#pragma once

#include <jansson.h>

#include "proto/error.h"

#define INSPECTOR_FLAG "--inspect-plugin"

/* Gets the list of the plugin's manifests, which is then its own, or else NULL and the reason. */
typedef void inspection_handler(json_t *manifests, const struct error *failure);

/* One at a time. Unless this fails, `handler` is called from the event loop. */
int inspection_start(int plugin, inspection_handler *handler, struct error *err);

int inspector_main(void);
