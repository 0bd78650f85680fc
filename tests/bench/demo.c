/* gpujob-demo, which deploy/try runs: four readout processes send simulated JUNGFRAU frames through a private
 * daemon, and compare every result with the photon counts that the simulated detector saw. */
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/support/program.h"
#include "kernels/jungfrau/jungfrau.h"
#include "tests/bench/calibration.h"
#include "tests/bench/crew.h"
#include "tests/bench/feed.h"
#include "tests/bench/guard.h"

enum {
	READOUTS = 4,
	PIXELS = MODULE_ROWS * MODULE_COLUMNS,
	SLOTS = 5,   /* 10 MiB for each readout, so that all fit in a container's 64 MiB of /dev/shm */
	SAMPLES = 7, /* not a divisor of SLOTS, so a slot's old result is never the right one */
	STINT = 40,  /* frames between two looks at the clock */
	WARM_SECONDS = 2,
	TOTAL_SECONDS = 4,
};

struct slots {
	uint16_t raw[SLOTS][PIXELS];
	int16_t photons[SLOTS][PIXELS];
};

/* Simulating is slower than converting, so each readout replays a few frames. */
struct samples {
	uint16_t raw[SAMPLES][PIXELS];
	int16_t truth[SAMPLES][PIXELS];
};

struct readout {
	const char *socket;
	char name[16];
	struct samples *samples;
	gpujob_memory *region, *table;
	const gpujob_kernel *convert;
	struct feed feed;
};

static gpujob_arg frame_at(const struct readout *readout, const void *frame)
{
	ptrdiff_t offset = (const char *)frame - (const char *)gpujob_data(readout->region);
	return gpujob_slice(readout->region, (uint64_t)offset, PIXELS * sizeof(uint16_t));
}

static int submit_frame(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct readout *readout = context;
	struct slots *slots = gpujob_data(readout->region);
	memcpy(slots->raw[number % SLOTS], readout->samples->raw[number % SAMPLES], sizeof *slots->raw);
	gpujob_arg args[] = { [CONVERT_TABLE] = gpujob_all(readout->table),
			      [CONVERT_RAW] = frame_at(readout, slots->raw[number % SLOTS]),
			      [CONVERT_OUT] = frame_at(readout, slots->photons[number % SLOTS]) };
	return gpujob_run(queue, number, readout->convert, args, LENGTH(args), err);
}

static int check_frame(void *context, uint64_t number, gpujob_error *err)
{
	const struct readout *readout = context;
	const struct slots *slots = gpujob_data(readout->region);
	const int16_t *photons = slots->photons[number % SLOTS],
		      *truth = readout->samples->truth[number % SAMPLES];
	if (memcmp(photons, truth, sizeof *slots->photons) == 0)
		return 0;
	size_t pixel = 0;
	while (pixel < PIXELS - 1 && photons[pixel] == truth[pixel])
		pixel++;
	return fail(err, -EBADMSG, "%s: frame %" PRIu64 " has %d photons in pixel %zu, and the truth is %d",
		    readout->name, number, photons[pixel], pixel, truth[pixel]);
}

static int readout_connect(struct readout *readout, const struct simulator *detector, gpujob_error *err)
{
	struct calibration calibration = calibration_of(detector);
	gpujob *client;
	int rc = gpujob_connect(readout->socket, readout->name, &client, err);
	if (rc >= 0)
		rc = calibration_prepare(&calibration, client, &readout->table, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(client, "jungfrau.convert_i16", &readout->convert, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, sizeof(struct slots), &readout->region, err);
	return rc < 0 ? rc : feed_open(&readout->feed, client, GPUJOB_RING, err);
}

static int readout_open(void *context, unsigned member, gpujob_error *err)
{
	struct readout *readout = context;
	snprintf(readout->name, sizeof readout->name, "readout-%u", member);
	readout->feed = (struct feed){
		.window = SLOTS, .submit = submit_frame, .finished = check_frame, .context = readout
	};
	readout->samples = malloc(sizeof *readout->samples);
	if (!readout->samples)
		return fail(err, -ENOMEM, "no memory for the simulated frames");

	struct simulator detector;
	struct simulator_options options = SIMULATOR_DEFAULTS;
	options.seed += member;
	int rc = simulator_init(&detector, options, err);
	if (rc < 0)
		return rc;
	for (unsigned i = 0; i < SAMPLES; i++)
		simulator_frame(&detector, i, readout->samples->raw[i], readout->samples->truth[i]);
	rc = readout_connect(readout, &detector, err);
	simulator_free(&detector);
	return rc;
}

static int readout_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct readout *readout = context;
	return feed_run(&readout->feed, first, count, err);
}

/* Adds to *frames, the number that each readout has converted. */
static int stream_until(struct crew *readouts, double deadline, uint64_t *frames, gpujob_error *err)
{
	int rc = 0;
	for (; rc >= 0 && now_seconds() < deadline; *frames += STINT)
		rc = crew_run(readouts, *frames, STINT, err);
	return rc;
}

static int start_status(const char *socket, pid_t *pid, gpujob_error *err)
{
	char gpuctl[PATH_MAX];
	program_find("gpuctl", gpuctl);
	printf("\n$ gpuctl status\n");
	fflush(stdout);
	char *const argv[] = { gpuctl, "status", "--socket", (char *)socket, NULL };
	int code = posix_spawnp(pid, gpuctl, NULL, NULL, argv, environ);
	return code ? fail(err, -code, "cannot run %s: %s", gpuctl, strerror(code)) : 0;
}

static int stream(struct crew *readouts, const char *socket, gpujob_error *err)
{
	uint64_t frames = 0;
	pid_t gpuctl;
	double start = now_seconds();
	int rc = stream_until(readouts, start + WARM_SECONDS, &frames, err);
	if (rc >= 0)
		rc = start_status(socket, &gpuctl, err);
	if (rc < 0)
		return rc;
	rc = stream_until(readouts, start + TOTAL_SECONDS, &frames, err);
	double rate = (double)(READOUTS * frames) / (now_seconds() - start);
	int status = -1;
	waitpid(gpuctl, &status, 0);
	if (rc < 0)
		return rc;
	if (status != 0)
		return fail(err, -EIO, "gpuctl status failed");
	printf("\n%" PRIu64 " frames converted, and every one equals the simulated truth.\n"
	       "%.0f frames/s (%.2f GB/s of raw data), with the writing and checking of each frame.\n",
	       READOUTS * frames, rate, rate * PIXELS * sizeof(uint16_t) / 1e9);
	return 0;
}

static int complain(const gpujob_error *err)
{
	fprintf(stderr, "gpujob-demo: %s\n", err->message);
	return EXIT_FAILURE;
}

static int demonstrate(void *context, const char *socket)
{
	struct readout *readout = context;
	readout->socket = socket;
	__attribute__((cleanup(crew_stop))) struct crew readouts = { .open = readout_open,
								     .run = readout_run,
								     .context = readout };
	gpujob_error err;
	if (crew_start(&readouts, READOUTS, &err) < 0 || stream(&readouts, socket, &err) < 0)
		return complain(&err);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		fprintf(stderr, "usage: %s    (it takes no arguments)\n", argv[0]);
		return 2;
	}
	printf("Starting a private daemon and %d readout processes, each with a simulated %d x %d module.\n",
	       READOUTS, MODULE_ROWS, MODULE_COLUMNS);
	struct readout readout = { 0 };
	gpujob_error err;
	int status = guard_run((const char *[]){ "--pool", "none", NULL }, demonstrate, &readout, &err);
	return status < 0 ? complain(&err) : status;
}
