#include "daemon/worker/chores.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "daemon/log.h"

struct chore {
	STAILQ_ENTRY(chore) link;
	chore_step *work, *done;
	void *subject;
};
STAILQ_HEAD(chore_list, chore);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct chore_list to_do = STAILQ_HEAD_INITIALIZER(to_do);
static struct chore_list finished = STAILQ_HEAD_INITIALIZER(finished);
static bool quitting;

static pthread_t thread;
static int finished_event;
static unsigned uncollected;

static void *do_chores(void *unused)
{
	pthread_mutex_lock(&lock);
	while (!quitting || !STAILQ_EMPTY(&to_do)) {
		struct chore *chore = STAILQ_FIRST(&to_do);
		if (!chore) {
			pthread_cond_wait(&changed, &lock);
			continue;
		}
		STAILQ_REMOVE_HEAD(&to_do, link);
		pthread_mutex_unlock(&lock);
		chore->work(chore->subject);
		pthread_mutex_lock(&lock);
		STAILQ_INSERT_TAIL(&finished, chore, link);
		eventfd_write(finished_event, 1);
	}
	pthread_mutex_unlock(&lock);
	return unused;
}

int chores_start(void)
{
	finished_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (finished_event < 0 || pthread_create(&thread, NULL, do_chores, NULL) != 0)
		log_fatal("cannot start the chore thread");
	pthread_setname_np(thread, "chores");
	return finished_event;
}

void chore_add(chore_step *work, chore_step *done, void *subject)
{
	struct chore *chore = allocate(sizeof *chore);
	*chore = (struct chore){ .work = work, .done = done, .subject = subject };
	uncollected++;
	pthread_mutex_lock(&lock);
	STAILQ_INSERT_TAIL(&to_do, chore, link);
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&changed);
}

void chores_collect(void)
{
	eventfd_read(finished_event, &(eventfd_t){ 0 });
	pthread_mutex_lock(&lock);
	struct chore *chore = STAILQ_FIRST(&finished);
	STAILQ_INIT(&finished);
	pthread_mutex_unlock(&lock);

	while (chore) {
		struct chore *next = STAILQ_NEXT(chore, link);
		uncollected--;
		chore->done(chore->subject);
		free(chore);
		chore = next;
	}
}

bool chores_idle(void)
{
	return uncollected == 0;
}

void chores_stop(void)
{
	pthread_mutex_lock(&lock);
	quitting = true;
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&changed);
	pthread_join(thread, NULL);
	chores_collect();
}
