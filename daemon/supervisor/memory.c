#include "daemon/supervisor/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/mirror.h"
#include "daemon/supervisor/pool.h"
#include "daemon/supervisor/requests.h"
#include "proto/shm.h"

enum { REGION_ROW_ALIGNMENT = 128 };

static const char *const keep_names[] = { "scratch", "constant", "durable" };

static void set_layout(struct object *memory, const struct layout *layout)
{
	memory->layout = *layout;
	memory->spec.size = layout->size;
	if (layout->rank > 1) {
		memory->spec.row_bytes = layout->shape[layout->rank - 1] * layout->item_size;
		memory->spec.row_pitch = layout->pitch[layout->rank - 2];
	}
}

/* ---- regions ---- */

static int describe_region(struct object *region, json_t *reply, struct error *err)
{
	layout_to_json(&region->layout, reply);
	json_object_set_new(reply, "mapped", json_boolean(region->spec.mapped));
	return 0;
}

static int deliver_region(struct object *region, json_t *reply, struct error *err)
{
	describe_region(region, reply, err);
	return client_give(region->client, region->spec.handle, &region->fds, err);
}

static void destroy_region(struct object *region)
{
	if (region->pool)
		pool_replace(region);
}

static const struct object_ops region_ops = { .deliver = deliver_region, .destroy = destroy_region };
static const struct object_ops registered_ops = { .deliver = describe_region };

