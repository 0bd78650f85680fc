/* A file writer: appends every frame of each published queue to its file, until all have ended. */
#include <err.h>
#include <errno.h>
#include <gpujob.h>
#include <poll.h>
#include <stdio.h>

enum { MAX_PRODUCERS = 64 };

static gpujob_error error;
static int status;

/* Writes one frame, if there is one. Returns what gpujob_next() does. */
static int write_frame(gpujob_subscription *producer, FILE *file, const char *path)
{
	gpujob_frame frame;
	int rc = gpujob_next(producer, &frame, 0, &error);
	if (rc <= 0)
		return rc;
	if (frame.job.error.code) {
		warnx("%s: job %llu is missing: %s", path, (unsigned long long)frame.number,
		      frame.job.error.message);
		status = 1;
	}
	if (frame.data && (fwrite(frame.data, frame.size, 1, file) != 1 || fflush(file) != 0))
		err(1, "%s", path);
	rc = gpujob_release(producer, &frame, &error);
	return rc < 0 ? rc : 1;
}

int main(int argc, char **argv)
{
	int count = argc / 2;
	if (argc % 2 == 0 || count < 1 || count > MAX_PRODUCERS)
		errx(2, "usage: %s NAME FILE [NAME FILE]...  (up to %d)", argv[0], MAX_PRODUCERS);

	gpujob *client;
	gpujob_subscription *producers[MAX_PRODUCERS];
	FILE *files[MAX_PRODUCERS];
	struct pollfd bells[MAX_PRODUCERS];
	if (gpujob_connect(NULL, "writer", &client, &error) < 0)
		errx(1, "%s", error.message);
	/* First the files: a writer that subscribes and then leaves lets the producer run on without it. */
	for (int i = 0; i < count; i++)
		if (!(files[i] = fopen(argv[2 * i + 2], "ab")))
			err(1, "%s", argv[2 * i + 2]);
	for (int i = 0; i < count; i++) {
		if (gpujob_subscribe(client, argv[2 * i + 1], GPUJOB_WRITER, &producers[i], &error) < 0)
			errx(1, "%s", error.message);
		bells[i] = (struct pollfd){ .fd = gpujob_subscription_fd(producers[i]), .events = POLLIN };
	}

	for (int following = count; following > 0;) {
		bool idle = true;
		for (int i = 0; i < count; i++) { /* a frame from each in turn, so that none is starved */
			int rc = bells[i].fd < 0 ? 0 : write_frame(producers[i], files[i], argv[2 * i + 2]);
			idle &= rc == 0;
			if (rc >= 0)
				continue;
			if (rc != -EPIPE) {
				warnx("%s: %s", argv[2 * i + 1], error.message);
				status = 1;
			}
			if (fclose(files[i]) != 0)
				err(1, "%s", argv[2 * i + 2]);
			gpujob_unsubscribe(producers[i]);
			bells[i].fd = -1;
			following--;
		}
		if (idle && poll(bells, count, -1) < 0 && errno != EINTR)
			err(1, "poll");
	}
	gpujob_close(client);
	return status;
}
