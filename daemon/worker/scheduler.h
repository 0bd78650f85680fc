/* Takes jobs from the queues, completes those that need no device, merges small ones and cuts big ones,
 * and gives the back end's lanes to the queues whose turn it is. */
#pragma once

#include <stdbool.h>

/* Looks at each awake queue and at the device once. Returns whether anything moved. */
bool scheduler_run(void);
