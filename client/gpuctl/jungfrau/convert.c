/* gpuctl jungfrau convert */
#include "client/formats/npy.h"
#include "client/gpuctl/command.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/jungfrau/calibration.h"
#include "client/gpuctl/pipeline.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
	OPTION_PEDESTAL,
	OPTION_GAIN,
	OPTION_OUTPUT,
	OPTION_ENERGY,
	OPTION_DTYPE,
	OPTION_MASK,
	OPTION_SPECIAL,
	OPTION_HG0,
	OPTION_SHAPE,
	OPTION_FORCE,
};

enum { DTYPE_F32, DTYPE_I16, DTYPE_I32 }; /* as --dtype lists them */
static const struct dtype {
	enum element type;
	const char *kernel;
} dtypes[] = {
	[DTYPE_F32] = { ELEMENT_F32, "jungfrau.convert_f32" },
	[DTYPE_I16] = { ELEMENT_I16, "jungfrau.convert_i16" },
	[DTYPE_I32] = { ELEMENT_I32, "jungfrau.convert_i32" },
};

struct conversion {
	struct calibration_files files;
	char *pedestal_list; /* a copy of "g0,g1,g2", which `files` points into */
	struct frame_shape shape;
	double photon_energy;
	int dtype, plain;

	struct frames *source;
	struct calibration calibration;
	struct layout layout;
	struct output *output;
	struct session session;
	const gpujob_kernel *kernel;
	gpujob_memory *table;
	double seconds;
};

static int read_pedestal_paths(const struct call *call, struct conversion *run)
{
	const struct words *given = &call->options[OPTION_PEDESTAL];
	size_t count = 0;
	if (given->count == 1 && strchr(given->word[0], ',') && access(given->word[0], F_OK) != 0) {
		char *rest = run->pedestal_list = must(strdup(given->word[0]));
		for (const char *path; (path = strsep(&rest, ",")); count++)
			if (count < GAIN_STAGES)
				run->files.pedestal[count] = path;
	} else {
		for (; count < given->count; count++)
			if (count < GAIN_STAGES)
				run->files.pedestal[count] = given->word[count];
	}
	if (count != 1 && count != GAIN_STAGES)
		return usage_error(call->command,
				   "--pedestal takes one file, or one each for G0, G1 and G2, not %zu",
				   count);
	return 0;
}

static int read_options(const struct call *call, struct conversion *run)
{
	const char *output = call_text(call, OPTION_OUTPUT);
	if (!path_ends_with(output, ".npy"))
		return usage_error(call->command, "%s: the output's name must end in .npy", output);
	run->files.gain = call_text(call, OPTION_GAIN);
	run->files.mask = call_text(call, OPTION_MASK);
	run->files.hg0 = call_text(call, OPTION_HG0);
	run->dtype = call_text(call, OPTION_ENERGY) ? DTYPE_I16 : DTYPE_F32;
	if (read_pedestal_paths(call, run) || call_shape(call, OPTION_SHAPE, &run->shape) ||
	    call_real(call, OPTION_ENERGY, 0.001, 1000, &run->photon_energy) ||
	    call_choice(call, OPTION_DTYPE, &run->dtype) || call_choice(call, OPTION_SPECIAL, &run->plain))
		return EXIT_USAGE;
	return 0;
}

static int open_output(const struct call *call, struct conversion *run, gpujob_error *err)
{
	const struct calibration_files *files = &run->files;
	const char *const constants[] = { files->pedestal[0], files->pedestal[1], files->pedestal[2],
					  files->gain, files->mask };
	const char **inputs =
		(const char **)must(malloc(call->arguments.count * sizeof *inputs + sizeof constants));
	size_t count = 0;
	for (; count < call->arguments.count; count++)
		inputs[count] = call->arguments.word[count];
	for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
		if (constants[i])
			inputs[count++] = constants[i];

	const struct output_options options = { call_text(call, OPTION_FORCE), inputs, count };
	int rc = output_new(call_text(call, OPTION_OUTPUT), &options, &run->output, err);
	free((void *)inputs);
	run->layout = frames_info(run->source)->layout;
	run->layout.type = dtypes[run->dtype].type;
	return rc < 0 ? rc : npy_write_header(run->output, &run->layout, err);
}

static int submit(void *context, gpujob_queue *queue, gpujob_arg raw, gpujob_arg results, gpujob_error *err)
{
	const struct conversion *run = context;
	const gpujob_arg args[] = { gpujob_all(run->table), raw, results, gpujob_integer(run->plain) };
	return gpujob_run(queue, 0, run->kernel, args, sizeof args / sizeof *args, err);
}

