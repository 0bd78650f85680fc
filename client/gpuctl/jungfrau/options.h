/* The options that the JUNGFRAU commands share. Each command's table begins with one of these two sets. */
#pragma once

#include "client/gpuctl/command.h"

enum {
	OPTION_OUTPUT,
	OPTION_FORCE,
	OPTION_SHAPE,
	OPTION_ROI,
	OPTION_FIRST,
	OPTION_FRAMES,
	OPTION_MASK,
	OPTION_HG0,
	OPTION_MAX_RMS,
	OPTION_STAGES,
	OPTION_DEVICE,
	OPTION_THREADS,
	CALIBRATING_OPTIONS,

	OPTION_DARKS = CALIBRATING_OPTIONS,
	OPTION_PEDESTAL,
	OPTION_RMS,
	OPTION_GAIN,
	OPTION_FIXED,
	OPTION_PREVIEW,
	OPTION_SIGMAS,
	OPTION_WINDOW,
	PROCESSING_OPTIONS,
};

/* clang-format off */
#define CALIBRATING_ROWS(output_help) \
	[OPTION_OUTPUT] = { "output", "FILE", output_help, 'o', .required = true }, \
	[OPTION_FORCE] = { .name = "force", .help = "replace the output if it exists", 'f' }, \
	[OPTION_SHAPE] = { .name = "shape", "ROWS,COLUMNS", "of a frame in .dat and .bin (default: 512,1024)" }, \
	[OPTION_ROI] = { .name = "roi", "XMIN,XMAX,YMIN,YMAX", "take only these columns and rows, ends included" }, \
	[OPTION_FIRST] = { .name = "first", "N", "skip this many frames" }, \
	[OPTION_FRAMES] = { .name = "frames", "N", "take at most this many frames" }, \
	[OPTION_MASK] = { .name = "mask", "FILE", "pixels to leave out: integers or bools, 0 for good" }, \
	[OPTION_HG0] = { .name = "hg0", .help = "the detector ran in HG0 (a master file's run says so itself)" }, \
	[OPTION_MAX_RMS] = { .name = "max-rms", "ADU", "mask pixels whose darks are noisier (default: 100)" }, \
	[OPTION_STAGES] = { .name = "stages", "g0:N,g1:N,...", \
			    "the gain stages of the dark frames, in order (default: as their words say)" }, \
	[OPTION_DEVICE] = { .name = "device", "N", "use only this one (default: spread the modules over all)" }, \
	[OPTION_THREADS] = { .name = "threads", "N", "that read, compress and write (default: as many as help)" }

#define PROCESSING_ROWS(output_help, sigmas, window) \
	CALIBRATING_ROWS(output_help), \
	[OPTION_DARKS] = { "darks", "FILE...", "dark frames, from which pedestals and mask are made", .list = true }, \
	[OPTION_PEDESTAL] = { "pedestal", "FILE...", \
			      "pedestals in ADU instead: one file with G0, G1 and G2, or a file for each", \
			      .list = true }, \
	[OPTION_RMS] = { .name = "rms", "FILE", "the noise in G0, if the pedestal file lacks it" }, \
	[OPTION_GAIN] = { "gain", "FILE...", \
			  "gains in ADU/keV: one file, or one for each module (default: results are in ADU)", \
			  .list = true }, \
	[OPTION_FIXED] = { .name = "fixed-gain", "g0|g1", "the detector was held in this stage" }, \
	[OPTION_PREVIEW] = { .name = "preview", "tcp://HOST:PORT", \
			     "publish five images a second there, for slsReceiver's viewers" }, \
	[OPTION_SIGMAS] = { .name = "sigmas", "X", "a pixel within this many rms is dark (default: " #sigmas ")" }, \
	[OPTION_WINDOW] = { .name = "window", "N", "frames that a tracked pedestal averages (default: " #window ")" }
/* clang-format on */
