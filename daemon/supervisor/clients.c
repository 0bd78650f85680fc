#include "daemon/supervisor/clients.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-id128.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/names.h"
#include "daemon/supervisor/relay.h"
#include "daemon/supervisor/requests.h"
#include "proto/ring.h"

enum { MAX_CLIENTS = 1024, CLIENT_DESCRIPTORS = 2 /* the link and an offer */ };

static const struct amounts client_cost = { { [CLIENTS] = 1 } };

struct client_list clients = TAILQ_HEAD_INITIALIZER(clients);
static json_t *by_token; /* each token's client, as an address */
static sd_event_source *accepting;

static int send_json(int socket, json_t *message, const struct link_fds *fds)
{
	char text[LINK_MAX_MESSAGE];
	size_t length = json_dumpb(message, text, sizeof text, JSON_COMPACT);
	json_decref(message);
	return length > sizeof text ? -EMSGSIZE : link_send(socket, text, length, fds, MSG_DONTWAIT);
}

int client_give(struct client *client, uint64_t handle, const struct link_fds *fds, struct error *err)
{
	int rc = send_json(client->socket, json_pack("{s:I}", "handle", (json_int_t)handle), fds);
	if (rc < 0)
		return fail(err, rc, "cannot pass descriptors (%s): read the link after each reply",
			    strerror(-rc));
	return 0;
}

static void client_drop(struct client *client)
{
	events_forget(client);
	if (client->announced && !supervisor.stopping)
		event(EVENT_LEFT, NO_DEVICE, client, "has left");
	objects_abandon(client);
	names_close_all(client);
	amounts_subtract(&client->user->held, &client_cost);
	supervisor_close(client->offer);
	json_object_del(by_token, client->token);
	TAILQ_REMOVE(&clients, client, link);
	sd_event_source_disable_unref(client->source);
	shutdown(client->socket, SHUT_RDWR);
	supervisor_close(client->socket);
	supervisor.descriptor_budget += CLIENT_DESCRIPTORS;
	free(client);
}

/* Returns false once the link is closed or misused. */
static bool hear_link(struct client *client)
{
	char ignored[LINK_MAX_MESSAGE];
	struct link_fds fds;
	ssize_t got = link_receive(client->socket, ignored, sizeof ignored, &fds, MSG_DONTWAIT);
	for (unsigned i = 0; i < fds.count; i++) {
		supervisor_close(client->offer);
		client->offer = fds.fd[i];
	}
	return got > 0 || got == -EAGAIN;
}

static int on_link(sd_event_source *source, int fd, uint32_t events, void *client)
{
	if (!hear_link(client))
		client_drop(client);
	return 0;
}

int client_take_offer(struct client *client)
{
	hear_link(client);
	int fd = client->offer;
	client->offer = -1;
	return fd;
}

bool client_is_administrator(const struct client *client)
{
	return client->user->uid == 0 || client->user->uid == geteuid();
}

static int admit(int socket, struct error *err)
{
	static uint64_t last_number;
	struct ucred credentials;
	sd_id128_t token;
	if (supervisor.stopping)
		return fail(err, -ESHUTDOWN, "the daemon is stopping");
	if (json_object_size(by_token) >= MAX_CLIENTS || supervisor.descriptor_budget < CLIENT_DESCRIPTORS)
		return fail(err, -EDQUOT,
			    "the daemon has %zu clients and takes no more (at most %d, and fewer if its "
			    "RLIMIT_NOFILE is low)",
			    json_object_size(by_token), MAX_CLIENTS);
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){ sizeof credentials }) <
		    0 ||
	    sd_id128_randomize(&token) < 0)
		return fail(err, -EIO, "the daemon cannot tell who you are");

	struct user *user = user_with_uid(credentials.uid);
	int rc = account_admit(user, NULL, &client_cost, err);
	if (rc < 0)
		return rc;
	amounts_add(&user->held, &client_cost);

	struct client *client = allocate(sizeof *client);
	client->user = user;
	client->offer = -1;
	client->number = ++last_number;
	client->credentials = credentials;
	client->socket = socket;
	client->default_device = -1;
	client->source = supervisor_watch(socket, on_link, client);
	sd_id128_to_string(token, client->token);
	snprintf(client->name, sizeof client->name, "client-%" PRIu64, client->number);
	TAILQ_INIT(&client->objects);
	TAILQ_INSERT_TAIL(&clients, client, link);
	json_object_set_new(by_token, client->token, json_integer((json_int_t)(uintptr_t)client));
	supervisor.descriptor_budget -= CLIENT_DESCRIPTORS;
	send_json(socket, json_pack("{s:i, s:s}", "protocol", PROTOCOL_VERSION, "token", client->token),
		  NULL);
	return 0;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *data)
{
	struct error err;
	int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (socket >= 0 && admit(socket, &err) < 0) {
		send_json(socket, json_pack("{s:o}", "error", error_to_json(&err)), NULL);
		close(socket);
		event_refusal(NULL, &err);
	}
	return 0;
}

void clients_start(int listener)
{
	by_token = json_object();
	accepting = supervisor_watch(listener, on_connection, NULL);
}

void clients_stop(void)
{
	sd_event_source_disable_unref(accepting);
	for (struct client *client = TAILQ_FIRST(&clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		client_drop(client);
	}
	json_decref(by_token);
}

struct client *client_with_token(const char *token)
{
	return (struct client *)(uintptr_t)json_integer_value(json_object_get(by_token, token));
}

int handle_kick(struct request *request)
{
	static const struct error kicked = { -EPERM, "an administrator has disconnected this client" };
	uint64_t number = field_count(&request->fields, "client");
	if (fields_end(&request->fields) < 0)
		return request->error.code;
	struct client *client;
	TAILQ_FOREACH(client, &clients, link)
		if (client->number == number)
			break;
	if (!client)
		return fail(&request->error, -ENOENT,
			    "client: there is no number %" PRIu64 "; `gpuctl status` lists them", number);
	if (client == request->client)
		return fail(&request->error, -EINVAL, "client: that is the one asking");

	event(EVENT_KICKED, NO_DEVICE, client, "is kicked by user %u", request->client->user->uid);
	const struct object *object;
	TAILQ_FOREACH(object, &client->objects, client_link) {
		if (object->ring)
			ring_close(object->ring, &kicked);
		if (object->relay)
			relay_hang_up(object->relay);
	}
	client_drop(client);
	request->reply = json_object();
	return 0;
}
