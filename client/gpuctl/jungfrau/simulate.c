/* gpuctl jungfrau simulate */
#include "client/formats/npy.h"
#include "client/gpuctl/command.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/text.h"
#include "client/jungfrau/jungfrau.h"
#include "client/support/simulator.h"
#include "proto/error.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum {
	OPTION_OUTPUT,
	OPTION_FRAMES,
	OPTION_SHAPE,
	OPTION_SEED,
	OPTION_ENERGY,
	OPTION_DARKS,
	OPTION_FLUX,
	OPTION_FORCE
};
enum { RAW, PHOTONS, PEDESTAL, GAIN, MASK, DARKS, FILES };
enum { DEFAULT_FRAMES = 32 };

static const char *const file_names[FILES] = {
	[RAW] = "raw.npy",   [PHOTONS] = "photons.npy", [PEDESTAL] = "pedestal.npy",
	[GAIN] = "gain.npy", [MASK] = "mask.npy",       [DARKS] = "darks.npy",
};

struct simulation {
	const char *folder;
	int folders_made;
	bool replace;
	uint64_t frames, darks; /* the latter in each stage */
	struct simulator simulator;
	struct output *outputs[FILES];
};

static struct path {
	char text[PATH_MAX + 32];
} path_in(const char *folder, const char *name)
{
	struct path path;
	snprintf(path.text, sizeof path.text, "%s%s%s%s", folder[0] == '-' ? "./" : "", folder,
		 path_ends_with(folder, "/") ? "" : "/", name);
	return path;
}

static int make_folder(struct simulation *run, gpujob_error *err)
{
	int rc = run->folders_made = output_make_folder(run->folder, err);
	return rc < 0 ? rc : 0;
}

/* Starts every file, and completes those of the constants. */
static int start_files(struct simulation *run, gpujob_error *err)
{
	const struct simulator *simulator = &run->simulator;
	uint64_t rows = simulator->options.rows, columns = simulator->options.columns;
	const struct array arrays[FILES] = {
		[RAW] = { { ELEMENT_U16, 3, { run->frames, rows, columns } }, NULL },
		[PHOTONS] = { { ELEMENT_I16, 3, { run->frames, rows, columns } }, NULL },
		[PEDESTAL] = { { ELEMENT_F32, 3, { JUNGFRAU_STAGES, rows, columns } }, simulator->pedestal },
		[GAIN] = { { ELEMENT_F64, 3, { JUNGFRAU_STAGES, rows, columns } }, simulator->gain },
		[MASK] = { { ELEMENT_U8, 2, { rows, columns } }, simulator->mask },
		[DARKS] = { { ELEMENT_U16, 3, { JUNGFRAU_STAGES * run->darks, rows, columns } }, NULL },
	};
	const struct output_options options = { .replace = run->replace };
	int rc = 0;
	for (int i = 0; i < (run->darks ? FILES : DARKS) && rc == 0; i++) {
		rc = output_new(path_in(run->folder, file_names[i]).text, &options, &run->outputs[i], err);
		if (rc == 0)
			rc = npy_write_header(run->outputs[i], &arrays[i].layout, err);
		if (rc == 0 && arrays[i].data)
			rc = output_write(run->outputs[i], arrays[i].data, layout_bytes(&arrays[i].layout),
					  err);
	}
	return rc;
}

static int write_frames(struct simulation *run, gpujob_error *err)
{
	uint64_t size = run->simulator.pixels * sizeof(uint16_t);
	uint16_t *raw = malloc(size);
	int16_t *photons = malloc(size);
	int rc = raw && photons ? 0 : fail(err, -ENOMEM, "no memory for a frame");
	for (uint64_t frame = 0; frame < run->frames && rc == 0; frame++) {
		simulator_frame(&run->simulator, frame, raw, photons);
		rc = output_write(run->outputs[RAW], raw, size, err);
		if (rc == 0)
			rc = output_write(run->outputs[PHOTONS], photons, size, err);
		if (rc == 0)
			rc = interrupt_check(err);
	}
	for (uint64_t frame = 0; frame < JUNGFRAU_STAGES * run->darks && rc == 0; frame++) {
		simulator_dark(&run->simulator, frame, (unsigned)(frame / run->darks), raw);
		rc = output_write(run->outputs[DARKS], raw, size, err);
		if (rc == 0)
			rc = interrupt_check(err);
	}
	free(raw);
	free(photons);
	return rc;
}

