/* Deadlines, and who is to blame when a worker dies.
 *
 * A fault makes suspects of all the jobs that had started. The next worker runs them one at a time, and
 * only one that faults again while it runs alone is blamed. A worker that is killed from outside, by an
 * operator or for lack of memory, casts no suspicion. */
#pragma once

#include "daemon/supervisor/devices.h"

/* The worker is busy or stopped: kills it if it gets nowhere within the deadline. No timer runs while it
 * is idle. */
void faults_watch(struct device *device);

/* For the watchdog: pings the worker, and kills one that has no task and yet has not answered in time. */
void faults_probe(struct device *device);

/* The worker has died, of device->fault if that is set. Prepares the ledger and the mirrors for the next
 * one, and returns whether a job was blamed. */
bool faults_inquest(struct device *device);
