#include "client/lib/tasks.h"

#include <stdlib.h>

#include "client/thread.h"

/* Two slots each: deferring waits only once 1024 tasks are pending. */
enum { DEFERRED_DEPTH = 2048 };

struct task {
	STAILQ_ENTRY(task) link;
	uint64_t number;
	struct task_kind kind;
	void *argument;
};

struct tasks {
	gpujob_queue *queue;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	STAILQ_HEAD(, task) pending;
	bool stopped;
	gpujob_error verdicts[]; /* one per slot */
};

static void run_task(struct tasks *tasks, const struct task *task)
{
	gpujob_queue *queue = tasks->queue;
	gpujob_error verdict = { .message = "the host task failed" };
	bool due = task->kind.early || queue_await(queue, task->number, NEVER, NULL) == 0;
	verdict.code = due ? task->kind.run(task->argument, &verdict) : -ECANCELED;
	if (task->kind.drop)
		task->kind.drop(task->argument);

	pthread_mutex_lock(&tasks->lock);
	tasks->verdicts[task->number % queue->depth] = verdict.code < 0 ? verdict : (gpujob_error){ 0 };
	pthread_mutex_unlock(&tasks->lock);
	if (due)
		ring_advance(&queue->ring->opened, task->number + 1, &queue->ring->worker_asleep,
			     queue->waiter.bell);
}

static void *run_tasks(void *data)
{
	struct tasks *tasks = data;
	pthread_mutex_lock(&tasks->lock);
	while (!tasks->stopped || !STAILQ_EMPTY(&tasks->pending)) {
		struct task *task = STAILQ_FIRST(&tasks->pending);
		if (!task) {
			pthread_cond_wait(&tasks->changed, &tasks->lock);
			continue;
		}
		STAILQ_REMOVE_HEAD(&tasks->pending, link);
		pthread_mutex_unlock(&tasks->lock);
		run_task(tasks, task);
		free(task);
		pthread_mutex_lock(&tasks->lock);
	}
	pthread_mutex_unlock(&tasks->lock);
	return NULL;
}

static int tasks_start(gpujob_queue *queue, gpujob_error *err)
{
	struct tasks *tasks = calloc(1, sizeof *tasks + queue->depth * sizeof *tasks->verdicts);
	if (!tasks)
		return fail(err, -ENOMEM, "no memory for host tasks");
	tasks->queue = queue;
	pthread_mutex_init(&tasks->lock, NULL);
	pthread_cond_init(&tasks->changed, NULL);
	STAILQ_INIT(&tasks->pending);
	int rc = thread_start(&tasks->thread, "gpujob-tasks", run_tasks, tasks, err);
	if (rc < 0)
		free(tasks);
	else
		queue->tasks = tasks;
	return rc;
}

int tasks_submit(gpujob_queue *queue, uint64_t tag, struct task_kind kind, void *argument, gpujob_error *err)
{
	struct job *job;
	struct task *task = malloc(sizeof *task);
	int rc = task ? queue_reserve(queue, tag, JOB_GATE, &job, err)
		      : fail(err, -ENOMEM, "no memory for a host task");
	if (rc == 0 && !queue->tasks && (rc = tasks_start(queue, err)) < 0)
		pthread_mutex_unlock(&queue->submit_lock);
	if (rc < 0) {
		free(task);
		if (kind.drop)
			kind.drop(argument);
		return rc;
	}

	struct tasks *tasks = queue->tasks;
	*task = (struct task){ .number = queue->submitted, .kind = kind, .argument = argument };
	queue_publish(queue); /* first, so that the task sees itself in the queue */
	pthread_mutex_lock(&tasks->lock);
	STAILQ_INSERT_TAIL(&tasks->pending, task, link);
	pthread_cond_signal(&tasks->changed);
	pthread_mutex_unlock(&tasks->lock);
	return queue_unlock(queue, err);
}

void tasks_verdict(struct tasks *tasks, uint64_t number, gpujob_error *verdict)
{
	if (!tasks)
		return;
	pthread_mutex_lock(&tasks->lock);
	*verdict = tasks->verdicts[number % tasks->queue->depth];
	pthread_mutex_unlock(&tasks->lock);
}

bool tasks_are_running(const struct tasks *tasks)
{
	return tasks && !tasks->stopped;
}

void tasks_stop(struct tasks *tasks)
{
	if (!tasks)
		return;
	pthread_mutex_lock(&tasks->lock);
	tasks->stopped = true;
	pthread_cond_signal(&tasks->changed);
	pthread_mutex_unlock(&tasks->lock);
	pthread_join(tasks->thread, NULL);
}

int gpujob_host_task(gpujob_queue *queue, uint64_t tag, gpujob_task *task, void *argument, gpujob_error *err)
{
	return tasks_submit(queue, tag, (struct task_kind){ .run = task }, argument, err);
}

/* Deferred tasks are the host tasks of a second queue, each behind a wait for this one. */
int gpujob_defer(gpujob_queue *queue, gpujob_task *task, void *argument, gpujob_event *done,
		 gpujob_error *err)
{
	gpujob_queue *made = NULL;
	gpujob_queue *none = NULL;
	int rc = queue->deferred ? 0
				 : queue_new_hidden(queue->client, queue->device, DEFERRED_DEPTH, &made, err);
	if (made && !atomic_compare_exchange_strong(&queue->deferred, &none, made))
		gpujob_queue_free(made);
	if (rc == 0)
		rc = queue_submit_wait(queue->deferred, 0, queue, queue_count(queue), err);
	if (rc == 0)
		rc = gpujob_host_task(queue->deferred, 0, task, argument, err);
	if (rc == 0 && done)
		gpujob_event_record(done, queue->deferred);
	return rc;
}
