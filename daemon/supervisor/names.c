#include "daemon/supervisor/names.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/supervisor/memory.h"
#include "daemon/supervisor/requests.h"

struct opening {
	LIST_ENTRY(opening) link;
	struct object *buffer;
};

static const struct amounts opening_cost = { { [OBJECTS] = 1 } };

/* A buffer that is being given its name takes it only when every worker knows. */
static struct object *buffer_named(const char *name, bool being_named)
{
	struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		if (object->spec.named && object->requested == being_named && strcmp(object->name, name) == 0)
			break;
	return object;
}

static void free_if_unused(struct object *buffer)
{
	if (!buffer->name[0] && !buffer->openings)
		object_free(buffer);
}

static void unname(struct object *buffer)
{
	buffer->name[0] = '\0';
	free_if_unused(buffer);
}

static void open_buffer(struct client *client, struct object *buffer)
{
	struct opening *opening = allocate(sizeof *opening);
	opening->buffer = buffer;
	buffer->openings++;
	amounts_add(&client->held, &opening_cost);
	LIST_INSERT_HEAD(&client->openings, opening, link);
}

static void close_opening(struct client *client, struct opening *opening)
{
	LIST_REMOVE(opening, link);
	amounts_subtract(&client->held, &opening_cost);
	opening->buffer->openings--;
	free_if_unused(opening->buffer);
	free(opening);
}

bool names_close(struct client *client, uint64_t handle)
{
	struct opening *opening;
	LIST_FOREACH(opening, &client->openings, link) {
		if (opening->buffer->spec.handle == handle) {
			close_opening(client, opening);
			return true;
		}
	}
	return false;
}

void names_close_all(struct client *client)
{
	for (struct opening *opening = LIST_FIRST(&client->openings), *next; opening; opening = next) {
		next = LIST_NEXT(opening, link);
		close_opening(client, opening);
	}
}

static int take_name(struct object *buffer, json_t *reply, struct error *err)
{
	struct object *replaced = buffer_named(buffer->name, false);
	if (replaced)
		unname(replaced);
	return 0;
}

static const struct object_ops named_ops = { .deliver = take_name, .destroy = buffer_destroy };

static int refuse_foreign(struct request *request, const struct object *buffer)
{
	return fail(&request->error, -EPERM, "name: \"%s\" belongs to user %u", buffer->name,
		    buffer->spec.uid);
}

int handle_name(struct request *request)
{
	const char *name = request_name(request);
	bool shared = field_flag(&request->fields, "shared");
	bool replace = field_flag(&request->fields, "replace");
	struct object *buffer;
	int rc = request_end_with_object(request, "handle", &buffer);
	if (rc == -EPERM)
		return fail(&request->error, rc,
			    "handle: is another client's, or has been given a name already");
	if (rc < 0)
		return rc;
	if (buffer->spec.kind != OBJECT_BUFFER)
		return fail(&request->error, -EINVAL, "handle: only a buffer can be named");
	const struct object *holder = buffer_named(name, false);
	if (holder && holder->user != buffer->user)
		return refuse_foreign(request, holder);
	if ((holder && !replace) || buffer_named(name, true))
		return fail(&request->error, -EEXIST,
			    "name: there is a buffer \"%s\" already; remove or replace it", name);

	object_keep(buffer);
	open_buffer(request->client, buffer);
	snprintf(buffer->name, sizeof buffer->name, "%s", name);
	buffer->ops = &named_ops;
	buffer->spec.named = true;
	buffer->spec.shared = shared;
	object_announce(buffer, &request->from);
	return 0;
}

static int end_with_named(struct request *request, struct object **buffer)
{
	const char *name = request_name(request);
	int rc = fields_end(&request->fields);
	if (rc < 0)
		return rc;
	*buffer = buffer_named(name, false);
	return *buffer ? 0
		       : fail(&request->error, -ENOENT,
			      "name: there is no buffer \"%s\"; `gpuctl buffer ls` lists them", name);
}

static bool may_read(const struct client *client, const struct object *buffer)
{
	return buffer->spec.shared || buffer->user == client->user;
}

int handle_lookup(struct request *request)
{
	struct client *client = request->client;
	struct object *buffer;
	int rc = end_with_named(request, &buffer);
	if (rc == 0 && !may_read(client, buffer))
		rc = refuse_foreign(request, buffer);
	if (rc == 0)
		rc = account_admit(client->user, &client->held, &opening_cost, &request->error);
	if (rc < 0)
		return rc;
	open_buffer(client, buffer);
	request->reply = json_pack("{s:I}", "handle", (json_int_t)buffer->spec.handle);
	buffer_to_json(buffer, request->reply);
	return 0;
}

int handle_remove(struct request *request)
{
	struct object *buffer;
	int rc = end_with_named(request, &buffer);
	if (rc < 0)
		return rc;
	if (buffer->user != request->client->user && !client_is_administrator(request->client))
		return refuse_foreign(request, buffer);
	unname(buffer);
	request->reply = json_object();
	return 0;
}

int handle_buffers(struct request *request)
{
	if (fields_end(&request->fields) < 0)
		return request->error.code;
	json_t *list = json_array();
	const struct object *buffer;
	TAILQ_FOREACH(buffer, &objects, link) {
		if (!buffer->name[0] || buffer->requested ||
		    !(may_read(request->client, buffer) || client_is_administrator(request->client)))
			continue;
		json_t *json =
			json_pack("{s:s, s:b, s:I, s:i}", "name", buffer->name, "shared", buffer->spec.shared,
				  "uid", (json_int_t)buffer->spec.uid, "open", buffer->openings);
		buffer_to_json(buffer, json);
		json_array_append_new(list, json);
	}
	request->reply = json_pack("{s:o}", "buffers", list);
	return 0;
}
