/* The CPU as a device: its properties and its memory. Tasks run in run.c, in place on shared memory. */
#include "daemon/backend/cpu/run.h"
#include "daemon/backend/host.h"
#include "kernels/isa.h"
#include "kernels/table.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	/* Enough frames for a kernel to reuse its constants from cache, yet only milliseconds of work. */
	TASK_BYTES_PER_THREAD = 48 << 20,
	BRIEF_BYTES_PER_THREAD = 256 << 10,
	SPARE_MEMORY = 64 << 20, /* left to the rest of the machine */
};

static enum kernel_isa isa;

static void describe(const struct backend_config *config, struct device_info *info)
{
	static const uint32_t vector_bytes[KERNEL_ISA_COUNT] = { 16, 32, 64 };
	unsigned threads = config->threads;
	*info = (struct device_info){
		.device_count = 1,
		.numa_node = -1,
		.memory_total = host_memory_total(),
		.shared_memory_per_block = 64 << 10,
		.multiprocessors = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
		.warp_size = 1,
		.max_threads = UINT32_MAX,
		.max_threads_per_axis = { UINT32_MAX, UINT32_MAX, UINT32_MAX },
		.max_blocks = UINT32_MAX,
		.max_blocks_per_axis = { UINT32_MAX, UINT32_MAX, UINT32_MAX },
		.vector_bytes = vector_bytes[isa],
		.pipelines = 4,
		.row_alignment = vector_bytes[isa],
		.brief_bytes = (uint64_t)threads * BRIEF_BYTES_PER_THREAD,
		.cut_bytes = (uint64_t)threads * TASK_BYTES_PER_THREAD,
		.merge_bytes = (uint64_t)threads * TASK_BYTES_PER_THREAD,
		.resident_scale = 1,
		.max_workspace = BACKEND_MAX_WORKSPACE,
	};
	host_processor_name(info->name, sizeof info->name);
	snprintf(info->detail, sizeof info->detail, "%s, %u thread%s", kernel_isa_names[isa], threads,
		 threads == 1 ? "" : "s");
}

static int cpu_load(const struct kernel_family *family, struct error *err)
{
	for (size_t i = 0; i < family->count; i++)
		if (!family->kernels[i].cpu[isa])
			return fail(err, -ENOEXEC,
				    "%s has only GPU code, and this daemon runs the CPU back end: build it "
				    "with gpujob_add_plugin(), and load the .so file",
				    family->kernels[i].name);
	return 0;
}

static int cpu_open(const struct backend_config *config, struct device_info *info, struct error *err)
{
	if (config->device != 0)
		return fail(err, -ENODEV, "there is no CPU device %u: the only one is 0", config->device);
	if (config->threads == 0)
		return fail(err, -EINVAL, "the CPU back end needs at least one thread");
	if (config->isa > kernel_isa_best())
		return fail(err, -ENOTSUP, "this processor cannot run %s code: use --isa %s",
			    kernel_isa_names[config->isa], kernel_isa_names[kernel_isa_best()]);
	isa = config->isa;
	for (size_t i = 0; i < kernel_family_count(); i++)
		if (cpu_load(kernel_family_at(i), err) < 0)
			return -ENOEXEC;
	describe(config, info);
	return run_open(config, info, err);
}

static int cpu_pin(struct memory *region, struct error *err)
{
	(void)err;
	region->device = region->host;
	return 0;
}

static void cpu_unpin(struct memory *region)
{
	region->device = NULL;
}

static uint64_t cpu_memory_free(void)
{
	uint64_t available = host_memory_available();
	return available > SPARE_MEMORY ? available - SPARE_MEMORY : 0;
}

static int cpu_allocate(struct memory *buffer, const void *contents, struct error *err)
{
	/* mmap would promise the memory anyway, and the kernel would kill a process to keep the promise. */
	uint64_t available = cpu_memory_free();
	if (buffer->size > available)
		return fail(err, -ENOMEM,
			    "out of host memory: a buffer of %" PRIu64 " bytes does not fit in the %" PRIu64
			    " available; free other buffers or ask for less",
			    buffer->size, available);
	char *data = mmap(NULL, buffer->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return fail(err, last_error(), "cannot map a buffer of %" PRIu64 " bytes: %s", buffer->size,
			    strerror(errno));

	/* Take the page faults now, not in the first job. MAP_POPULATE would come before the advice. */
	madvise(data, buffer->size, MADV_HUGEPAGE);
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	for (uint64_t offset = 0; offset < buffer->size; offset += page)
		data[offset] = 0;
	if (contents)
		memcpy(data, contents, buffer->size);
	buffer->device = data;
	return 0;
}

static void cpu_free(struct memory *buffer)
{
	munmap(buffer->device, buffer->size);
	buffer->device = NULL;
}

static int cpu_check(struct error *err)
{
	return 0;
}

const struct backend cpu_backend = {
	.name = "cpu",
	.open = cpu_open,
	.close = run_close,
	.pin = cpu_pin,
	.unpin = cpu_unpin,
	.allocate = cpu_allocate,
	.free = cpu_free,
	.memory_free = cpu_memory_free,
	.load = cpu_load,
	.start = run_start,
	.proceed = run_proceed,
	.reap = run_reap,
	.check = cpu_check,
};
