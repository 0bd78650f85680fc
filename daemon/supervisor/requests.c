#include "daemon/supervisor/requests.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/supervisor/memory.h"
#include "daemon/supervisor/queues.h"
#include "daemon/supervisor/relay.h"
#include "daemon/supervisor/status.h"
#include "proto/fields.h"

/* A handler reads its fields, calls fields_end(), and then acts. It returns a negative errno to refuse, or
 * 0 with `reply` set, or 0 without if the reply comes later or not at all. */
struct request {
	struct return_address from;
	struct client *client;
	struct fields fields;
	json_t *reply;
	struct error error;
};

static unsigned device_load(const struct device *device)
{
	unsigned load = device->state == DEVICE_UP ? 0 : UINT32_MAX / 2;
	const struct client *client;
	const struct object *object;
	TAILQ_FOREACH(client, &clients, link)
		load += client->default_device == (int)device->index;
	TAILQ_FOREACH(object, &objects, link)
		load += object->spec.kind == OBJECT_QUEUE && object->client &&
			object->spec.device == device->index;
	return load;
}

static int least_loaded_device(void)
{
	unsigned best = 0;
	for (unsigned i = 1; i < device_count; i++)
		if (device_load(&devices[i]) < device_load(&devices[best]))
			best = i;
	return (int)best;
}

/* Reads the request's last field, "device". */
static int end_with_device(struct request *request, uint32_t *device)
{
	uint64_t index = field_count_or(&request->fields, "device", UINT64_MAX);
	if (fields_end(&request->fields) < 0)
		return request->error.code;
	if (index == UINT64_MAX && request->client->default_device < 0)
		request->client->default_device = least_loaded_device();
	if (index == UINT64_MAX)
		index = (uint64_t)request->client->default_device;
	if (index >= device_count)
		return fail(&request->error, -ENOENT,
			    "device: there is no number %" PRIu64 "; they are 0 to %u", index,
			    device_count - 1);
	if (devices[index].state == DEVICE_DOWN)
		return fail(&request->error, -EIO, "device: number %" PRIu64 " is down: %s", index,
			    devices[index].reason.message);
	*device = (uint32_t)index;
	return 0;
}

static int handle_hello(struct request *request)
{
	struct client *client = request->client;
	const char *name = field_string_or(&request->fields, "name", "");
	if (fields_end(&request->fields) < 0)
		return request->error.code;
	size_t length = strnlen(name, sizeof client->name - 1);
	while ((name[length] & 0xc0) == 0x80) /* not in the middle of a character */
		length--;
	if (length)
		snprintf(client->name, sizeof client->name, "%.*s", (int)length, name);
	request->reply =
		json_pack("{s:I, s:O}", "client", (json_int_t)client->number, "kernels", supervisor.kernels);
	return 0;
}

static int handle_region(struct request *request)
{
	uint64_t size = field_count(&request->fields, "size");
	if (fields_end(&request->fields) < 0)
		return request->error.code;
	return region_create(request->client, size, &request->from, &request->error);
}

static int handle_buffer(struct request *request)
{
	uint64_t size = field_count(&request->fields, "size");
	uint32_t device = 0;
	int rc = end_with_device(request, &device);
	return rc < 0 ? rc : buffer_create(request->client, device, size, &request->from, &request->error);
}

static int handle_queue(struct request *request)
{
	const char *transport = field_string_or(&request->fields, "transport", "zeromq");
	struct queue_request queue = {
		.depth = field_count_or(&request->fields, "depth", PROTOCOL_DEFAULT_DEPTH),
		.relayed = strcmp(transport, "zeromq") == 0,
		.timed = field_flag(&request->fields, "timed"),
	};
	if (!queue.relayed && strcmp(transport, "ring") != 0)
		fields_refuse(&request->fields, "transport", "must be zeromq or ring");
	int rc = end_with_device(request, &queue.device);
	return rc < 0 ? rc : queue_create(request->client, &queue, &request->from, &request->error);
}

