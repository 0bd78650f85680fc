#include "daemon/supervisor/memory.h"

#include <fcntl.h>

#include "daemon/supervisor/pool.h"
#include "proto/shm.h"

static int deliver_region(struct object *region, json_t *reply, struct error *err)
{
	json_object_set_new(reply, "size", json_integer((json_int_t)region->spec.size));
	return client_give(region->client, region->spec.handle, &region->fds, err);
}

static void destroy_region(struct object *region)
{
	if (region->pool)
		pool_replace(region);
}

static const struct object_ops region_ops = { .deliver = deliver_region, .destroy = destroy_region };

int region_new(uint64_t capacity, struct object **out, struct error *err)
{
	struct object *region;
	int rc = object_new(&region_ops, OBJECT_REGION, 1, &region, err);
	if (rc < 0)
		return rc;
	int fd = open(SHM_FOLDER, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0) {
		rc = fail(err, last_error(), "cannot create shared memory in " SHM_FOLDER ": %m");
		object_free(region);
		return rc;
	}
	region->fds = (struct link_fds){ 1, { fd } };
	region->spec.capacity = capacity;
	*out = region;
	return 0;
}

int region_create(struct client *client, uint64_t size, const struct return_address *requester,
		  struct error *err)
{
	struct object *region = pool_take(size);
	enum control_kind change = region ? CONTROL_UPDATE : CONTROL_CREATE;
	int rc = region ? 0 : region_new(size, &region, err);
	if (rc < 0)
		return rc;
	region->spec.size = size;
	object_assign(region, client, requester);
	object_announce(region, change);
	return 0;
}

static int deliver_buffer(struct object *buffer, json_t *reply, struct error *err)
{
	json_object_set_new(reply, "size", json_integer((json_int_t)buffer->spec.size));
	json_object_set_new(reply, "device", json_integer(buffer->spec.device));
	return 0;
}

static void destroy_buffer(struct object *buffer)
{
	device_measure(&devices[buffer->spec.device]);
}

static const struct object_ops buffer_ops = { .deliver = deliver_buffer, .destroy = destroy_buffer };

int buffer_create(struct client *client, uint32_t device, uint64_t size,
		  const struct return_address *requester, struct error *err)
{
	struct object *buffer;
	int rc = object_new(&buffer_ops, OBJECT_BUFFER, 0, &buffer, err);
	if (rc < 0)
		return rc;
	buffer->spec.device = device;
	buffer->spec.size = size;
	object_assign(buffer, client, requester);
	object_announce(buffer, CONTROL_CREATE);
	device_measure(&devices[device]);
	return 0;
}
