#include "client/lib/client.h"

int gpujob_device_count(const gpujob *client)
{
	return (int)json_array_size(client->devices);
}

/* The reply's `device` is the daemon's choice. */
static int measure(gpujob *client, int *device, uint64_t *bytes, gpujob_error *err)
{
	struct exchange asked = { 0 };
	int rc = client_request(client, "memory", json_pack("{s:o*}", "device", device_to_json(*device)),
				&asked, err);
	if (rc < 0)
		return rc;
	*device = (int)count_at(asked.reply, "device");
	*bytes = count_at(asked.reply, "memory_free");
	exchange_end(&asked);
	return 0;
}

int device_resolve(gpujob *client, int *device, gpujob_error *err)
{
	if (*device == GPUJOB_ANY_DEVICE)
		return measure(client, device, &(uint64_t){ 0 }, err);
	if (*device < 0 || *device >= gpujob_device_count(client))
		return fail(err, -ENOENT, "device: there is no number %d; they are 0 to %d", *device,
			    gpujob_device_count(client) - 1);
	return client_check(client, err);
}

int gpujob_device_free_memory(gpujob *client, int device, uint64_t *bytes, gpujob_error *err)
{
	return measure(client, &device, bytes, err);
}

static void read_axes(const json_t *properties, const char *key, uint32_t axes[3])
{
	for (size_t axis = 0; axis < 3; axis++)
		axes[axis] =
			(uint32_t)json_integer_value(json_array_get(json_object_get(properties, key), axis));
}

int gpujob_device_properties(gpujob *client, int device, gpujob_properties *out, gpujob_error *err)
{
	int rc = device_resolve(client, &device, err);
	if (rc < 0)
		return rc;
	const json_t *json = json_array_get(client->devices, (size_t)device);
	const json_t *properties = json_object_get(json, "properties");
	*out = (gpujob_properties){
		.index = device,
		.native_handle = (int)count_at(properties, "native_handle"),
		.memory_total = count_at(json, "memory_total"),
		.multiprocessors = (uint32_t)count_at(properties, "multiprocessors"),
		.warp_size = (uint32_t)count_at(properties, "warp_size"),
		.shared_memory_per_block = (uint32_t)count_at(properties, "shared_memory_per_block"),
		.max_threads = (uint32_t)count_at(properties, "max_threads"),
		.max_blocks = (uint32_t)count_at(properties, "max_blocks"),
		.vector_bytes = (uint32_t)count_at(properties, "vector_bytes"),
		.pipelines = (uint32_t)count_at(properties, "pipelines"),
		.row_alignment = (uint32_t)count_at(properties, "row_alignment"),
	};
	snprintf(out->name, sizeof out->name, "%s", reply_string(json, "name"));
	snprintf(out->backend, sizeof out->backend, "%s", reply_string(json, "backend"));
	read_axes(properties, "max_threads_per_axis", out->max_threads_per_axis);
	read_axes(properties, "max_blocks_per_axis", out->max_blocks_per_axis);
	return 0;
}
