#include "kernels/jungfrau/jungfrau.h"

extern const unsigned char jungfrau_cuda_image[];

/* Within these limits 1 / photon_energy is a normal f32. */
static const char *check_prepare(const struct kernel_call *call)
{
	double energy = call->args[PREPARE_PHOTON_ENERGY].real;
	if (energy == 0 || (energy >= 1e-37 && energy <= 1e37))
		return NULL;
	return "photon_energy must be a positive energy in keV (1e-37 to 1e37), or 0 for output in keV";
}

static const char *check_convert(const struct kernel_call *call)
{
	if (call->args[CONVERT_PLAIN].integer > 1)
		return "plain must be 0 (mark special words) or 1 (convert them like any other)";
	return NULL;
}

static struct kernel_grid thread_per_pixel(const struct kernel_call *call)
{
	return kernel_grid_for(call->dims[JUNGFRAU_PIXELS]);
}

/* Threads that share pixels each load their constants, so frames are dealt out only until the GPU is full. */
static struct kernel_grid thread_per_group(const struct kernel_call *call)
{
	enum { FULL_GPU = 1 << 17 }; /* threads */
	uint64_t groups = (call->dims[JUNGFRAU_PIXELS] + JUNGFRAU_THREAD_PIXELS - 1) / JUNGFRAU_THREAD_PIXELS;
	uint64_t frames = call->dims[JUNGFRAU_FRAMES];
	uint64_t threads_per_group = groups ? (FULL_GPU + groups - 1) / groups : 0;
	return kernel_grid_for(groups * (threads_per_group < frames ? threads_per_group : frames));
}

/* clang-format off */
#define CONVERT_KERNEL(type, help_text) {                                                                    \
	.name = "jungfrau.convert_" #type,                                                                   \
	.help = (help_text),                                                                                 \
	.params = {                                                                                          \
		[CONVERT_TABLE] = { "table", "f32", KERNEL_READ, "6,pixels", .help = "from jungfrau.prepare" }, \
		[CONVERT_RAW] = { "raw", "u16", KERNEL_READ, "frames,pixels", .help = "the raw frames" },    \
		[CONVERT_OUT] = { "out", #type, KERNEL_WRITE, "frames,pixels", .help = "keV or photons" },   \
		[CONVERT_PLAIN] = { "plain", "u8", .optional = true,                                         \
				    .help = "0 marks masked, invalid and saturated words; 1 does not" },     \
	},                                                                                                   \
	.dims = { [JUNGFRAU_PIXELS] = "pixels", [JUNGFRAU_FRAMES] = "frames" },                              \
	.batch = "frames",                                                                                   \
	.check = check_convert,                                                                              \
	.cpu = KERNEL_CPU_ENTRIES(jungfrau_convert_##type),                                                  \
	.cuda = { { "jungfrau_convert_" #type, thread_per_group } },                                         \
}
/* clang-format on */

static const struct kernel kernels[] = {
	{
		.name = "jungfrau.prepare",
		.help = "Turns a JUNGFRAU calibration into the table that conversion reads.",
		.params = {
			[PREPARE_PEDESTAL] = { "pedestal", "f32", KERNEL_READ, "3,pixels", .help = "ADU in G0, G1 and G2" },
			[PREPARE_GAIN] = { "gain", "f64", KERNEL_READ, "3,pixels", .help = "ADU/keV in G0, G1 and G2" },
			[PREPARE_TABLE] = { "table", "f32", KERNEL_WRITE, "6,pixels", .help = "the table" },
			[PREPARE_PHOTON_ENERGY] = { "photon_energy", "f64", .optional = true,
						    .help = "keV per photon; 0 gives energies in keV" },
			[PREPARE_MASK] = { "mask", "u8", KERNEL_READ, "pixels", .optional = true,
					   .help = "non-zero masks a pixel" },
		},
		.dims = { [JUNGFRAU_PIXELS] = "pixels" },
		.check = check_prepare,
		.cpu = KERNEL_CPU_ENTRIES(jungfrau_prepare),
		.cuda = { { "jungfrau_prepare", thread_per_pixel } },
	},
	CONVERT_KERNEL(f32, "Converts raw JUNGFRAU frames to energies or unrounded photon counts."),
	CONVERT_KERNEL(i16, "Converts raw JUNGFRAU frames to 16-bit photon counts."),
	CONVERT_KERNEL(i32, "Converts raw JUNGFRAU frames to 32-bit photon counts."),
};

const struct kernel_family jungfrau_family = {
	.kernels = kernels,
	.count = sizeof kernels / sizeof *kernels,
	.cuda_image = KERNEL_CUDA_IMAGE(jungfrau_cuda_image),
};