static int write_results(void *context, const void *results, uint64_t size, gpujob_error *err)
{
	const struct conversion *run = context;
	return output_write(run->output, results, size, err);
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int stream(struct conversion *run, gpujob_error *err)
{
	gpujob *client = run->session.client;
	const struct pipeline pipeline = {
		.source = run->source,
		.result_bytes = run->calibration.pixels * elements[run->layout.type].size,
		.submit = submit,
		.write = write_results,
		.context = run,
	};
	gpujob_queue *queue = NULL;
	int rc = gpujob_kernel_find(client, dtypes[run->dtype].kernel, &run->kernel, err);
	if (rc == 0)
		rc = gpujob_queue_new(client, GPUJOB_ANY_DEVICE, NULL, &queue, err);
	if (rc == 0)
		rc = calibration_prepare(&run->calibration, run->photon_energy, client, queue, &run->table,
					 err);
	if (rc < 0)
		return rc;
	calibration_free(&run->calibration);

	double start = now();
	rc = pipeline_run(&pipeline, client, queue, err);
	run->seconds = now() - start;
	return rc;
}

static int convert(const struct call *call, struct conversion *run, gpujob_error *err)
{
	/* Every file is checked before a daemon is troubled. */
	int rc = frames_open(call->arguments.word, call->arguments.count, run->shape, &run->source, err);
	if (rc == 0)
		rc = calibration_load(&run->calibration, &run->files, frames_info(run->source)->shape, err);
	if (rc < 0)
		return rc;
	interrupt_catch();
	rc = open_output(call, run, err);
	if (rc == 0)
		rc = session_open(&run->session, call->socket, "gpuctl convert", err);
	if (rc == 0)
		rc = stream(run, err);
	return rc < 0 ? rc : output_commit(run->output, err);
}

static void report(const struct call *call, const struct conversion *run)
{
	uint64_t count = frames_info(run->source)->count;
	print_plain(stdout, call_text(call, OPTION_OUTPUT), INT_MAX);
	printf(": %s %s, %" PRIu64 " frame%s in %s, %.0f frames/s\n", layout_text(&run->layout).text,
	       run->photon_energy ? "photons" : "keV", count, count == 1 ? "" : "s",
	       duration_text(run->seconds).text, (double)count / run->seconds);
}

static int run_command(const struct call *call)
{
	struct conversion run = { 0 };
	gpujob_error err;
	int status = read_options(call, &run);
	if (status == 0 && convert(call, &run, &err) < 0)
		status = failure(&err);
	else if (status == 0)
		report(call, &run);

	session_close(&run.session);
	output_free(run.output);
	calibration_free(&run.calibration);
	frames_close(run.source);
	free(run.pedestal_list);
	return status;
}

static const struct command_option option_table[] = {
	[OPTION_PEDESTAL] = { "pedestal", "FILE...",
			      "pedestals in ADU: one file with G0, G1 and G2, or a file for each",
			      .required = true, .list = true },
	[OPTION_GAIN] = { "gain", "FILE", "gains in ADU/keV: 3, 4 or 6 maps", .required = true },
	[OPTION_OUTPUT] = { "output", "FILE", "the result: a .npy file of the input's shape", 'o',
			    .required = true },
	[OPTION_ENERGY] = { .name = "photon-energy", "KEV", "count photons of this energy" },
	[OPTION_DTYPE] = { .name = "dtype",
			   "f32|i16|i32",
			   "the output's type (default: f32 for keV, i16 for photons)" },
	[OPTION_MASK] = { .name = "mask", "FILE", "pixels to leave out: integers or bools, 0 for good" },
	[OPTION_SPECIAL] = { .name = "special",
			     "mark|plain",
			     "mark (default): masked and invalid pixels are NaN or the least integer, "
			     "saturated ones +inf or the greatest; plain: masked pixels are 0, and the rest "
			     "are converted" },
	[OPTION_HG0] = { .name = "hg0", .help = "the detector ran in HG0: use the maps after the third" },
	[OPTION_SHAPE] = { .name = "shape",
			   "ROWS,COLUMNS",
			   "of a frame in .dat and .bin (default: 512,1024)" },
	[OPTION_FORCE] = { .name = "force", .help = "replace the output if it exists", 'f' },
	{ 0 },
};

const struct command jungfrau_convert_command = {
	.name = "jungfrau convert",
	.arguments = "INPUT...",
	.least = 1,
	.most = SIZE_MAX,
	.summary = "turn raw frames into energies or photon counts",
	.details = "Turns raw JUNGFRAU frames into energies in keV or, with --photon-energy, into photon "
		   "counts. An INPUT is a .npy array of u16, a .dat file (16 bytes of header before each "
		   "frame) or bare frames in a .bin file; several are read in order. Constants are .npy or "
		   ".bin files. If no daemon is named or installed, a private one is started.",
	.options = option_table,
	.run = run_command,
};
