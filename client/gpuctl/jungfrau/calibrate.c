/* gpuctl jungfrau calibrate */
#include "client/gpuctl/jungfrau/task.h"

static const struct command_option option_table[] = {
	CALIBRATING_ROWS("the pedestal file, in jungfrau_utils' HDF5 layout"),
	{ 0 },
};

const struct command jungfrau_calibrate_command = {
	.name = "jungfrau calibrate",
	.arguments = "DARKS...",
	.least = 1,
	.most = SIZE_MAX,
	.summary = "turn dark frames into pedestals, noise and a mask",
	.details = "Finds each pixel's mean and rms in the gain stages G0, G1 and G2, and masks the pixels "
		   "that are dead, noisy or in the wrong stage. DARKS are any inputs that convert takes, "
		   "with the stages in any order.",
	.options = option_table,
	.run = task_calibrate,
};
