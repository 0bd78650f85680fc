/* Regions, buffers, and the operands made from them. */
#include "client/lib/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "client/lib/queue.h"
#include "proto/shm.h"

static int map_region(gpujob_memory *region, int fd, gpujob_error *err)
{
	if (region->size == 0)
		return 0;
	region->data = shm_map(fd, region->size, PROT_READ | PROT_WRITE);
	if (!region->data)
		return fail(err, last_error(), "cannot map a region of %" PRIu64 " bytes: %m", region->size);
	/* Only saves the first frames their page faults. */
	madvise(region->data, region->size, MADV_POPULATE_WRITE);
	return 0;
}

static int memory_new(gpujob *client, const char *request, json_t *fields, bool is_region,
		      gpujob_memory **out, gpujob_error *err)
{
	json_t *reply;
	struct link_fds fds = { 0 };
	int rc = client_request(client, request, fields, &reply, is_region ? &fds : NULL, err);
	if (rc < 0)
		return rc;

	uint64_t handle = reply_count(reply, "handle");
	gpujob_memory *memory = calloc(1, sizeof *memory);
	if (memory)
		*memory = (gpujob_memory){ .client = client,
					   .handle = handle,
					   .size = reply_count(reply, "size") };
	else
		rc = fail(err, -ENOMEM, "no memory for a handle");
	if (rc == 0 && is_region)
		rc = map_region(memory, fds.fd[0], err);
	link_fds_close(&fds);
	json_decref(reply);
	if (rc < 0) {
		client_free_handle(client, handle);
		free(memory);
		return rc;
	}
	pthread_mutex_lock(&client->objects_lock);
	LIST_INSERT_HEAD(&client->memories, memory, link);
	pthread_mutex_unlock(&client->objects_lock);
	*out = memory;
	return 0;
}

int gpujob_region_new(gpujob *client, uint64_t size, gpujob_memory **out, gpujob_error *err)
{
	return memory_new(client, "region", json_pack("{s:I}", "size", (json_int_t)size), true, out, err);
}

int gpujob_buffer_new(gpujob *client, int device, uint64_t size, gpujob_memory **out, gpujob_error *err)
{
	json_t *fields = json_pack("{s:I, s:o*}", "size", (json_int_t)size, "device", device_to_json(device));
	return memory_new(client, "buffer", fields, false, out, err);
}

void memory_discard(gpujob_memory *memory)
{
	pthread_mutex_lock(&memory->client->objects_lock);
	LIST_REMOVE(memory, link);
	pthread_mutex_unlock(&memory->client->objects_lock);
	if (memory->data)
		munmap(memory->data, memory->size);
	free(memory);
}

void gpujob_memory_free(gpujob_memory *memory)
{
	if (!memory || memory->client->inherited)
		return;
	gpujob *client = memory->client;
	uint64_t handle = memory->handle;
	memory_discard(memory);
	queues_flush(client);
	client_free_handle(client, handle);
}

void *gpujob_data(const gpujob_memory *memory)
{
	return memory->data;
}

uint64_t gpujob_size(const gpujob_memory *memory)
{
	return memory->size;
}

gpujob_arg gpujob_slice(const gpujob_memory *memory, uint64_t offset, uint64_t size)
{
	return (gpujob_arg){ .kind = GPUJOB_SLICE, .handle = memory->handle, .offset = offset, .size = size };
}

gpujob_arg gpujob_all(const gpujob_memory *memory)
{
	return gpujob_slice(memory, 0, memory->size);
}

gpujob_arg gpujob_integer(int64_t value)
{
	return (gpujob_arg){ .kind = GPUJOB_INTEGER, .integer = value };
}

gpujob_arg gpujob_real(double value)
{
	return (gpujob_arg){ .kind = GPUJOB_REAL, .real = value };
}

gpujob_arg gpujob_none(void)
{
	return (gpujob_arg){ .kind = GPUJOB_NONE };
}
