/* A site's own kernel. Build it with the CMakeLists.txt beside it, or try it at once on a GPU:
 *
 *   gpuctl kernels load threshold.cu
 *   gpuctl run site.threshold in=frames.npy out=hits.npy level=0.5 */
#include <gpujob/plugin.h>

/* clang-format off */
KERNEL_MANIFEST({
	"name": "site.threshold",
	"help": "Zeroes the pixels below a level, and counts the others.",
	"params": [
		{ "name": "in", "type": "f32", "access": "read", "shape": ["pixels"] },
		{ "name": "out", "type": "f32", "access": "write", "shape": ["pixels"] },
		{ "name": "level", "type": "f32", "help": "the lowest value that is kept" }
	],
	"batch": "pixels",
	"results": ["hits"]
})
/* clang-format on */

KERNEL_ENTRY(site_threshold)
{
	const float *in = (const float *)call->args[0].data;
	float *out = (float *)call->args[1].data;
	float level = (float)call->args[2].real;

	uint64_t hits = 0;
	KERNEL_FOR(i, call->dims[0]) {
		bool hit = in[i] >= level;
		out[i] = hit ? in[i] : 0;
		hits += hit;
	}
	kernel_result_add(call, 0, hits);
}
