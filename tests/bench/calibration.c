#include "tests/bench/calibration.h"

#include <string.h>

#include "kernels/jungfrau/jungfrau.h"

struct loader {
	gpujob *client;
	gpujob_queue *queue;
	gpujob_memory *staging, *pedestal, *gain, *mask;
};

struct calibration calibration_of(const struct simulator *simulator)
{
	return (struct calibration){ simulator->pixels, simulator->pedestal, simulator->gain, simulator->mask,
				     simulator->options.photon_energy };
}

static int load(const struct loader *loader, const void *data, uint64_t size, gpujob_memory **buffer,
		gpujob_error *err)
{
	int rc = gpujob_buffer_new(loader->client, BENCH_DEVICE, size, buffer, err);
	for (uint64_t at = 0; at < size && rc >= 0; at += MIB) {
		uint64_t piece = size - at < MIB ? size - at : MIB;
		memcpy(gpujob_data(loader->staging), (const char *)data + at, piece);
		rc = gpujob_copy(loader->queue, 0, gpujob_slice(*buffer, at, piece),
				 gpujob_slice(loader->staging, 0, piece), err);
		if (rc >= 0)
			rc = gpujob_queue_wait(loader->queue, PATIENCE_MS, err);
	}
	return rc;
}

static void loader_free(struct loader *loader)
{
	gpujob_queue_free(loader->queue);
	gpujob_memory_free(loader->staging);
	gpujob_memory_free(loader->pedestal);
	gpujob_memory_free(loader->gain);
	gpujob_memory_free(loader->mask);
}

int calibration_prepare(const struct calibration *calibration, gpujob *client, gpujob_memory **table,
			gpujob_error *err)
{
	__attribute__((cleanup(loader_free))) struct loader loader = { .client = client };
	uint64_t pixels = calibration->pixels, constants = GAIN_STAGES * pixels;
	const gpujob_kernel *prepare;
	int rc = gpujob_kernel_find(client, "jungfrau.prepare", &prepare, err);
	if (rc >= 0)
		rc = gpujob_queue_new(client, BENCH_DEVICE, NULL, &loader.queue, err);
	if (rc >= 0)
		rc = gpujob_region_new(client, MIB, &loader.staging, err);
	if (rc >= 0)
		rc = load(&loader, calibration->pedestal, constants * sizeof(float), &loader.pedestal, err);
	if (rc >= 0)
		rc = load(&loader, calibration->gain, constants * sizeof(double), &loader.gain, err);
	if (rc >= 0)
		rc = load(&loader, calibration->mask, pixels, &loader.mask, err);
	if (rc >= 0)
		rc = gpujob_constant_new(client, BENCH_DEVICE, pixels * TABLE_BYTES_PER_PIXEL, table, err);
	if (rc < 0)
		return rc;

	gpujob_arg args[] = { [PREPARE_PEDESTAL] = gpujob_all(loader.pedestal),
			      [PREPARE_GAIN] = gpujob_all(loader.gain),
			      [PREPARE_TABLE] = gpujob_all(*table),
			      [PREPARE_PHOTON_ENERGY] = gpujob_real(calibration->photon_energy),
			      [PREPARE_MASK] = gpujob_all(loader.mask) };
	rc = gpujob_run(loader.queue, 0, prepare, args, LENGTH(args), err);
	return rc < 0 ? rc : gpujob_queue_wait(loader.queue, PATIENCE_MS, err);
}
