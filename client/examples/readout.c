/* A whole JUNGFRAU readout loop: raw frames in, photon counts out, with DEPTH frames in flight. */
#include <err.h>
#include <gpujob.h>
#include <stdio.h>

#define CHECK(call) ((call) < 0 ? errx(1, "%s", error.message) : (void)0)
#define SLICE(array) gpujob_slice(region, (char *)(array) - (char *)shm, sizeof(array))

enum { PIXELS = 512 * 1024, DEPTH = 8, FRAMES = 20 };
struct shared {
	double gain[3 * PIXELS];
	float pedestal[3 * PIXELS];
	uint16_t raw[DEPTH][PIXELS];
	int16_t photons[DEPTH][PIXELS];
};

int main(void)
{
	gpujob_error error;
	gpujob *client;
	gpujob_queue *queue;
	gpujob_memory *region, *table;
	const gpujob_kernel *prepare, *convert;
	CHECK(gpujob_connect(NULL, "readout", &client, &error));
	CHECK(gpujob_queue_new(client, GPUJOB_ANY_DEVICE, NULL, &queue, &error));
	CHECK(gpujob_region_new(client, sizeof(struct shared), &region, &error));
	CHECK(gpujob_buffer_new(client, GPUJOB_ANY_DEVICE, 24 * PIXELS, &table, &error));
	CHECK(gpujob_kernel_find(client, "jungfrau.prepare", &prepare, &error));
	CHECK(gpujob_kernel_find(client, "jungfrau.convert_i16", &convert, &error));

	struct shared *shm = (struct shared *)gpujob_data(region);
	for (int i = 0; i < 3 * PIXELS; i++)
		shm->gain[i] = 40; /* Load your calibration here: ADU/keV, and pedestals in ADU. */
	gpujob_arg constants[] = { SLICE(shm->pedestal), SLICE(shm->gain), gpujob_all(table),
				   gpujob_real(10) };
	CHECK(gpujob_run(queue, 0, prepare, constants, 4, &error)); /* for photons of 10 keV */
	CHECK(gpujob_queue_wait(queue, GPUJOB_FOREVER, &error));

	long photons = 0;
	for (int next = 0, reaped = 0; reaped < FRAMES; reaped++) {
		for (; next < FRAMES && next < reaped + DEPTH; next++) {
			int slot = next % DEPTH;
			shm->raw[slot][0] = 400 * next; /* Receive a frame here. */
			gpujob_arg args[] = { gpujob_all(table), SLICE(shm->raw[slot]),
					      SLICE(shm->photons[slot]) };
			CHECK(gpujob_run(queue, next, convert, args, 3, &error));
		}
		gpujob_completion done;
		CHECK(gpujob_reap(queue, &done, 1, GPUJOB_FOREVER, &error));
		if (done.error.code)
			errx(1, "frame %d: %s", reaped, done.error.message);
		photons += shm->photons[done.tag % DEPTH][0]; /* Use the photon counts here. */
	}
	printf("%d frames, %ld photons\n", FRAMES, photons);
	gpujob_close(client);
}
