/* gpuctl jungfrau convert */
#include "client/gpuctl/jungfrau/task.h"

enum {
	OPTION_TRACK = PROCESSING_OPTIONS,
	OPTION_ENERGY,
	OPTION_DTYPE,
	OPTION_SPECIAL,
	OPTION_SUM,
	OPTION_STATISTICS,
	OPTION_STAGE_MAP,
	OPTION_RAW,
	OPTION_GEOMETRY,
	OPTION_ORIGINS,
	OPTION_GAPS,
	OPTION_TURNS,
	OPTION_SPARSE,
	OPTION_THRESHOLD,
	OPTION_VETO,
	OPTION_VETO_SWITCHED,
};

static int run_command(const struct call *call)
{
	struct jungfrau_options options = { 0 };
	int type = -1, plain = 0, gaps = 0, turns = 0;
	if (call_real(call, OPTION_ENERGY, 0.001, 1000, &options.photon_energy) ||
	    call_choice(call, OPTION_DTYPE, &type) || call_choice(call, OPTION_SPECIAL, &plain) ||
	    call_count(call, OPTION_SUM, UINT32_MAX, &options.sum) || call_choice(call, OPTION_GAPS, &gaps) ||
	    call_choice(call, OPTION_TURNS, &turns) ||
	    call_count(call, OPTION_THRESHOLD, INT32_MAX, &options.threshold) ||
	    call_count(call, OPTION_VETO, UINT32_MAX, &options.veto) ||
	    call_count(call, OPTION_VETO_SWITCHED, UINT32_MAX, &options.veto))
		return EXIT_USAGE;
	bool raw = call_text(call, OPTION_RAW),
	     sparse = call_text(call, OPTION_SPARSE) || options.threshold || options.veto;
	options.veto_switched = call_text(call, OPTION_VETO_SWITCHED);
	if (raw && sparse)
		return usage_error(call->command, "raw frames have no sparse form");
	if (options.veto_switched && call_text(call, OPTION_VETO))
		return usage_error(call->command, "give either --veto or --veto-switched");

	options.product = raw ? JUNGFRAU_RAW : sparse ? JUNGFRAU_SPARSE : JUNGFRAU_IMAGES;
	options.type = JUNGFRAU_F32 + type;
	options.plain = plain;
	options.track = call_text(call, OPTION_TRACK);
	options.statistics = call_text(call, OPTION_STATISTICS);
	options.stage_map = call_text(call, OPTION_STAGE_MAP);
	options.gaps = gaps;
	options.turns = (uint32_t)turns;
	for (int option = OPTION_GEOMETRY; option <= OPTION_TURNS; option++)
		options.geometry |= call_text(call, option) != NULL;
	return task_process(call, options, call_text(call, OPTION_ORIGINS));
}

static const struct command_option option_table[] = {
	PROCESSING_ROWS("a compressed NeXus file (.h5), a .npy array, or a .png picture of the frames' sum",
			2, 100),
	[OPTION_TRACK] = { .name = "track",
			   .help = "follow the drift of the G0 pedestal; a .h5 output gets its map" },
	[OPTION_ENERGY] = { .name = "photon-energy", "KEV", "count photons of this energy" },
	[OPTION_DTYPE] = { .name = "dtype",
			   "f32|i16|i32",
			   "the output's type (default: f32, but i16 for photons and i32 for their sums)" },
	[OPTION_SPECIAL] = { .name = "special",
			     "mark|plain",
			     "mark (default): masked and invalid pixels are NaN or the least integer, "
			     "saturated ones +inf or the greatest; plain: masked pixels are 0, and the rest "
			     "are converted" },
	[OPTION_SUM] = { .name = "sum", "N", "add up every N frames" },
	[OPTION_STATISTICS] = { .name = "statistics",
				.help = "record each image's maximum, total and special pixels" },
	[OPTION_STAGE_MAP] = { .name = "stage-map",
			       .help = "give each pixel's gain stage instead: 0, 1, 2, 3 if invalid, 4 if "
				       "masked" },
	[OPTION_RAW] = { .name = "raw", .help = "only put the frames together; do not convert them" },
	[OPTION_GEOMETRY] = { .name = "geometry",
			      .help = "make true-to-scale images; the next three imply it" },
	[OPTION_ORIGINS] = { .name = "origins", "FILE", "a line with the row and column of each module" },
	[OPTION_GAPS] = { .name = "gaps",
			  "split|keep|mask|interp",
			  "what becomes of the large pixels (default: split)" },
	[OPTION_TURNS] = { .name = "turns", "0|1|2|3", "quarter turns anticlockwise" },
	[OPTION_SPARSE] = { .name = "sparse",
			    .help = "list the lit pixels instead; the next three imply it" },
	[OPTION_THRESHOLD] = { .name = "threshold", "N", "the photons that light a pixel (default: 1)" },
	[OPTION_VETO] = { .name = "veto", "N", "keep only frames with this many lit pixels" },
	[OPTION_VETO_SWITCHED] = { .name = "veto-switched",
				   "N",
				   "keep only frames with this many pixels in G1 or G2" },
	{ 0 },
};

const struct command jungfrau_convert_command = {
	.name = "jungfrau convert",
	.arguments = "INPUT...",
	.least = 1,
	.most = SIZE_MAX,
	.summary = "turn raw frames into energies or photon counts",
	.details = "Turns raw JUNGFRAU frames into energies in keV or, with --photon-energy, into photon "
		   "counts. An INPUT is the master file of an slsReceiver run, its live stream "
		   "(tcp://HOST:30001, or 30001-30004 for four ports), a .npy array of u16, a .dat file or "
		   "bare frames in a .bin file; several files are read in order. Give --darks or --pedestal. "
		   "Constants are .h5, .npy or .bin files. If no daemon is named or installed, a private one "
		   "is started.",
	.options = option_table,
	.run = run_command,
};
