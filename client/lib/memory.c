/* Making, naming and freeing regions and buffers. */
#include "client/lib/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "client/lib/queue.h"
#include "proto/fields.h"
#include "proto/shm.h"

int region_map(int fd, uint64_t size, int protection, void **data, gpujob_error *err)
{
	if (size == 0)
		return 0;
	*data = shm_map(fd, size, protection);
	if (!*data)
		return fail(err, last_error(), "cannot map a region of %" PRIu64 " bytes: %m", size);
	/* Only saves the first frames their page faults. */
	madvise(*data, size, protection & PROT_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
	return 0;
}

static void read_description(gpujob_memory *memory, const json_t *reply)
{
	const json_t *shape = json_object_get(reply, "shape");
	const json_t *pitch = json_object_get(reply, "pitch");
	gpujob_view *view = &memory->view;
	view->handle = count_at(reply, "handle");
	view->home = json_object_get(reply, "device") ? (uint32_t)count_at(reply, "device") + 1 : 0;
	view->item_size = (uint32_t)count_at(reply, "item_size");
	for (; view->rank < json_array_size(shape) && view->rank < GPUJOB_MAX_RANK; view->rank++) {
		view->shape[view->rank] = (uint64_t)json_integer_value(json_array_get(shape, view->rank));
		view->pitch[view->rank] = (uint64_t)json_integer_value(json_array_get(pitch, view->rank));
	}
	memory->size = count_at(reply, "size");
	memory->mapped = json_is_true(json_object_get(reply, "mapped"));
	snprintf(memory->type, sizeof memory->type, "%s", reply_string(reply, "type"));
}

static int request_memory(gpujob *client, const char *request, json_t *fields, struct exchange *made,
			  gpujob_memory **out, gpujob_error *err)
{
	int rc = client_request(client, request, fields, made, err);
	if (rc < 0)
		return rc;

	gpujob_memory described = { .client = client, .references = 1 };
	read_description(&described, made->reply);
	const struct link_fds *segment = made->offer ? made->offer : &made->fds;
	gpujob_memory *memory = malloc(sizeof *memory);
	if (!memory)
		rc = fail(err, -ENOMEM, "no memory for a handle");
	else if (segment->count)
		rc = region_map(segment->fd[0], described.size, PROT_READ | PROT_WRITE, &described.data, err);
	exchange_end(made);
	if (rc < 0) {
		client_free_handle(client, described.view.handle);
		free(memory);
		return rc;
	}
	*memory = described;
	client_adopt(client, memories, memory);
	*out = memory;
	return 0;
}

int gpujob_memory_new(gpujob *client, int device, const gpujob_memory_options *options, gpujob_memory **out,
		      gpujob_error *err)
{
	static const char *const kept[] = { "scratch", "constant", "durable" };
	if ((unsigned)options->kind > GPUJOB_MAPPED || options->rank > GPUJOB_MAX_RANK)
		return fail(err, -EINVAL, "options: kind is not one of its values, or rank is above %d",
			    GPUJOB_MAX_RANK);

	if (options->rank == 0 && options->shape[0] > 1)
		return fail(err, -EINVAL,
			    "options: has a shape but rank 0; set rank to the number of its axes");
	bool is_region = options->kind >= GPUJOB_REGION;
	json_t *fields = json_pack(
		"{s:o, s:s*, s:o*, s:b, s:o}", "shape", counts_to_json(options->shape, options->rank), "type",
		options->type, "item_size", options->item_size ? json_integer(options->item_size) : NULL,
		"pitched", options->pitched, is_region ? "mapped" : "keep",
		is_region ? json_boolean(options->kind == GPUJOB_MAPPED) : json_string(kept[options->kind]));
	if (device != GPUJOB_ANY_DEVICE && !(is_region && device == GPUJOB_HOST))
		json_object_set_new(fields, "device", json_integer(device));
	struct exchange made = { .wants_fds = is_region };
	return request_memory(client, is_region ? "region" : "buffer", fields, &made, out, err);
}

static int bytes_new(gpujob *client, int device, enum gpujob_memory_kind kind, uint64_t size,
		     gpujob_memory **out, gpujob_error *err)
{
	if (size > INT64_MAX)
		return fail(err, -EINVAL, "size: must be below 2^63");
	const gpujob_memory_options options = { .kind = kind, .rank = 1, .shape = { size } };
	return gpujob_memory_new(client, device, &options, out, err);
}

int gpujob_region_new(gpujob *client, uint64_t size, gpujob_memory **out, gpujob_error *err)
{
	return bytes_new(client, GPUJOB_HOST, GPUJOB_REGION, size, out, err);
}

int gpujob_buffer_new(gpujob *client, int device, uint64_t size, gpujob_memory **out, gpujob_error *err)
{
	return bytes_new(client, device, GPUJOB_SCRATCH, size, out, err);
}

int gpujob_constant_new(gpujob *client, int device, uint64_t size, gpujob_memory **out, gpujob_error *err)
{
	return bytes_new(client, device, GPUJOB_CONSTANT, size, out, err);
}

int gpujob_region_register(gpujob *client, int fd, enum gpujob_memory_kind kind, gpujob_memory **out,
			   gpujob_error *err)
{
	if (kind != GPUJOB_REGION && kind != GPUJOB_MAPPED)
		return fail(err, -EINVAL, "kind: must be GPUJOB_REGION or GPUJOB_MAPPED");
	const struct link_fds segment = { 1, { fd } };
	struct exchange made = { .offer = &segment };
	return request_memory(client, "register", json_pack("{s:b}", "mapped", kind == GPUJOB_MAPPED), &made,
			      out, err);
}

int gpujob_buffer_name(gpujob_memory *buffer, const char *name, unsigned flags, gpujob_error *err)
{
	json_t *fields = json_pack("{s:I, s:s, s:b, s:b}", "handle", (json_int_t)buffer->view.handle, "name",
				   name, "shared", flags & GPUJOB_SHARED, "replace", flags & GPUJOB_REPLACE);
	return client_request(buffer->client, "name", fields, NULL, err);
}

int gpujob_buffer_open(gpujob *client, const char *name, gpujob_memory **out, gpujob_error *err)
{
	return request_memory(client, "lookup", json_pack("{s:s}", "name", name), &(struct exchange){ 0 },
			      out, err);
}

int gpujob_buffer_remove(gpujob *client, const char *name, gpujob_error *err)
{
	return client_request(client, "remove", json_pack("{s:s}", "name", name), NULL, err);
}

int gpujob_buffer_list(gpujob *client, char **json, gpujob_error *err)
{
	struct exchange listed = { 0 };
	int rc = client_request(client, "buffers", json_object(), &listed, err);
	if (rc == 0)
		rc = reply_text(listed.reply, json, err);
	exchange_end(&listed);
	return rc;
}

unsigned gpujob_memory_retain(gpujob_memory *memory)
{
	pthread_mutex_lock(&memory->client->objects_lock);
	unsigned references = ++memory->references;
	pthread_mutex_unlock(&memory->client->objects_lock);
	return references;
}

gpujob_memory *memory_retain_handle(gpujob *client, uint64_t handle)
{
	gpujob_memory *memory;
	pthread_mutex_lock(&client->objects_lock);
	LIST_FOREACH(memory, &client->memories, link) {
		if (memory->view.handle == handle && memory->references) {
			memory->references++;
			break;
		}
	}
	pthread_mutex_unlock(&client->objects_lock);
	return memory;
}

static void discard(gpujob_memory *memory)
{
	client_forget(memory);
	if (memory->data)
		munmap(memory->data, memory->size);
	free(memory);
}

void memories_discard(gpujob *client)
{
	for (gpujob_memory *memory = LIST_FIRST(&client->memories), *next; memory; memory = next) {
		next = LIST_NEXT(memory, link);
		discard(memory);
	}
}

void gpujob_memory_free(gpujob_memory *memory)
{
	if (!memory || memory->client->inherited)
		return;
	gpujob *client = memory->client;
	uint64_t handle = memory->view.handle;
	pthread_mutex_lock(&client->objects_lock);
	bool last = --memory->references == 0;
	pthread_mutex_unlock(&client->objects_lock);
	if (!last)
		return;
	discard(memory);
	queues_flush(client);
	client_free_handle(client, handle);
}
