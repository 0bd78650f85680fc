/* Waits for a queue's oldest job and gives its verdict. Ctrl-C ends the wait. */
#pragma once

#include "gpujob.h"

int await_job(gpujob_queue *queue, gpujob_error *err);
int await_completion(gpujob_queue *queue, gpujob_completion *done, gpujob_error *err); /* and keeps it */
