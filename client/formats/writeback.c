#include "client/formats/writeback.h"

#include "client/thread.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>

enum { STEP = 4 << 20 };

struct writeback {
	int fd;
	pthread_t thread;
	sem_t changed;
	_Atomic uint64_t due; /* a multiple of STEP */
	_Atomic bool stopping;
};

/* Without a flag that waits for the result, a failure is kept for fsync() to report. */
static void *write_back(void *data)
{
	struct writeback *writeback = data;
	for (off_t sent = 0; !writeback->stopping;) {
		if ((uint64_t)sent < writeback->due) {
			sync_file_range(writeback->fd, sent, STEP, SYNC_FILE_RANGE_WRITE);
			sent += STEP;
		} else {
			sem_wait(&writeback->changed);
		}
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

void writeback_advance(struct writeback **writeback, int fd, uint64_t end)
{
	uint64_t due = end - end % STEP;
	if (due && !*writeback)
		*writeback = writeback_start(fd);
	if (!*writeback || due <= (*writeback)->due)
		return;
	(*writeback)->due = due;
	sem_post(&(*writeback)->changed);
}

void writeback_stop(struct writeback *writeback)
{
	if (!writeback)
		return;
	writeback->stopping = true;
	sem_post(&writeback->changed);
	pthread_join(writeback->thread, NULL);
	sem_destroy(&writeback->changed);
	free(writeback);
}
