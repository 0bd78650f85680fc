/* Runs JUNGFRAU kernels in this process, for the baselines. */
#pragma once

#include "kernels/jungfrau/jungfrau.h"
#include "kernels/table.h"
#include "tests/bench/calibration.h"

static inline void call_on_this_thread(const struct kernel *kernel, enum kernel_isa isa,
				       struct kernel_call call)
{
	call.results = (uint64_t[KERNEL_MAX_RESULTS]){ 0 };
	for (unsigned step = 0; step < kernel_cpu_steps(kernel); step++)
		kernel->cpu[isa](&call, (struct kernel_share){ .count = 1, .step = step });
}

static inline void own_table(const struct calibration *calibration, void *table)
{
	struct kernel_call call = { .args = { [PREPARE_PEDESTAL].data = calibration->pedestal,
					      [PREPARE_GAIN].data = calibration->gain,
					      [PREPARE_TABLE].data = table,
					      [PREPARE_PHOTON_ENERGY].real = calibration->photon_energy,
					      [PREPARE_MASK].data = calibration->mask },
				    .dims[JUNGFRAU_PIXELS] = calibration->pixels };
	call_on_this_thread(kernel_named("jungfrau.prepare"), KERNEL_BASELINE, call);
}
