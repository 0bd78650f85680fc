#include "client/formats/writeback.h"

#include "client/thread.h"

#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEP = 4 << 20 };

struct writeback {
	int fd;
	pthread_t thread;
	sem_t changed;
	_Atomic uint64_t due; /* a multiple of STEP */
	_Atomic bool stopping;
	_Atomic int failure;
};

/* sync_file_range() would leave the data in the cache of the disk or the server, for the end to wait for. */
static void *write_back(void *data)
{
	struct writeback *writeback = data;
	for (uint64_t synced = 0; !writeback->stopping;) {
		if (synced == writeback->due) {
			sem_wait(&writeback->changed);
			continue;
		}
		synced = writeback->due;
		if (fdatasync(writeback->fd) < 0 && errno != EINVAL)
			writeback->failure = -errno;
	}
	return NULL;
}

static struct writeback *writeback_start(int fd)
{
	struct writeback *writeback = calloc(1, sizeof *writeback);
	if (!writeback)
		return NULL;
	writeback->fd = fd;
	sem_init(&writeback->changed, 0, 0);
	if (thread_start(&writeback->thread, "gpujob-sync", write_back, writeback, NULL) == 0)
		return writeback;
	free(writeback);
	return NULL;
}

int writeback_advance(struct writeback **writeback, int fd, uint64_t end)
{
	uint64_t due = end - end % STEP;
	if (due && !*writeback)
		*writeback = writeback_start(fd);
	struct writeback *running = *writeback;
	if (running && due > running->due) {
		running->due = due;
		sem_post(&running->changed);
	}
	return running ? running->failure : 0;
}

int writeback_stop(struct writeback **writeback)
{
	struct writeback *running = *writeback;
	if (!running)
		return 0;
	running->stopping = true;
	sem_post(&running->changed);
	pthread_join(running->thread, NULL);
	int failure = running->failure;
	sem_destroy(&running->changed);
	free(running);
	*writeback = NULL;
	return failure;
}
