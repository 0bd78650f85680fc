/* Four client processes that stream numbered frames while a test makes trouble, two on each transport.
 * One adds its frames up in a durable buffer. */
#pragma once

#include "tests/system/harness/rig.h"

void innocents_start(void);

/* Waits until each has finished a job that it has yet to submit. */
void innocents_await_progress(void);

/* Requires that each got every job done once and in order, with the right bytes and the right total. */
void innocents_finish(void);
