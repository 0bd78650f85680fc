#include "daemon/supervisor/requests.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/names.h"
#include "daemon/supervisor/status.h"
#include "proto/clock.h"

const char *request_name(struct request *request)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/";
	const char *name = field_string(&request->fields, "name");
	size_t length = strspn(name, allowed);
	if (length == 0 || length >= PROTOCOL_NAME_SIZE || name[length])
		fields_refuse(&request->fields, "name",
			      "must be 1 to 63 letters, digits and any of _ - . : /");
	return name;
}

static unsigned device_load(const struct device *device)
{
	unsigned load = device->given_up ? UINT32_MAX / 2 : device->state != DEVICE_UP ? UINT32_MAX / 4 : 0;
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

int request_end_with_device(struct request *request, uint32_t *device)
{
	int *usual = &request->client->default_device;
	uint64_t index = field_count_or(&request->fields, "device", UINT64_MAX);
	int rc = fields_end(&request->fields);
	if (rc < 0)
		return rc;
	if (index == UINT64_MAX && (*usual < 0 || devices[*usual].given_up))
		*usual = least_loaded_device();
	if (index == UINT64_MAX)
		index = (uint64_t)*usual;
	if (index >= device_count)
		return fail(&request->error, -ENOENT,
			    "device: there is no number %" PRIu64 "; they are 0 to %u", index,
			    device_count - 1);
	if (devices[index].given_up)
		return fail(&request->error, -EIO, "device: number %" PRIu64 " is down: %s", index,
			    devices[index].reason.message);
	*device = (uint32_t)index;
	return 0;
}

int request_end_with_object(struct request *request, const char *key, struct object **object)
{
	uint64_t handle = field_count(&request->fields, key);
	int rc = fields_end(&request->fields);
	return rc < 0 ? rc : object_find(request->client, handle, key, object, &request->error);
}

static void announce(struct client *client)
{
	if (!client->announced)
		event(EVENT_JOINED, NO_DEVICE, client, "has joined, as user %u", client->user->uid);
	client->announced = true;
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
	announce(client);
	request->reply =
		json_pack("{s:I, s:o}", "client", (json_int_t)client->number, "devices", devices_to_json());
	return 0;
}

static int handle_memory(struct request *request)
{
	uint32_t device;
	int rc = request_end_with_device(request, &device);
	return rc < 0 ? rc : device_measure_for(&devices[device], &request->from, &request->error);
}

static int handle_free(struct request *request)
{
	uint64_t handle = field_count(&request->fields, "handle");
	struct object *object = NULL;
	int rc = fields_end(&request->fields);
	if (rc == 0 && !names_close(request->client, handle))
		rc = object_find(request->client, handle, "handle", &object, &request->error);
	if (object)
		object_free(object);
	request->reply = rc == 0 ? json_object() : NULL;
	return rc;
}

static json_t *describe_devices(void)
{
	return json_pack("{s:o}", "devices", devices_to_json());
}

/* Writing the manifests out takes a millisecond, and they change only as they grow. */
static const char *kernels_member(void)
{
	static char *member;
	static size_t count;
	if (count == json_array_size(supervisor.kernels))
		return member;
	count = json_array_size(supervisor.kernels);
	json_t *object = json_pack("{s:O}", "kernels", supervisor.kernels);
	free(member);
	member = json_dumps(object, JSON_COMPACT | JSON_EMBED);
	if (!member)
		log_fatal("out of memory");
	json_decref(object);
	return member;
}

/* A second of a connection's allowance pays for 100,000 plain requests or 500 long replies. Jobs are free,
 * as the depth of their queue bounds them. */
#define PLAIN (10 * MICROSECOND)
#define LONG (2 * MILLISECOND)

static const struct request_type {
	const char *name;
	uint64_t price;
	request_action *handle;    /* for a client */
	json_t *(*describe)(void); /* for anyone */
	bool administrative, with_kernels;
} types[] = {
	{ "submit", 0, .handle = handle_submit },
	{ "open", 0, .handle = handle_open },
	{ "hello", LONG, .handle = handle_hello, .with_kernels = true },
	{ "region", PLAIN, .handle = handle_region },
	{ "register", PLAIN, .handle = handle_register },
	{ "buffer", PLAIN, .handle = handle_buffer },
	{ "queue", PLAIN, .handle = handle_queue },
	{ "free", 0, .handle = handle_free },
	{ "memory", PLAIN, .handle = handle_memory },
	{ "name", PLAIN, .handle = handle_name },
	{ "lookup", PLAIN, .handle = handle_lookup },
	{ "remove", PLAIN, .handle = handle_remove },
	{ "buffers", LONG, .handle = handle_buffers },
	{ "publish", PLAIN, .handle = handle_publish },
	{ "subscribe", PLAIN, .handle = handle_subscribe },
	{ "events", LONG, .handle = handle_events },
	{ "trace", LONG, .handle = handle_trace, .administrative = true },
	{ "load", LONG, .handle = handle_load, .administrative = true },
	{ "kick", PLAIN, .handle = handle_kick, .administrative = true },
	{ "status", LONG, .describe = status_to_json },
	{ "devices", LONG, .describe = describe_devices },
	{ "kernels", LONG, .describe = json_object, .with_kernels = true },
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
	if (type->price && !router_afford(&request->from.peer, type->price))
		return fail(&request->error, -EBUSY,
			    "request: this connection sends more than %" PRIu64
			    " of its kind a second; slow down",
			    SECOND / type->price);

	request->reply_member = type->with_kernels ? kernels_member() : NULL;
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
	if (request->client->cut_off && type->price)
		return fail(&request->error, -EPERM, CUT_OFF_MESSAGE);
	if (type->administrative && !client_is_administrator(request->client))
		return fail(&request->error, -EPERM, "request: only root and the daemon's own user may %s",
			    name);
	if (type->handle != handle_hello)
		announce(request->client);
	return type->handle(request);
}

void request_handle(const struct peer *peer, struct message *message)
{
	struct request request = { .from.peer = *peer, .message = message };
	fields_begin(&request.fields, message->tree, NULL, &request.error);
	request.from.has_id = json_is_integer(json_object_get(message->tree, "id"));
	request.from.id = field_integer_or(&request.fields, "id", 0);
	if (dispatch(&request) < 0) {
		router_refuse(&request.from, &request.error);
		event_refusal(request.client, &request.error);
	} else if (request.reply) {
		router_reply_with(&request.from, request.reply, request.reply_member);
	}
}
