/* Reserving, pinning, allocating and freeing can take seconds. They run on a thread of their own, one at
 * a time and in order, so that the loop keeps completing jobs. */
#pragma once

#include <stdbool.h>

typedef void chore_step(void *subject);

/* Returns a descriptor that is readable when chores_collect() has something to do. */
int chores_start(void);

/* `work` runs on the chore thread, and then `done` on the loop's. */
void chore_add(chore_step *work, chore_step *done, void *subject);

void chores_collect(void);
bool chores_idle(void);

/* Finishes every chore first. */
void chores_stop(void);
