#include "client/lib/client.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include "client/lib/dial.h"
#include "client/lib/waiter.h"
#include "proto/fields.h"

/* A daemon accepts nobody until its devices are open and its pools pinned. */
enum { GREETING_TIMEOUT_MS = 60000, QUERY_TIMEOUT_MS = 3000 };

/* ---- fork ----
 * A child that kept the link open would keep its dead parent's memory pinned. */

static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gpujob) process_clients;

static void lock_process(void)
{
	pthread_mutex_lock(&process_lock);
}

static void unlock_process(void)
{
	pthread_mutex_unlock(&process_lock);
}

static void disinherit(void)
{
	gpujob *client;
	LIST_FOREACH(client, &process_clients, link_in_process) {
		if (!client->inherited)
			close(client->link);
		client->inherited = true;
	}
	unlock_process();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(lock_process, unlock_process, disinherit);
}

/* ---- requests ---- */

static int receive_descriptors(gpujob *client, struct link_fds *fds, gpujob_error *err)
{
	char text[LINK_MAX_MESSAGE];
	ssize_t got = link_receive(client->link, text, sizeof text, fds, MSG_DONTWAIT);
	if (got == 0)
		return fail(err, -ECONNRESET, DAEMON_GONE);
	return got < 0 ? fail(err, (int)got, "cannot receive descriptors: %s", strerror((int)-got)) : 0;
}

/* Sets exchange->reply whenever there was one. */
static int converse(gpujob *client, const char *name, json_t *fields, struct exchange *exchange,
		    gpujob_error *err)
{
	json_object_set_new(fields, "request", json_string(name));
	json_object_set_new(fields, "token", json_string(client->token));

	pthread_mutex_lock(&client->request_lock);
	int rc = exchange->offer ? link_send(client->link, "{}", 2, exchange->offer, 0) : 0;
	if (rc < 0) {
		fail(err, rc, "cannot pass the descriptor: %s", strerror(-rc));
		json_decref(fields);
	} else {
		rc = channel_send(client->channel, fields, err);
	}
	if (rc == 0)
		rc = channel_await(client->channel, client->link, -1, &exchange->reply, err);
	if (rc == 0)
		rc = reply_error(exchange->reply, err);
	if (rc == 0 && exchange->wants_fds)
		rc = receive_descriptors(client, &exchange->fds, err);
	pthread_mutex_unlock(&client->request_lock);
	return rc;
}

void exchange_end(struct exchange *exchange)
{
	link_fds_close(&exchange->fds);
	json_decref(exchange->reply);
	exchange->reply = NULL;
}

void client_free_handle(gpujob *client, uint64_t handle)
{
	struct exchange exchange = { 0 };
	converse(client, "free", json_pack("{s:I}", "handle", (json_int_t)handle), &exchange, NULL);
	exchange_end(&exchange);
}

int client_request(gpujob *client, const char *name, json_t *fields, struct exchange *exchange,
		   gpujob_error *err)
{
	int rc = client_check(client, err);
	if (rc == 0 && !fields)
		rc = fail(err, -EINVAL, "a name or type is missing, or is not UTF-8");
	if (rc < 0) {
		json_decref(fields);
		return rc;
	}
	struct exchange unwanted = { 0 };
	if (!exchange)
		exchange = &unwanted;
	rc = converse(client, name, fields, exchange, err);
	if (rc < 0 && count_at(exchange->reply, "handle")) /* made, but its descriptors did not reach us */
		client_free_handle(client, count_at(exchange->reply, "handle"));
	if (rc < 0 || exchange == &unwanted)
		exchange_end(exchange);
	return rc;
}

int gpujob_request(gpujob *client, const char *json, int fd, char **reply, gpujob_error *err)
{
	json_t *fields = json_loads(json, 0, NULL);
	json_t *name = json_incref(json_object_get(fields, "request"));
	struct exchange exchange = { .offer = fd < 0 ? NULL : &(struct link_fds){ 1, { fd } } };
	int rc = json_is_string(name) ? client_request(client, json_string_value(name), json_incref(fields),
						       &exchange, err)
				      : fail(err, -EINVAL, "json: must be an object with a \"request\"");
	if (rc == 0)
		rc = reply_text(exchange.reply, reply, err);
	exchange_end(&exchange);
	json_decref(name);
	json_decref(fields);
	return rc;
}

/* ---- connecting ---- */

const char *gpujob_socket_path(const char *socket)
{
	const char *named = getenv(PROTOCOL_SOCKET_VARIABLE);
	if (socket)
		return socket;
	return named && *named ? named : PROTOCOL_SYSTEM_SOCKET;
}

static int read_greeting(gpujob *client, gpujob_error *err)
{
	struct pollfd link = { .fd = client->link, .events = POLLIN };
	uint64_t deadline = deadline_after(GREETING_TIMEOUT_MS);
	if (TEMP_FAILURE_RETRY(poll(&link, 1, timeout_until(deadline))) <= 0)
		return fail(err, -ETIMEDOUT, "the daemon on %s does not answer; see `gpuctl status`",
			    client->path);
	char text[LINK_MAX_MESSAGE];
	ssize_t got = recv(client->link, text, sizeof text, 0);
	if (got <= 0)
		return fail(err, -ECONNRESET, DAEMON_GONE);

	json_t *greeting = json_loadb(text, (size_t)got, 0, NULL);
	const char *token = json_string_value(json_object_get(greeting, "token"));
	int rc = reply_error(greeting, err);
	if (rc == 0 && (!token || count_at(greeting, "protocol") != PROTOCOL_VERSION))
		rc = fail(err, -EPROTO,
			  "the daemon does not speak protocol %d; use the libgpujob that came with it",
			  PROTOCOL_VERSION);
	if (rc == 0)
		snprintf(client->token, sizeof client->token, "%s", token);
	json_decref(greeting);
	return rc;
}

