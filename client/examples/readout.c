/* A whole JUNGFRAU readout loop: raw frames in, counts of 10 keV photons out, with DEPTH frames in flight. */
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
	CHECK(gpujob_constant_new(client, GPUJOB_ANY_DEVICE, 24 * PIXELS, &table, &error));
	CHECK(gpujob_kernel_find(client, "jungfrau.prepare", &prepare, &error));
	CHECK(gpujob_kernel_find(client, "jungfrau.convert_i16", &convert, &error));

	struct shared *shm = (struct shared *)gpujob_data(region);
	for (int i = 0; i < 3 * PIXELS; i++)
		shm->gain[i] = 40; /* Load your calibration here: ADU/keV, and pedestals in ADU. */
	gpujob_arg maps[] = { SLICE(shm->pedestal), SLICE(shm->gain), gpujob_all(table), gpujob_real(10) };
	CHECK(gpujob_run(queue, 0, prepare, maps, 4, &error));
	CHECK(gpujob_queue_wait(queue, GPUJOB_FOREVER, &error));

	for (int next = 0, reaped = 0, k = 0; reaped < FRAMES; reaped++) {
		for (; next < FRAMES && next < reaped + DEPTH; k = ++next % DEPTH) {
			shm->raw[k][0] = 400 * next; /* Receive a frame here. */
			gpujob_arg args[] = { gpujob_all(table), SLICE(shm->raw[k]), SLICE(shm->photons[k]) };
			CHECK(gpujob_run(queue, k, convert, args, 3, &error));
		}
		gpujob_completion done;
		CHECK(gpujob_reap(queue, &done, 1, GPUJOB_FOREVER, &error));
		CHECK((error = done.error).code);
		printf("frame %d: %d photons\n", reaped, shm->photons[done.tag][0]); /* Use them here. */
	}
	gpujob_close(client);
}
