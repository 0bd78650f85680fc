/* Host tasks. Each is a gate in the queue: a thread runs the task once the jobs before the gate are
 * complete, and then opens it. Everything here accepts NULL for a queue that has had no task. */
#pragma once

#include "client/lib/queue.h"

struct task_kind {
	gpujob_task *run;
	void (*drop)(void *argument); /* optional: called once the task has run or never will */
	bool early;                   /* it need not wait for the jobs before it, only for the tasks */
};

int tasks_submit(gpujob_queue *queue, uint64_t tag, struct task_kind kind, void *argument, gpujob_error *err);

/* What the task at job `number` returned. */
void tasks_verdict(struct tasks *tasks, uint64_t number, gpujob_error *verdict);

bool tasks_are_running(const struct tasks *tasks);

/* The queue must be drained or have its doorbell shut. What remains is for free(). */
void tasks_stop(struct tasks *tasks);
