/* A thread finds the pixel of one cell, and takes that cell through all frames. */
#include "kernels/jungfrau/cuda/scan.h"
#include "kernels/jungfrau/geometry.h"

static __device__ __noinline__ void assemble(const struct kernel_call *call, enum output type)
{
	struct assembly job = assembly_of(call, type);
	uint64_t cells = job.height * job.width;
	for (uint64_t i = kernel_thread(); i < cells; i += kernel_threads()) {
		int64_t row = (uint32_t)i / (uint32_t)job.width, column = (uint32_t)i % (uint32_t)job.width;
		uint64_t module = job.modules, top = 0, left = 0;
		bool covered = false;
		while (module > 0 && !covered) {
			module--;
			top = row - origin_of(&job, module, 0);
			left = column - origin_of(&job, module, 1);
			covered = top < IMAGE_ROWS && left < IMAGE_COLUMNS;
		}
		struct place y = place_of_cell(covered ? (int)top : 0, MODULE_ROWS);
		struct place x = place_of_cell(covered ? (int)left : 0, MODULE_COLUMNS);
		uint64_t at = job.first + row * job.down + column * job.right;
		for (uint64_t frame = 0; frame < call->dims[JUNGFRAU_FRAMES]; frame++, at += cells) {
			const char *pixel = module_row(&job, frame, module, y.pixel) +
					    x.pixel * output_size(job.how.from);
			store_output(call->args[ASSEMBLE_OUT].data, at,
				     covered ? cell_output(job.how, pixel, y, x)
					     : blank_output(type, job.how.plain),
				     type);
		}
	}
}

ENTRY(jungfrau_assemble_f32)
{
	assemble(&call, OUTPUT_F32);
}

ENTRY(jungfrau_assemble_i16)
{
	assemble(&call, OUTPUT_I16);
}

ENTRY(jungfrau_assemble_i32)
{
	assemble(&call, OUTPUT_I32);
}
