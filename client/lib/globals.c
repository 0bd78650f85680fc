#include "client/lib/globals.h"

#include <stdlib.h>
#include <string.h>

#include "proto/fields.h"

struct global {
	SLIST_ENTRY(global) link;
	const char *name; /* in the manifests */
	gpujob_memory *buffer;
};

static const json_t *params_of(const gpujob *client, size_t kernel)
{
	return json_object_get(json_array_get(client->manifests, kernel), "params");
}

static const json_t *declaration_of(const gpujob *client, const char *name)
{
	for (size_t kernel = 0; kernel < json_array_size(client->manifests); kernel++) {
		for (size_t i = 0; i < json_array_size(params_of(client, kernel)); i++) {
			const json_t *param = json_array_get(params_of(client, kernel), i);
			if (*name && strcmp(reply_string(param, "global"), name) == 0)
				return param;
		}
	}
	return NULL;
}

static int upload(gpujob *client, gpujob_memory *buffer, const char *hex, gpujob_error *err)
{
	gpujob_memory *region = NULL;
	gpujob_queue *queue = NULL;
	int rc = gpujob_region_new(client, gpujob_size(buffer), &region, err);
	if (rc == 0)
		rc = queue_new_hidden(client, gpujob_memory_device(buffer), 1, &queue, err);
	if (rc == 0) {
		hex_decode(hex, gpujob_data(region), gpujob_size(region));
		rc = gpujob_copy(queue, 0, gpujob_all(buffer), gpujob_all(region), err);
	}
	if (rc == 0)
		rc = gpujob_queue_wait(queue, GPUJOB_FOREVER, err);
	gpujob_queue_free(queue);
	gpujob_memory_free(region);
	return rc;
}

static int instantiate(gpujob *client, int device, const char *name, struct global **out, gpujob_error *err)
{
	const json_t *param = declaration_of(client, name);
	if (!param)
		return fail(err, -ENOENT, "no kernel has a global \"%.64s\"; `gpuctl kernels` lists them",
			    name);
	const json_t *shape = json_object_get(param, "shape");
	gpujob_memory_options options = { .kind = GPUJOB_DURABLE, .type = reply_string(param, "type") };
	for (; options.rank < json_array_size(shape) && options.rank < GPUJOB_MAX_RANK; options.rank++)
		options.shape[options.rank] =
			(uint64_t)json_integer_value(json_array_get(shape, options.rank));

	struct global *global = calloc(1, sizeof *global);
	if (!global)
		return fail(err, -ENOMEM, "no memory for a global");
	int rc = gpujob_memory_new(client, device, &options, &global->buffer, err);
	if (rc == 0 && json_object_get(param, "initial"))
		rc = upload(client, global->buffer, reply_string(param, "initial"), err);
	if (rc < 0) {
		gpujob_memory_free(global->buffer);
		free(global);
		return rc;
	}
	global->name = reply_string(param, "global");
	SLIST_INSERT_HEAD(&client->globals, global, link);
	*out = global;
	return 0;
}

int gpujob_global(gpujob *client, int device, const char *name, gpujob_memory **out, gpujob_error *err)
{
	int rc = device_resolve(client, &device, err);
	if (rc < 0)
		return rc;
	struct global *global;
	pthread_mutex_lock(&client->globals_lock);
	SLIST_FOREACH(global, &client->globals, link)
		if (gpujob_memory_device(global->buffer) == device && strcmp(global->name, name) == 0)
			break;
	if (!global)
		rc = instantiate(client, device, name, &global, err);
	pthread_mutex_unlock(&client->globals_lock);
	if (global)
		*out = global->buffer;
	return rc;
}

int globals_supply(gpujob_queue *queue, const gpujob_kernel *kernel, const gpujob_arg *args, size_t *count,
		   gpujob_arg *all, gpujob_error *err)
{
	size_t given = *count;
	for (size_t i = 0; i < JOB_MAX_ARGS; i++) {
		all[i] = i < given ? args[i] : gpujob_none();
		if (!(kernel->globals >> i & 1) || all[i].kind != GPUJOB_NONE)
			continue;
		const json_t *param = json_array_get(params_of(queue->client, kernel->number), i);
		gpujob_memory *buffer = NULL;
		int rc = gpujob_global(queue->client, queue->device, reply_string(param, "global"), &buffer,
				       err);
		if (rc < 0)
			return rc;
		all[i] = gpujob_all(buffer);
		*count = i < *count ? *count : i + 1;
	}
	return 0;
}

void globals_discard(gpujob *client)
{
	for (struct global *global = SLIST_FIRST(&client->globals), *next; global; global = next) {
		next = SLIST_NEXT(global, link);
		free(global);
	}
}
