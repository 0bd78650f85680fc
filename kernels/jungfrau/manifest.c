#include "kernels/jungfrau/jungfrau.h"
#include "kernels/jungfrau/list.h"

extern const unsigned char jungfrau_cuda_image[];

/* ---- checks ---- */

static const char *check_calibrate(const struct kernel_call *call)
{
	if (call->args[CALIBRATE_MAX_RMS].real < 0)
		return "max_rms must be a positive limit in ADU, or 0 for the default of 100";
	if (call->args[CALIBRATE_HG0].integer > 1)
		return "hg0 must be 0 or 1";
	return NULL;
}

/* Within these limits 1 / photon_energy is a normal f32. */
static const char *check_prepare(const struct kernel_call *call)
{
	if (call->args[PREPARE_LACKING].integer & ~6)
		return "lacking must be 0, 2 for G1, 4 for G2 or 6 for both";
	double energy = call->args[PREPARE_PHOTON_ENERGY].real;
	if (energy == 0 || (energy >= 1e-37 && energy <= 1e37))
		return NULL;
	return "photon_energy must be a positive energy in keV (1e-37 to 1e37), or 0 for output in keV";
}

static const char *check_tracking(const struct kernel_call *call)
{
	int64_t saturated = call->args[CONVERT_SATURATED].integer;
	if (saturated != 0 && saturated != WORD_SATURATED && saturated != WORD_ADC &&
	    saturated != WORD_CODE_1)
		return "saturated must be 0xC000 (the default), 0x3FFF (fixed G0 or HG0) or 0x4000 (fixed "
		       "G1)";
	if (call->args[CONVERT_TRACK].data && !call->args[CONVERT_RMS].data)
		return "rms is missing: track needs the G0 rms to tell which words are dark";
	if (call->args[CONVERT_SIGMAS].real < 0)
		return "sigmas must be positive, or 0 for the default";
	return NULL;
}

static const char *check_convert(const struct kernel_call *call)
{
	if (call->args[CONVERT_PLAIN].integer > 1)
		return "plain must be 0 (mark special words) or 1 (convert them like any other)";
	return check_tracking(call);
}

static const char *check_sum(const struct kernel_call *call)
{
	return call->dims[SUM_DIM_COUNT] ? check_convert(call) : "count must be at least 1";
}

static const char *check_image(const struct kernel_call *call)
{
	if (call->args[IMAGE_GAPS].integer > GAPS_MASK)
		return "gaps must be 0 (split), 1 (keep) or 2 (mask); to interpolate, use "
		       "jungfrau.assemble_f32";
	return check_sum(call);
}

static const char *check_sparse(const struct kernel_call *call)
{
	if (call->args[SPARSE_THRESHOLD].integer > INT32_MAX)
		return "threshold must be at most 2147483647, the largest count";
	if (call->args[SPARSE_VETO_SWITCHED].integer > 1)
		return "veto_switched must be 0 (count pixels that reach the threshold) or 1 (those in G1 "
		       "and G2)";
	return check_convert(call);
}

static const char *check_clusters(const struct kernel_call *call)
{
	uint64_t size = 2 * field_of(call).reach + 1;
	if (call->dims[CLUSTERS_DIM_RECORD] != 1 + size * size)
		return "record must be 10, 26, 50, 82 or 122, for windows of 3x3, 5x5, 7x7, 9x9 or 11x11";
	if (call->dims[CLUSTERS_DIM_COLUMNS] == 0 || call->dims[CLUSTERS_DIM_COLUMNS] > INT16_MAX)
		return "columns must be from 1 to 32767";
	if (call->dims[JUNGFRAU_ROWS] > INT16_MAX)
		return "table has more than 32767 rows: check columns, or send the modules one by one";
	if (call->args[CLUSTERS_GAINS].integer > 1)
		return "gains must be 0 (work in ADU) or 1 (work in keV)";
	return check_tracking(call);
}