/* Reads the request's last field, the handle of one of the client's objects. */
static int end_with_object(struct request *request, const char *key, struct object **object)
{
	uint64_t handle = field_count(&request->fields, key);
	int rc = fields_end(&request->fields);
	return rc < 0 ? rc : object_find(request->client, handle, key, object, &request->error);
}

static int end_with_relay(struct request *request, struct relay **relay)
{
	struct object *queue;
	int rc = end_with_object(request, "queue", &queue);
	if (rc < 0)
		return rc;
	*relay = queue->relay;
	return *relay ? 0 : fail(&request->error, -EINVAL, "queue: is not a queue with the zeromq transport");
}

static int handle_free(struct request *request)
{
	struct object *object;
	int rc = end_with_object(request, "handle", &object);
	if (rc < 0)
		return rc;
	object_free(object);
	request->reply = json_object();
	return 0;
}

static int handle_submit(struct request *request)
{
	json_t *jobs = field_any(&request->fields, "jobs", true);
	if (!json_is_array(jobs))
		fields_refuse(&request->fields, "jobs", "must be a list");
	struct relay *relay;
	uint64_t submitted;
	int rc = end_with_relay(request, &relay);
	if (rc == 0)
		rc = relay_submit(relay, &request->from.peer, jobs, &submitted, &request->error);
	if (rc == 0 && request->from.has_id)
		request->reply = json_pack("{s:I}", "submitted", (json_int_t)submitted);
	return rc;
}

static int handle_open(struct request *request)
{
	uint64_t count = field_count(&request->fields, "count");
	struct relay *relay;
	int rc = end_with_relay(request, &relay);
	if (rc < 0)
		return rc;
	relay_open(relay, count);
	request->reply = request->from.has_id ? json_object() : NULL;
	return 0;
}

static json_t *describe_devices(void)
{
	return json_pack("{s:o}", "devices", devices_to_json());
}

static json_t *describe_kernels(void)
{
	return json_pack("{s:O}", "kernels", supervisor.kernels);
}

static const struct request_type {
	const char *name;
	int (*handle)(struct request *request); /* for a client */
	json_t *(*describe)(void);              /* for anyone */
} types[] = {
	{ "submit", .handle = handle_submit },       { "open", .handle = handle_open },
	{ "hello", .handle = handle_hello },         { "region", .handle = handle_region },
	{ "buffer", .handle = handle_buffer },       { "queue", .handle = handle_queue },
	{ "free", .handle = handle_free },           { "status", .describe = status_to_json },
	{ "devices", .describe = describe_devices }, { "kernels", .describe = describe_kernels },
};

static int dispatch(struct request *request)
{
	const char *name = field_string(&request->fields, "request");
	const char *token = field_string_or(&request->fields, "token", NULL);
	if (request->error.code)
		return request->error.code;
	const struct request_type *type = types;
	while (strcmp(type->name, name) != 0)
		if (++type == types + sizeof types / sizeof *types)
			return fail(&request->error, -EINVAL, "request: \"%.64s\" is not a request", name);

	if (type->describe) {
		request->reply = fields_end(&request->fields) == 0 ? type->describe() : NULL;
		return request->error.code;
	}
	if (!token)
		return fail(&request->error, -EINVAL, "token: is missing; the link's first message has it");
	request->client = client_with_token(token);
	if (!request->client)
		return fail(&request->error, -ESTALE,
			    "token: its link has closed or the daemon has restarted; connect again");
	return type->handle(request);
}

void request_handle(const struct peer *peer, json_t *message)
{
	struct request request = { .from.peer = *peer };
	fields_begin(&request.fields, message, NULL, &request.error);
	request.from.has_id = json_is_integer(json_object_get(message, "id"));
	request.from.id = field_integer_or(&request.fields, "id", 0);
	if (dispatch(&request) < 0)
		router_refuse(&request.from, &request.error);
	else if (request.reply)
		router_reply(&request.from, request.reply);
}
