/* Any JSON as a job, and as the layout of a region or buffer. */
#include "daemon/supervisor/layout.h"
#include "kernels/isa.h"
#include "proto/job_json.h"
#include "tests/fuzz/worker.h"

static json_t *kernels_by_name;

int LLVMFuzzerInitialize(int *argc, char ***argv) /* NOLINT(readability-non-const-parameter) */
{
	fuzz_worker_start(kernel_isa_best());
	for (uint64_t handle = 1; handle <= FUZZ_HANDLES; handle++)
		fuzz_memory(handle, 1024);
	json_t *kernels = manifests_to_json(0), *kernel;
	size_t i;
	kernels_by_name = json_object();
	json_array_foreach(kernels, i, kernel)
		json_object_set(kernels_by_name, json_string_value(json_object_get(kernel, "name")), kernel);
	json_decref(kernels);
	return 0;
}

static void read_as_layout(json_t *json)
{
	struct error err = { 0 };
	struct fields fields;
	struct layout layout;
	fields_begin(&fields, json, NULL, &err);
	layout_read(&fields, &layout);
	if (fields_end(&fields) == 0 && layout_finish(&layout, 512, &err) == 0)
		FUZZ_REQUIRE(box_span(layout.item_size, layout.rank, layout.shape, layout.pitch) <=
			     layout.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *json = json_loadb((const char *)data, size, JSON_DECODE_ANY, NULL);
	if (!json)
		return 0;
	struct job job = { 0 };
	job_from_json(json, kernels_by_name, &job);
	fuzz_job(&job, 256);
	read_as_layout(json);
	json_decref(json);
	return 0;
}