static const char *check_assemble_f32(const struct kernel_call *call)
{
	uint64_t height = call->dims[ASSEMBLE_DIM_HEIGHT], width = call->dims[ASSEMBLE_DIM_WIDTH];
	if (!call->args[ASSEMBLE_IN].data == !call->args[ASSEMBLE_VALUES].data)
		return "give either in or values, and not both";
	if (height == 0 || height > UINT16_MAX || width == 0 || width > UINT16_MAX)
		return "height and width must be from 1 to 65535";
	if (call->args[ASSEMBLE_GAPS].integer > GAPS_INTERP)
		return "gaps must be 0 (split), 1 (keep), 2 (mask) or 3 (interp)";
	if (call->args[ASSEMBLE_TURNS].integer > 3)
		return "turns must be from 0 to 3";
	if (call->args[ASSEMBLE_PLAIN].integer > 1)
		return "plain must be 0 (the input has marks) or 1 (it has none)";
	return NULL;
}

static const char *check_assemble_integers(const struct kernel_call *call)
{
	if (call->args[ASSEMBLE_GAPS].integer == GAPS_INTERP && call->args[ASSEMBLE_IN].data)
		return "gaps 3 (interp) needs f32: give values in place of in";
	return check_assemble_f32(call);
}

/* ---- workspaces ---- */

static uint64_t darks_workspace(const struct kernel_call *call)
{
	return call->dims[JUNGFRAU_FRAMES] * CODES * sizeof(uint64_t);
}

static uint64_t sparse_workspace(const struct kernel_call *call)
{
	return list_workspace(call->dims[JUNGFRAU_PIXELS]);
}

static uint64_t clusters_workspace(const struct kernel_call *call)
{
	struct field field = field_of(call);
	return field_workspace(&field);
}

/* ---- grids ---- */

static struct kernel_grid thread_per_pixel(const struct kernel_call *call)
{
	return kernel_grid_for(call->dims[JUNGFRAU_PIXELS]);
}

static struct kernel_grid grid_if(bool needed, uint64_t items)
{
	return needed ? kernel_grid_for(items) : (struct kernel_grid){ .blocks = { KERNEL_SKIP_STEP } };
}

static struct kernel_grid statistics_grid(const struct kernel_call *call)
{
	return grid_if(call->args[CONVERT_STATISTICS].data, call->dims[JUNGFRAU_FRAMES]);
}

static struct kernel_grid thread_per_cell(const struct kernel_call *call)
{
	return kernel_grid_for(call->dims[ASSEMBLE_DIM_HEIGHT] * call->dims[ASSEMBLE_DIM_WIDTH]);
}

static struct kernel_grid votes_grid(const struct kernel_call *call)
{
	return grid_if(!call->args[DARKS_STAGES].data, call->dims[JUNGFRAU_FRAMES]);
}

static struct kernel_grid voting_grid(const struct kernel_call *call)
{
	uint64_t words = call->dims[JUNGFRAU_FRAMES] * call->dims[JUNGFRAU_PIXELS];
	return grid_if(!call->args[DARKS_STAGES].data, words / JUNGFRAU_THREAD_VOTES);
}

/* Threads that share pixels each load their constants, so frames are dealt out only until the GPU is full. */
static struct kernel_grid grid_for_pixels(const struct kernel_call *call, uint64_t pixels)
{
	enum { FULL_GPU = 1 << 17, WARP = 32, WARP_PIXELS = WARP * JUNGFRAU_THREAD_PIXELS };
	uint64_t owners = (pixels + WARP_PIXELS - 1) / WARP_PIXELS * WARP;
	uint64_t sharers = owners && !call->args[CONVERT_TRACK].data ? (FULL_GPU + owners - 1) / owners : 1;
	return kernel_grid_for(owners * least(sharers, call->dims[JUNGFRAU_FRAMES]));
}

static struct kernel_grid conversion_grid(const struct kernel_call *call)
{
	return grid_for_pixels(call, call->dims[JUNGFRAU_PIXELS]);
}