static int simulate(struct simulation *run, struct simulator_options options, gpujob_error *err)
{
	int rc = simulator_init(&run->simulator, options, err);
	interrupt_catch();
	if (rc == 0)
		rc = make_folder(run, err);
	if (rc == 0)
		rc = start_files(run, err);
	if (rc == 0)
		rc = write_frames(run, err);
	for (int i = 0; i < FILES && run->outputs[i] && rc == 0; i++)
		rc = output_commit(run->outputs[i], err);
	return rc;
}

static void print_path(const char *before, const struct simulation *run, const char *name)
{
	fputs(before, stdout);
	print_quoted(path_in(run->folder, name).text);
}

static void report(const struct call *call, const struct simulation *run)
{
	const struct simulator_options *options = &run->simulator.options;
	printf("Simulated %" PRIu64 " frame%s of %" PRIu64 "x%" PRIu64, run->frames, plural(run->frames),
	       options->rows, options->columns);
	if (options->flux) {
		print_path(". The pixels that photons hit are in ", run, file_names[PHOTONS]);
		puts(".");
		return;
	}
	print_path(". This gives back the true counts in ", run, file_names[PHOTONS]);
	printf(":\n\n  ");
	print_quoted(program_invocation_name);
	print_path(" jungfrau convert ", run, file_names[RAW]);
	print_path(" --pedestal ", run, file_names[PEDESTAL]);
	print_path(" --gain ", run, file_names[GAIN]);
	print_path(" --mask ", run, file_names[MASK]);
	printf(" --photon-energy %.15g", options->photon_energy);
	print_path(" -o ", run, "converted.npy");
	if (call->socket) {
		printf(" --socket ");
		print_quoted(call->socket);
	}
	putchar('\n');
}

static int run_command(const struct call *call)
{
	struct simulator_options options = SIMULATOR_DEFAULTS;
	struct frame_shape shape = { options.rows, options.columns };
	struct simulation run = {
		.folder = call_text(call, OPTION_OUTPUT),
		.replace = call_text(call, OPTION_FORCE),
		.frames = DEFAULT_FRAMES,
	};
	if (call_integer(call, OPTION_FRAMES, 1, UINT32_MAX, &run.frames) ||
	    call_integer(call, OPTION_DARKS, 2, JUNGFRAU_MAX_DARKS, &run.darks) ||
	    call_integer(call, OPTION_FLUX, 1, 100000, &options.flux) ||
	    call_shape(call, OPTION_SHAPE, &shape) ||
	    call_integer(call, OPTION_SEED, 0, UINT64_MAX, &options.seed) ||
	    call_real(call, OPTION_ENERGY, SIMULATOR_MIN_KEV, SIMULATOR_MAX_KEV, &options.photon_energy))
		return EXIT_USAGE;
	options.rows = shape.rows;
	options.columns = shape.columns;

	gpujob_error err;
	int rc = simulate(&run, options, &err);
	if (rc == 0)
		report(call, &run);
	for (int i = 0; i < FILES; i++)
		output_free(run.outputs[i]);
	output_unmake_folder(run.folder, run.folders_made);
	simulator_free(&run.simulator);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

static const struct command_option option_table[] = {
	[OPTION_OUTPUT] = { "output", "DIR", "the folder for the files", 'o', .required = true },
	[OPTION_FRAMES] = { .name = "frames", "N", "how many (default: 32)" },
	[OPTION_SHAPE] = { .name = "shape", "ROWS,COLUMNS", "of a frame (default: 512,1024)" },
	[OPTION_SEED] = { .name = "seed", "N", "the same seed gives the same files (default: 1)" },
	[OPTION_ENERGY] = { .name = "photon-energy", "KEV", "from 1 to 80 (default: 12.4)" },
	[OPTION_DARKS] = { .name = "darks",
			   "N",
			   "also write darks.npy, with this many frames in each gain stage" },
	[OPTION_FLUX] = { .name = "flux",
			  "N",
			  "only this many single photons in a frame, for the cluster finder" },
	[OPTION_FORCE] = { .name = "force", .help = "replace the files if they exist", 'f' },
	{ 0 },
};

const struct command jungfrau_simulate_command = {
	.name = "jungfrau simulate",
	.summary = "make raw frames whose photon counts are known",
	.details = "Simulates a JUNGFRAU module. Writes its frames (raw.npy), its constants (pedestal.npy, "
		   "gain.npy, mask.npy) and the true counts (photons.npy), which converting the frames gives "
		   "back exactly. It needs no daemon.",
	.options = option_table,
	.run = run_command,
};
