#include "kernels/cms/cms.h"

#include <sys/param.h>

extern const unsigned char cms_cuda_image[];

#define SLOTS "57600"
#define ENTRIES "57601"
_Static_assert(CMS_SLOTS == 57600 && CMS_TABLE_ENTRIES == 57601, "the shapes above spell these out");

static const char *check_prepare(const struct kernel_call *call)
{
	return call->args[MAP_SIZE].integer > CMS_SLOTS ? "size must be at most " SLOTS : NULL;
}

static struct kernel_grid thread_per_slot(const struct kernel_call *call)
{
	(void)call;
	return kernel_grid_for(CMS_TABLE_ENTRIES);
}

static const char *check_digi(const struct kernel_call *call)
{
	if (call->args[DIGI_NO_QUALITY].integer > 1)
		return "no_quality must be 0 (skip the ROCs that are marked bad) or 1 (decode them)";
	return NULL;
}

static uint64_t digi_workspace(const struct kernel_call *call)
{
	return howmany(2 * call->dims[DIGI_PAIRS], CMS_TILE) * sizeof(struct cms_tile);
}

static struct kernel_grid block_per_tile(const struct kernel_call *call)
{
	return kernel_grid_for(2 * call->dims[DIGI_PAIRS]);
}

/* Each block adds up the errors of all the tiles before its own, so there must not be too many. */
static struct kernel_grid few_blocks(const struct kernel_call *call)
{
	return kernel_grid_for(MIN(2 * call->dims[DIGI_PAIRS], 256 * CMS_TILE));
}

/* The limit on workspace keeps the words far below 2^31, so their numbers fit in 32 bits. */
static uint64_t cluster_workspace(const struct kernel_call *call)
{
	uint64_t words = call->dims[CLUSTER_WORDS];
	return (words * CLUSTER_CELLS_PER_WORD + howmany(words, CMS_GROUP) * CLUSTER_CELLS_PER_GROUP) *
	       sizeof(uint32_t);
}

static struct kernel_grid thread_per_word(const struct kernel_call *call)
{
	return kernel_grid_for(call->dims[CLUSTER_WORDS]);
}

static struct kernel_grid thread_per_neighbour(const struct kernel_call *call)
{
	return kernel_grid_for(4 * call->dims[CLUSTER_WORDS]);
}

static struct kernel_grid one_block(const struct kernel_call *call)
{
	(void)call;
	return (struct kernel_grid){ .threads = { CLUSTER_SCAN_THREADS } };
}

/* clang-format off */
#define OUTPUT(name, type, text) { name, type, KERNEL_WRITE, "pairs,2", .optional = true, .help = (text) }

static const struct kernel kernels[] = {
	{
		.name = "cms.prepare",
		.help = "Turns a CMS pixel cabling map into the table that cms.digi reads.",
		.params = {
			[MAP_RAW_ID] = { "rawId", "u32", KERNEL_READ, SLOTS,
					 .help = "each slot's module id; 9999 if unconnected" },
			[MAP_ROC_IN_DET] = { "rocInDet", "u32", KERNEL_READ, SLOTS,
					     .help = "its ROC's place in the module, 0 to 15" },
			[MAP_MODULE] = { "moduleInd", "u32", KERNEL_READ, SLOTS,
					 .help = "its module's index, below 2000" },
			[MAP_BAD] = { "bad", "u8", KERNEL_READ, SLOTS, .help = "non-zero marks a bad ROC" },
			[MAP_SIZE] = { "size", "u32", .help = "the highest slot that is filled in" },
			[MAP_TABLE] = { "table", "u64", KERNEL_WRITE, ENTRIES, .help = "the table" },
			[MAP_SKIP] = { "skip", "u8", KERNEL_READ, SLOTS, .optional = true,
				       .help = "non-zero skips a ROC, even with no_quality" },
		},
		.results = { [MAP_CONNECTED] = "connected", [MAP_REJECTED] = "rejected" },
		.check = check_prepare,
		.cpu = KERNEL_CPU_ENTRIES(cms_prepare),
		.cuda = { { "cms_prepare", thread_per_slot } },
	},
	{
		.name = "cms.digi",
		.help = "Decodes the words of a CMS pixel event into digis and error records.",
		.params = {
			[DIGI_TABLE] = { "table", "u64", KERNEL_READ, ENTRIES, .help = "from cms.prepare" },
			[DIGI_WORDS] = { "word", "u32", KERNEL_READ, "pairs,2", .help = "the words" },
			[DIGI_FEDS] = { "fedId", "u8", KERNEL_READ, "pairs", .help = "each pair's FED id less 1200" },
			[DIGI_XX] = OUTPUT("xx", "u16", "the row in the module"),
			[DIGI_YY] = OUTPUT("yy", "u16", "the column in the module"),
			[DIGI_ADC] = OUTPUT("adc", "u16", "the charge"),
			[DIGI_MODULE] = OUTPUT("moduleInd", "u16", "the module's index; 9999 if there is no digi"),
			[DIGI_PACKED] = OUTPUT("digi", "u32", "xx + (yy << 11) + (adc << 22)"),
			[DIGI_RAW_ID] = OUTPUT("rawIdArr", "u32", "the module's id"),
			[DIGI_ERR] = { "err", "u32", KERNEL_WRITE, "records,3", .optional = true, .variable = true,
				       .help = "rawId, word and type + (fed << 8) of as many errors as fit" },
			[DIGI_NO_QUALITY] = { "no_quality", "u8", .optional = true,
					      .help = "1 decodes the ROCs that are marked bad too" },
		},
		.dims = { [DIGI_PAIRS] = "pairs", [DIGI_RECORDS] = "records" },
		.results = { [DIGI_MODULES] = "modules", [DIGI_DIGIS] = "digis", [DIGI_ERRORS] = "errors" },
		.check = check_digi,
		.workspace = digi_workspace,
		.cpu = KERNEL_CPU_ENTRIES(cms_digi),
		.cpu_steps = 2,
		.cuda = { { "cms_decode", block_per_tile }, { "cms_gather", few_blocks } },
	},
	{
		.name = "cms.cluster",
		.help = "Groups the CMS pixel digis that touch into clusters.",
		.params = {
			[CLUSTER_PACKED] = { "digi", "u32", KERNEL_READ, "words", .help = "from cms.digi" },
			[CLUSTER_MODULE] = { "moduleInd", "u16", KERNEL_READ, "words", .help = "from cms.digi" },
			[CLUSTER_OUT] = { "cluster", "i32", KERNEL_WRITE, "words",
					  .help = "the cluster's number in its module; -9999 if there is no digi" },
		},
		.dims = { [CLUSTER_WORDS] = "words" },
		.results = { [CLUSTER_CLUSTERS] = "clusters" },
		.workspace = cluster_workspace,
		.cpu = KERNEL_CPU_ENTRIES(cms_cluster),
		.cuda = {
			{ "cms_cluster_clear", thread_per_word },
			{ "cms_cluster_mark_runs", thread_per_word },
			{ "cms_cluster_scan_runs", one_block },
			{ "cms_cluster_insert", thread_per_word },
			{ "cms_cluster_join", thread_per_neighbour },
			{ "cms_cluster_mark_roots", thread_per_word },
			{ "cms_cluster_scan_roots", one_block },
			{ "cms_cluster_number", thread_per_word },
		},
	},
};
/* clang-format on */

const struct kernel_family cms_family = {
	.kernels = kernels,
	.count = sizeof kernels / sizeof *kernels,
	.cuda_image = KERNEL_CUDA_IMAGE(cms_cuda_image),
};