static int region_new(struct client *client, uint64_t capacity, struct object **out, struct error *err)
{
	struct object *region;
	int rc = object_new(
		&(struct object_order){
			&region_ops, OBJECT_REGION, 1, client, { { [PINNED_BYTES] = capacity } } },
		&region, err);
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

int region_new_pooled(uint64_t capacity, struct object **out, struct error *err)
{
	return region_new(NULL, capacity, out, err);
}

int handle_region(struct request *request)
{
	struct layout layout;
	layout_read(&request->fields, &layout);
	bool mapped = field_flag(&request->fields, "mapped");
	uint32_t device = 0;
	if (request_end_with_device(request, &device) < 0 ||
	    layout_finish(&layout, REGION_ROW_ALIGNMENT, &request->error) < 0)
		return request->error.code;

	int node = devices[device].info.numa_node;
	struct object *region = pool_offer(layout.size, node);
	int rc = region ? object_assign(region, request->client,
					(struct amounts){ { [PINNED_BYTES] = layout.size } }, &request->error)
			: region_new(request->client, layout.size, &region, &request->error);
	if (rc < 0)
		return rc;
	if (region->pool)
		region->pool->taken++;
	else
		region->spec.numa_node = node;
	set_layout(region, &layout);
	region->spec.mapped = mapped;
	object_announce(region, &request->from);
	return 0;
}

static bool is_same_file(int fd, const struct stat *file)
{
	struct stat other;
	return fstat(fd, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

static int check_segment(const struct client *client, int fd, struct stat *file, struct error *err)
{
	if (fd < 0)
		return fail(err, -EBADF, "segment: send its descriptor over the link before this request");
	/* Only shared memory has seals, and asking cannot block as a file system might. */
	if (fcntl(fd, F_GET_SEALS) < 0 || fstat(fd, file) < 0)
		return fail(err, -EINVAL,
			    "segment: is not shared memory; make it with shm_open() or memfd_create()");
	if (file->st_uid != client->user->uid)
		return fail(err, -EPERM, "segment: belongs to user %u, and only its owner may register it",
			    file->st_uid);
	if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR)
		return fail(err, -EACCES,
			    "segment: must be open for reading and writing, as pinning needs both");

	/* Jobs are ordered by the regions that they name, so two regions must not be the same bytes. */
	const struct object *object;
	TAILQ_FOREACH(object, &client->objects, client_link)
		if (object->spec.kind == OBJECT_REGION && is_same_file(object->fds.fd[0], file))
			return fail(err, -EEXIST, "segment: is one of this client's regions already");
	return 0;
}

int handle_register(struct request *request)
{
	int fd = client_take_offer(request->client);
	bool mapped = field_flag(&request->fields, "mapped");
	struct stat file = { 0 };
	struct object *region = NULL;
	if (fields_end(&request->fields) == 0 &&
	    check_segment(request->client, fd, &file, &request->error) == 0) {
		struct object_order order = { &registered_ops,
					      OBJECT_REGION,
					      1,
					      request->client,
					      { { [PINNED_BYTES] = (uint64_t)file.st_size } } };
		object_new(&order, &region, &request->error);
	}
	if (!region) {
		supervisor_close(fd);
		return request->error.code;
	}
	uint64_t size = region->spec.capacity = (uint64_t)file.st_size;
	set_layout(region,
		   &(struct layout){
			   .item_size = 1, .rank = 1, .shape = { size }, .pitch = { 1 }, .size = size });
	region->fds = (struct link_fds){ 1, { fd } };
	region->spec.numa_node = -1;
	region->spec.mapped = mapped;
	object_announce(region, &request->from);
	return 0;
}

/* ---- buffers ---- */

void buffer_to_json(const struct object *buffer, json_t *json)
{
	layout_to_json(&buffer->layout, json);
	json_object_set_new(json, "device", json_integer(buffer->spec.device));
	json_object_set_new(json, "keep", json_string(keep_names[buffer->spec.keep]));
}

static int deliver_buffer(struct object *buffer, json_t *reply, struct error *err)
{
	buffer_to_json(buffer, reply);
	return 0;
}

void buffer_destroy(struct object *buffer)
{
	device_measure(&devices[buffer->spec.device]);
}

static const struct object_ops buffer_ops = { .deliver = deliver_buffer, .destroy = buffer_destroy };

static enum keep read_keep(struct fields *fields)
{
	const char *name = field_string_or(fields, "keep", keep_names[KEEP_SCRATCH]);
	for (enum keep keep = KEEP_SCRATCH; keep <= KEEP_DURABLE; keep++)
		if (strcmp(keep_names[keep], name) == 0)
			return keep;
	fields_refuse(fields, "keep", "must be scratch, constant or durable");
	return KEEP_SCRATCH;
}

int handle_buffer(struct request *request)
{
	struct layout layout;
	layout_read(&request->fields, &layout);
	struct object_spec spec = { .keep = read_keep(&request->fields) };
	int rc = request_end_with_device(request, &spec.device);
	if (rc == 0)
		rc = layout_finish(&layout, devices[spec.device].info.row_alignment, &request->error);
	if (rc < 0)
		return rc;

	spec.size = layout.size;
	uint64_t mirrored = mirror_size(&spec);
	struct object *buffer;
	struct object_order order = { &buffer_ops,
				      OBJECT_BUFFER,
				      mirrored > 0,
				      request->client,
				      { { [PINNED_BYTES] = mirrored, [DEVICE_BYTES] = layout.size } } };
	rc = object_new(&order, &buffer, &request->error);
	if (rc < 0)
		return rc;
	buffer->spec.device = spec.device;
	buffer->spec.keep = spec.keep;
	buffer->spec.numa_node = devices[spec.device].info.numa_node;
	set_layout(buffer, &layout);
	int mirror = mirrored ? shm_sealed("gpujob-mirror", mirrored) : 0;
	if (mirror < 0) {
		object_free(buffer);
		return fail(&request->error, mirror, "cannot create the buffer's host copy: %s",
			    strerror(-mirror));
	}
	buffer->fds = (struct link_fds){ mirrored > 0, { mirror } };
	object_announce(buffer, &request->from);
	device_measure(&devices[spec.device]);
	return 0;
}

void buffer_settle_mirror(const struct object *buffer)
{
	struct mirror_switch state;
	if (!buffer->fds.count || pread(buffer->fds.fd[0], &state, sizeof state, 0) != sizeof state ||
	    !state.pending)
		return;
	mirror_settle(&state, supervisor.ledger);
	if (pwrite(buffer->fds.fd[0], &state, sizeof state, 0) != sizeof state)
		log_fatal("cannot update a buffer's host copy: %m");
}
