#include "tests/bench/readout.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/jungfrau/jungfrau.h"

uint64_t readout_offset(const struct readout *readout, uint64_t number)
{
	return number * readout->frames_per_job % readout->slots * readout->frame_size;
}

static int submit_frames(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct readout *readout = context;
	uint64_t offset = readout_offset(readout, number),
		 size = readout->frames_per_job * readout->frame_size;
	gpujob_arg args[] = { [CONVERT_TABLE] = gpujob_all(readout->table),
			      [CONVERT_RAW] = gpujob_slice(readout->raw, offset, size),
			      [CONVERT_OUT] = gpujob_slice(readout->out, offset, size) };
	return gpujob_run(queue, number, readout->kernel, args, LENGTH(args), err);
}

static int simulate(struct readout *readout, uint64_t seed, gpujob_error *err)
{
	__attribute__((cleanup(simulator_free))) struct simulator simulator = { 0 };
	struct simulator_options options = SIMULATOR_DEFAULTS;
	options.rows = readout->rows;
	options.seed = seed;
	int rc = simulator_init(&simulator, options, err);
	if (rc < 0)
		return rc;
	readout->pixels = simulator.pixels;
	readout->frame_size = simulator.pixels * sizeof(uint16_t);
	readout->scenes = calloc(SCENES, readout->frame_size);
	readout->photons = calloc(SCENES, readout->frame_size);
	if (!readout->scenes || !readout->photons)
		return fail(err, -ENOMEM, "no memory for simulated frames");
	for (uint64_t scene = 0; scene < SCENES; scene++)
		simulator_frame(&simulator, scene, (uint16_t *)readout->scenes + scene * readout->pixels,
				(int16_t *)readout->photons + scene * readout->pixels);
	struct calibration calibration = calibration_of(&simulator);
	return calibration_prepare(&calibration, readout->client, &readout->table, err);
}

int readout_open(struct readout *readout, const char *socket, uint64_t seed, gpujob_error *err)
{
	readout->feed.submit = submit_frames;
	readout->feed.context = readout;
	int rc = gpujob_connect(socket, "readout", &readout->client, err);
	if (rc >= 0)
		rc = simulate(readout, seed, err);
	uint64_t size = readout->frame_size;
	if (rc >= 0)
		rc = gpujob_kernel_find(readout->client, READOUT_KERNEL, &readout->kernel, err);
	if (rc >= 0)
		rc = gpujob_region_new(readout->client, readout->slots * size, &readout->raw, err);
	if (rc >= 0)
		rc = gpujob_region_new(readout->client, readout->slots * size, &readout->out, err);
	for (uint64_t slot = 0; slot < readout->slots && rc >= 0; slot++)
		memcpy((char *)gpujob_data(readout->raw) + slot * size,
		       readout->scenes + slot % SCENES * size, size);
	return rc < 0 ? rc : feed_open(&readout->feed, readout->client, GPUJOB_RING, err);
}

void readout_close(struct readout *readout)
{
	gpujob_close(readout->client);
	free(readout->scenes);
	free(readout->photons);
}

int readout_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct readout *readout = context;
	return feed_run(&readout->feed, first, count, err);
}

int readout_check(const struct readout *readout, work *run, void *context, const char *who, gpujob_error *err)
{
	char *out = gpujob_data(readout->out);
	uint64_t size = readout->frame_size;
	memset(out, 0x5a, readout->slots * size);
	int rc = run(context, 0, readout->slots / readout->frames_per_job, err);
	for (unsigned slot = 0; slot < readout->slots && rc >= 0; slot++)
		if (memcmp(out + slot * size, readout->photons + slot % SCENES * size, size) != 0)
			rc = fail(err, -EBADMSG, "%s converted frame %u wrongly", who, slot);
	return rc;
}

int readout_fetch_table(const struct readout *readout, gpujob_memory **region, gpujob_error *err)
{
	int rc = gpujob_region_new(readout->client, gpujob_size(readout->table), region, err);
	return rc < 0 ? rc : feed_copy(&readout->feed, *region, readout->table, err);
}

struct kernel_call readout_call(const struct readout *readout, void *table, void *raw, void *out,
				uint64_t frames)
{
	return (struct kernel_call){
		.args = { [CONVERT_TABLE].data = table, [CONVERT_RAW].data = raw, [CONVERT_OUT].data = out },
		.dims = { [JUNGFRAU_PIXELS] = readout->pixels, [JUNGFRAU_FRAMES] = frames },
	};
}
