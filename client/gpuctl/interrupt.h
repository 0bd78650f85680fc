/* Ctrl-C becomes an error like any other, so that a command cleans up on its usual path. */
#pragma once

#include "gpujob.h"

/* From now on the first SIGINT, SIGTERM or SIGHUP is only noted. A second one ends the program at once. */
void interrupt_catch(void);

/* 0, or -EINTR once a signal has come. */
int interrupt_check(gpujob_error *err);

/* If a signal came, dies of it, which is what makes a shell stop its loop or script. */
void interrupt_resume(void);