static struct kernel_grid image_grid(const struct kernel_call *call)
{
	return grid_for_pixels(call, call->dims[JUNGFRAU_MODULES] * MODULE_PIXELS);
}

static struct kernel_grid block_per_part(uint64_t bits)
{
	return (struct kernel_grid){ { list_chunked_parts(bits) }, { 256 } };
}

static struct kernel_grid sparse_grid(const struct kernel_call *call)
{
	return block_per_part(call->dims[JUNGFRAU_PIXELS]);
}

static struct kernel_grid clusters_grid(const struct kernel_call *call)
{
	struct field field = field_of(call);
	return block_per_part(field.rows * field.pitch);
}

/* ---- the kernels ---- */

/* clang-format off */
#define SCALAR(name, type, text) { name, type, .optional = true, .help = (text) }
#define ARRAY(name, type, access, shape, text) { name, type, KERNEL_##access, shape, .help = (text) }
#define OPTIONAL(name, type, access, shape, text) { name, type, KERNEL_##access, shape, true, .help = (text) }

#define TRACKING_PARAMS(frames, pixels, optional, sigmas, window)                                              \
	[CONVERT_TABLE] = ARRAY("table", "f32", READ, "6," pixels, "from jungfrau.prepare"),                   \
	[CONVERT_RAW] = ARRAY("raw", "u16", READ, frames "," pixels, "the raw frames"),                        \
	[CONVERT_SATURATED] = SCALAR("saturated", "u16", "the saturated word: 0xC000, 0x3FFF or 0x4000"),      \
	[CONVERT_TRACK] = { "track", "u32", KERNEL_READ_WRITE, pixels, optional,                               \
			    .help = "the state of drift tracking; zeros mean no drift" },                      \
	[CONVERT_RMS] = { "rms", "f32", KERNEL_READ, pixels, optional, .help = "the G0 rms in ADU" },          \
	[CONVERT_SIGMAS] = SCALAR("sigmas", "f32", "the limit of a dark word, in rms; default " #sigmas),      \
	[CONVERT_WINDOW] = SCALAR("window", "u32", "the frames that a pedestal averages; default " #window)

#define CONVERSION_PARAMS(frames, pixels, optional_statistics)                                                 \
	TRACKING_PARAMS(frames, pixels, true, 2, 100),                                                         \
	[CONVERT_PLAIN] = SCALAR("plain", "u8", "0 marks masked, invalid and saturated words; 1 does not"),    \
	[CONVERT_STATISTICS] = { "statistics", "i64", KERNEL_WRITE, frames ",6", optional_statistics,          \
				 .help = "words in G1, in G2, saturated and invalid; total; largest" },        \
	[CONVERT_STAGES] = OPTIONAL("stages", "u8", WRITE, frames "," pixels,                                  \
				    "each word's stage, 3 if invalid, 4 if masked")

#define SUM_PARAMS(pixels)                                                                                     \
	CONVERSION_PARAMS("groups,count", pixels, true),                                                       \
	[SUM_COUNT] = { "count", "u32", .help = "frames in a group" },                                         \
	[SUM_START] = OPTIONAL("start", "f32", READ, "groups," pixels, "sums to continue")

#define CONVERT_KERNEL(type, what) {                                                                           \
	.name = "jungfrau.convert_" #type,                                                                     \
	.help = "Converts raw JUNGFRAU frames to " what ".",                                                   \
	.params = {                                                                                            \
		CONVERSION_PARAMS("frames", "pixels", true),                                                   \
		[CONVERT_OUT] = ARRAY("out", #type, WRITE, "frames,pixels", "keV or photons"),                 \
	},                                                                                                     \
	.dims = { "pixels", "frames" },                                                                        \
	.batch = "frames",                                                                                     \
	.check = check_convert,                                                                                \
	.cpu = KERNEL_CPU_ENTRIES(jungfrau_convert_##type),                                                    \
	.cpu_steps = CONVERT_STEPS,                                                                            \
	.cuda = { { "jungfrau_clear_frames", statistics_grid }, { "jungfrau_convert_" #type, conversion_grid } },  \
}

#define SUM_KERNEL(type, what) {                                                                               \
	.name = "jungfrau.sum_" #type,                                                                         \
	.help = "Adds up groups of raw JUNGFRAU frames as " what ".",                                          \
	.params = {                                                                                            \
		SUM_PARAMS("pixels"),                                                                          \
		[CONVERT_OUT] = ARRAY("out", #type, WRITE, "groups,pixels", "keV or photons"),                 \
	},                                                                                                     \
	.dims = { "pixels", "groups", "count" },                                                               \
	.batch = "groups",                                                                                     \
	.check = check_sum,                                                                                    \
	.cpu = KERNEL_CPU_ENTRIES(jungfrau_sum_##type),                                                        \
	.cpu_steps = CONVERT_STEPS,                                                                            \
	.cuda = { { "jungfrau_clear_groups", statistics_grid }, { "jungfrau_sum_" #type, conversion_grid } },  \
}

#define IMAGE_KERNEL(type, what) {                                                                             \
	.name = "jungfrau.image_" #type,                                                                       \
	.help = "Makes true-to-scale images of JUNGFRAU modules in " what ".",                                 \
	.params = {                                                                                            \
		SUM_PARAMS("modules,512,1024"),                                                                \
		[CONVERT_OUT] = ARRAY("out", #type, WRITE, "groups,modules,514,1030", "keV or photons"),       \
		[IMAGE_GAPS] = SCALAR("gaps", "u8", "0 splits large pixels, 1 keeps them, 2 masks them"),      \
	},                                                                                                     \
	.dims = { "modules", "groups", "count" },                                                              \
	.batch = "groups",                                                                                     \
	.check = check_image,                                                                                  \
	.cpu = KERNEL_CPU_ENTRIES(jungfrau_image_##type),                                                      \
	.cpu_steps = CONVERT_STEPS,                                                                            \
	.cuda = { { "jungfrau_clear_groups", statistics_grid }, { "jungfrau_image_" #type, image_grid } },     \
}

#define ASSEMBLE_KERNEL(type, check_function) {                                                                \
	.name = "jungfrau.assemble_" #type,                                                                    \
	.help = "Places converted JUNGFRAU modules in one image of " #type ".",                                \
	.params = {                                                                                            \
		[ASSEMBLE_IN] = OPTIONAL("in", #type, READ, "frames,modules,512,1024", "the modules"),         \
		[ASSEMBLE_VALUES] = OPTIONAL("values", "f32", READ, "frames,modules,512,1024",                 \
					     "in place of in: modules to split and then round"),               \
		[ASSEMBLE_ORIGINS] = ARRAY("origins", "u32", READ, "modules,2",                                \
					   "each module's first row and column, before turning"),              \
		[ASSEMBLE_OUT] = ARRAY("out", #type, WRITE, "frames,height,width", "the images"),              \
		[ASSEMBLE_HEIGHT] = { "height", "u32", .help = "after turning" },                              \
		[ASSEMBLE_WIDTH] = { "width", "u32", .help = "after turning" },                                \
		[ASSEMBLE_GAPS] = SCALAR("gaps", "u8", "0 splits large pixels, 1 keeps, 2 masks, 3 interpolates"), \
		[ASSEMBLE_TURNS] = SCALAR("turns", "u8", "quarter turns anticlockwise"),                       \
		[ASSEMBLE_PLAIN] = SCALAR("plain", "u8", "1 if the input has no marks; empty cells are then 0"), \
	},                                                                                                     \
	.dims = { "modules", "frames", "height", "width" },                                                    \
	.batch = "frames",                                                                                     \
	.check = (check_function),                                                                             \
	.cpu = KERNEL_CPU_ENTRIES(jungfrau_assemble_##type),                                                   \
	.cuda = { { "jungfrau_assemble_" #type, thread_per_cell } },                                           \
}

#define FOR_EACH_TYPE(KERNEL)                                                                                  \
	KERNEL(f32, "energies or unrounded photon counts"),                                                    \
	KERNEL(i16, "16-bit photon counts"),                                                                   \
	KERNEL(i32, "32-bit photon counts")

static const struct kernel kernels[] = {
	{
		.name = "jungfrau.darks",
		.help = "Adds dark JUNGFRAU frames to the sums that a calibration is made from.",
		.params = {
			[DARKS_RAW] = ARRAY("raw", "u16", READ, "frames,pixels", "dark frames, in any order"),
			[DARKS_SUMS] = ARRAY("sums", "u64", READ_WRITE, "6,pixels", "the state, which starts as zeros"),
			[DARKS_STAGES] = OPTIONAL("stages", "u8", READ, "frames",
						  "each frame's stage; by default that of most of its words"),
		},
		.dims = { "pixels", "frames" },
		.batch = "frames",
		.results = { "g0", "g1", "g2", "skipped" },
		.workspace = darks_workspace,
		.cpu = KERNEL_CPU_ENTRIES(jungfrau_darks),
		.cpu_steps = DARKS_STEPS,
		.cuda = { { "jungfrau_darks_clear", votes_grid },
			  { "jungfrau_darks_vote", voting_grid },
			  { "jungfrau_darks_add", thread_per_pixel } },
	},
	{
		.name = "jungfrau.calibrate",
		.help = "Turns the sums of dark JUNGFRAU frames into mean, rms and mask.",
		.params = {
			[CALIBRATE_SUMS] = ARRAY("sums", "u64", READ, "6,pixels", "from jungfrau.darks"),
			[CALIBRATE_MEAN] = ARRAY("mean", "f64", WRITE, "3,pixels", "ADU in G0, G1 and G2"),
			[CALIBRATE_RMS] = ARRAY("rms", "f64", WRITE, "3,pixels", "ADU in G0, G1 and G2"),
			[CALIBRATE_MASK] = ARRAY("mask", "u32", WRITE, "pixels", "0 for a good pixel"),
			[CALIBRATE_USER_MASK] = OPTIONAL("user_mask", "u8", READ, "pixels", "non-zero sets bit 0"),
			[CALIBRATE_MAX_RMS] = SCALAR("max_rms", "f64", "a G0 rms above this sets bit 13; default 100"),
			[CALIBRATE_HG0] = SCALAR("hg0", "u8", "1 moves bits 1, 2 and 4 to 5, 6 and 8"),
		},
		.dims = { "pixels" },
		.results = { "masked" },
		.check = check_calibrate,
		.cpu = KERNEL_CPU_ENTRIES(jungfrau_calibrate),
		.cuda = { { "jungfrau_calibrate", thread_per_pixel } },
	},
	{
		.name = "jungfrau.prepare",
		.help = "Turns a JUNGFRAU calibration into the table that conversion reads.",
		.params = {
			[PREPARE_PEDESTAL] = ARRAY("pedestal", "f32", READ, "3,pixels", "ADU in G0, G1 and G2"),
			[PREPARE_GAIN] = OPTIONAL("gain", "f64", READ, "3,pixels", "ADU/keV in G0, G1 and G2; default 1"),
			[PREPARE_TABLE] = ARRAY("table", "f32", WRITE, "6,pixels", "the table"),
			[PREPARE_PHOTON_ENERGY] = SCALAR("photon_energy", "f64", "keV per photon; 0 gives energies in keV"),
			[PREPARE_MASK] = OPTIONAL("mask", "u8", READ, "pixels", "non-zero masks a pixel"),
			[PREPARE_LACKING] = SCALAR("lacking", "u8", "2 if G1 had no darks, 4 if G2, 6 if both"),
		},
		.dims = { "pixels" },
		.check = check_prepare,
		.cpu = KERNEL_CPU_ENTRIES(jungfrau_prepare),
		.cuda = { { "jungfrau_prepare", thread_per_pixel } },
	},
	FOR_EACH_TYPE(CONVERT_KERNEL),
	FOR_EACH_TYPE(SUM_KERNEL),
	FOR_EACH_TYPE(IMAGE_KERNEL),
	{
		.name = "jungfrau.sparse",
		.help = "Lists the JUNGFRAU pixels whose photon count reaches a threshold, with a veto.",
		.params = {
			CONVERSION_PARAMS("frames", "pixels", false),
			[CONVERT_OUT] = { "out", "i32", KERNEL_WRITE, "capacity,2", .variable = true,
					  .help = "each pixel's index and count" },
			[SPARSE_COUNTS] = ARRAY("counts", "u32", WRITE, "frames,2",
						"each frame's pixels that reach the threshold, and 1 if it is kept"),
			[SPARSE_THRESHOLD] = SCALAR("threshold", "u32", "photons; default 1"),
			[SPARSE_VETO] = SCALAR("veto", "u32", "keep only frames with at least this many such pixels"),
			[SPARSE_VETO_SWITCHED] = SCALAR("veto_switched", "u8", "1 makes veto count pixels in G1 and G2"),
		},
		.dims = { "pixels", "frames", "capacity" },
		.results = { "entries" },
		.check = check_sparse,
		.workspace = sparse_workspace,
		.cpu = KERNEL_CPU_ENTRIES(jungfrau_sparse),
		.cpu_steps = CONVERT_STEPS,
		.cuda = { { "jungfrau_sparse_clear", sparse_grid }, { "jungfrau_sparse", sparse_grid } },
	},
	{
		.name = "jungfrau.clusters",
		.help = "Finds single-photon clusters in raw JUNGFRAU or MOENCH frames.",
		.params = {
			TRACKING_PARAMS("frames", "rows,columns", false, 5, 1000),
			[CONVERT_OUT] = { "out", "i32", KERNEL_WRITE, "capacity,record", .variable = true,
					  .help = "each cluster's i16 x, i16 y and values" },
			[CLUSTERS_GAINS] = SCALAR("gains", "u8", "0 works in ADU; 1 works in keV and writes eV"),
			[CLUSTERS_COUNTS] = ARRAY("counts", "u32", WRITE, "frames", "the clusters in each frame"),
			[CLUSTERS_COLUMNS] = { "columns", "u32", .help = "the frame's width" },
			[CLUSTERS_RECORD] = { "record", "u32", .help = "1 + n x n, for windows of n x n" },
		},
		.dims = { "rows", "frames", "capacity", "columns", "record" },
		.results = { "clusters" },
		.check = check_clusters,
		.workspace = clusters_workspace,
		.cpu = KERNEL_CPU_ENTRIES(jungfrau_clusters),
		.cpu_steps = CONVERT_STEPS,
		.cuda = { { "jungfrau_clusters_clear", clusters_grid }, { "jungfrau_clusters", clusters_grid } },
	},
	ASSEMBLE_KERNEL(f32, check_assemble_f32),
	ASSEMBLE_KERNEL(i16, check_assemble_integers),
	ASSEMBLE_KERNEL(i32, check_assemble_integers),
	{
		.name = "jungfrau.drift",
		.help = "Gives how far tracking has moved each JUNGFRAU pedestal.",
		.params = {
			[DRIFT_TABLE] = ARRAY("table", "f32", READ, "6,pixels", "the table that was tracked against"),
			[DRIFT_TRACK] = ARRAY("track", "u32", READ, "pixels", "the state of drift tracking"),
			[DRIFT_OUT] = ARRAY("drift", "f32", WRITE, "pixels", "the G0 pedestal minus its starting value"),
		},
		.dims = { "pixels" },
		.cpu = KERNEL_CPU_ENTRIES(jungfrau_drift),
		.cuda = { { "jungfrau_drift", thread_per_pixel } },
	},
};
/* clang-format on */

const struct kernel_family jungfrau_family = {
	.kernels = kernels,
	.count = sizeof kernels / sizeof *kernels,
	.cuda_image = KERNEL_CUDA_IMAGE(jungfrau_cuda_image),
};