static int say_hello(gpujob *client, const char *name, gpujob_error *err)
{
	char label[2 * PROTOCOL_NAME_SIZE] = "";
	for (size_t i = 0;
	     name[i] && i < sizeof label - 1 && (i < PROTOCOL_NAME_SIZE || (name[i] & 0xc0) == 0x80); i++)
		label[i] = name[i];

	struct exchange hello = { 0 };
	int rc =
		client_request(client, "hello", json_pack("{s:o}", "name", text_to_json(label)), &hello, err);
	if (rc < 0)
		return rc;
	client->manifests = json_incref(json_object_get(hello.reply, "kernels"));
	client->devices = json_incref(json_object_get(hello.reply, "devices"));
	exchange_end(&hello);
	client->kernels = calloc(json_array_size(client->manifests) + 1, sizeof *client->kernels);
	if (!client->kernels)
		return fail(err, -ENOMEM, "no memory for the list of kernels");
	for (uint32_t i = 0; i < json_array_size(client->manifests); i++) {
		client->kernels[i].number = i;
		client->kernels[i].manifest = json_array_get(client->manifests, i);
		const json_t *params = json_object_get(client->kernels[i].manifest, "params");
		for (size_t param = 0; param < json_array_size(params); param++)
			if (json_object_get(json_array_get(params, param), "global"))
				client->kernels[i].globals |= 1U << param;
	}
	return 0;
}

int gpujob_connect(const char *socket, const char *name, gpujob **out, gpujob_error *err)
{
	const char *path = gpujob_socket_path(socket);
	gpujob *client = calloc(1, sizeof *client);
	if (!client)
		return fail(err, -ENOMEM, "no memory for a connection");
	/* Each ZeroMQ queue connects again, perhaps after a chdir(). */
	char absolute[PATH_MAX];
	bool fits = path[0] != '/' && realpath(path, absolute) && strlen(absolute) < sizeof client->path;
	snprintf(client->path, sizeof client->path, "%s", fits ? absolute : path);
	pthread_mutex_init(&client->request_lock, NULL);
	pthread_mutex_init(&client->objects_lock, NULL);
	pthread_mutex_init(&client->globals_lock, NULL);
	lock_process();
	client->link = unix_connect(path, PROTOCOL_LINK_SUFFIX, SOCK_SEQPACKET, err);
	LIST_INSERT_HEAD(&process_clients, client, link_in_process);
	unlock_process();

	int rc = client->link < 0 ? client->link : read_greeting(client, err);
	if (rc == 0) {
		client->context = zmq_ctx_new();
		rc = channel_open(client->context, path, -1, &client->channel, err);
	}
	if (rc == 0)
		rc = say_hello(client, name ? name : program_invocation_short_name, err);
	if (rc < 0) {
		gpujob_close(client);
		return rc;
	}
	*out = client;
	return 0;
}

void gpujob_disconnect(gpujob *client)
{
	if (client->inherited)
		return;
	pthread_mutex_lock(&client->objects_lock);
	queues_hang_up(client);
	subscriptions_hang_up(client);
	pthread_mutex_unlock(&client->objects_lock);
	shutdown(client->link, SHUT_RDWR);
}

void gpujob_close(gpujob *client)
{
	if (!client || client->inherited) /* its threads and locks did not come along */
		return;
	queues_discard(client);
	events_discard(client);
	subscriptions_discard(client);
	globals_discard(client);
	memories_discard(client);
	if (client->channel)
		zmq_close(client->channel);
	if (client->context)
		TEMP_FAILURE_RETRY(zmq_ctx_term(client->context));

	lock_process();
	LIST_REMOVE(client, link_in_process);
	if (client->link >= 0)
		close(client->link);
	unlock_process();
	json_decref(client->manifests);
	json_decref(client->devices);
	free(client->kernels);
	free(client);
}

int gpujob_kernel_find(gpujob *client, const char *name, const gpujob_kernel **out, gpujob_error *err)
{
	for (size_t i = 0; i < json_array_size(client->manifests); i++) {
		const json_t *manifest = json_array_get(client->manifests, i);
		if (strcmp(json_string_value(json_object_get(manifest, "name")), name) == 0) {
			*out = &client->kernels[i];
			return 0;
		}
	}
	return fail(err, -ENOENT, "kernel: there is no \"%.64s\"; `gpuctl kernels` lists them", name);
}

int gpujob_kernel_manifest(const gpujob_kernel *kernel, char **json, gpujob_error *err)
{
	return reply_text(kernel->manifest, json, err);
}

int gpujob_query(const char *socket, const char *topic, char **json, gpujob_error *err)
{
	/* With no link, this tells when the daemon goes. */
	const char *path = gpujob_socket_path(socket);
	int probe = unix_connect(path, "", SOCK_STREAM, err);
	if (probe < 0)
		return probe;

	void *context = zmq_ctx_new();
	void *channel = NULL;
	json_t *reply = NULL;
	int rc = channel_open(context, path, QUERY_TIMEOUT_MS, &channel, err);
	if (rc == 0)
		rc = channel_send(channel, json_pack("{s:o}", "request", text_to_json(topic)), err);
	if (rc == 0)
		rc = channel_await(channel, probe, QUERY_TIMEOUT_MS, &reply, err);
	if (rc == 0)
		rc = reply_error(reply, err);
	if (rc == 0)
		rc = reply_text(reply, json, err);

	json_decref(reply);
	if (channel)
		zmq_close(channel);
	if (context)
		TEMP_FAILURE_RETRY(zmq_ctx_term(context));
	close(probe);
	return rc;
}
