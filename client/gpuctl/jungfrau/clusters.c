/* gpuctl jungfrau clusters */
#include "client/gpuctl/jungfrau/task.h"

enum { OPTION_SIZE = PROCESSING_OPTIONS };

static int run_command(const struct call *call)
{
	int size = 0;
	if (call_choice(call, OPTION_SIZE, &size))
		return EXIT_USAGE;
	return task_process(
		call, (struct jungfrau_options){ JUNGFRAU_CLUSTERS, .cluster_size = 3 + 2 * (uint32_t)size },
		NULL);
}

static const struct command_option option_table[] = {
	PROCESSING_ROWS("a .clust file for aare, or a .png map of the clusters' centres", 5, 1000),
	[OPTION_SIZE] = { .name = "size", "3|5|7|9|11", "a cluster's rows and columns (default: 3)" },
	{ 0 },
};

const struct command jungfrau_clusters_command = {
	.name = "jungfrau clusters",
	.arguments = "INPUT...",
	.least = 1,
	.most = SIZE_MAX,
	.summary = "find single photons in raw frames",
	.details = "Finds the windows of pixels around local maxima, as aare does, while it tracks the "
		   "pedestal. Their values are in ADU or, with --gain, in eV. An INPUT is any that convert "
		   "takes. Give --darks or --pedestal.",
	.options = option_table,
	.run = run_command,
};
