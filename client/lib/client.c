#include "client/lib/client.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include "client/lib/memory.h"
#include "client/lib/queue.h"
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

/* NOLINTBEGIN(misc-no-recursion): one level deep, since a free receives no descriptors */
int client_request(gpujob *client, const char *name, json_t *fields, json_t **reply, struct link_fds *fds,
		   gpujob_error *err)
{
	int rc = client_check(client, err);
	if (rc < 0) {
		json_decref(fields);
		return rc;
	}
	json_object_set_new(fields, "request", json_string(name));
	json_object_set_new(fields, "token", json_string(client->token));

	json_t *answer = NULL;
	pthread_mutex_lock(&client->request_lock);
	rc = channel_send(client->channel, fields, err);
	if (rc == 0)
		rc = channel_await(client->channel, client->link, -1, &answer, err);
	if (rc == 0)
		rc = reply_error(answer, err);
	bool unreceived = rc == 0 && fds && (rc = receive_descriptors(client, fds, err)) < 0;
	pthread_mutex_unlock(&client->request_lock);

	if (unreceived)
		client_free_handle(client, reply_count(answer, "handle"));
	if (rc == 0 && reply)
		*reply = answer;
	else
		json_decref(answer);
	return rc;
}

void client_free_handle(gpujob *client, uint64_t handle)
{
	client_request(client, "free", json_pack("{s:I}", "handle", (json_int_t)handle), NULL, NULL, NULL);
}
/* NOLINTEND(misc-no-recursion) */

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
	if (TEMP_FAILURE_RETRY(poll(&link, 1, GREETING_TIMEOUT_MS)) <= 0)
		return fail(err, -ETIMEDOUT, "the daemon on %s does not answer; see `gpuctl status`",
			    client->path);
	char text[LINK_MAX_MESSAGE];
	ssize_t got = recv(client->link, text, sizeof text, 0);
	if (got <= 0)
		return fail(err, -ECONNRESET, DAEMON_GONE);

	json_t *greeting = json_loadb(text, (size_t)got, 0, NULL);
	const char *token = json_string_value(json_object_get(greeting, "token"));
	int rc = reply_error(greeting, err);
	if (rc == 0 && (!token || reply_count(greeting, "protocol") != PROTOCOL_VERSION))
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

	json_t *reply;
	int rc = client_request(client, "hello", json_pack("{s:o}", "name", text_to_json(label)), &reply,
				NULL, err);
	if (rc < 0)
		return rc;
	client->manifests = json_incref(json_object_get(reply, "kernels"));
	json_decref(reply);
	client->kernels = calloc(json_array_size(client->manifests) + 1, sizeof *client->kernels);
	if (!client->kernels)
		return fail(err, -ENOMEM, "no memory for the list of kernels");
	for (uint32_t i = 0; i < json_array_size(client->manifests); i++)
		client->kernels[i].number = i;
	return 0;
}

int gpujob_connect(const char *socket, const char *name, gpujob **out, gpujob_error *err)
{
	const char *path = gpujob_socket_path(socket);
	gpujob *client = calloc(1, sizeof *client);
	if (!client)
		return fail(err, -ENOMEM, "no memory for a connection");
	snprintf(client->path, sizeof client->path, "%s", path);
	pthread_mutex_init(&client->request_lock, NULL);
	pthread_mutex_init(&client->objects_lock, NULL);
	lock_process();
	client->link = unix_connect(path, PROTOCOL_LINK_SUFFIX, SOCK_SEQPACKET, err);
	LIST_INSERT_HEAD(&process_clients, client, link_in_process);
	unlock_process();

	int rc = client->link < 0 ? client->link : read_greeting(client, err);
	if (rc == 0) {
		client->context = zmq_ctx_new();
		rc = channel_open(client->context, path, &client->channel, err);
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

void gpujob_close(gpujob *client)
{
	if (!client || client->inherited) /* its threads and locks did not come along */
		return;
	while (!LIST_EMPTY(&client->queues))
		queue_discard(LIST_FIRST(&client->queues));
	while (!LIST_EMPTY(&client->memories))
		memory_discard(LIST_FIRST(&client->memories));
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

int gpujob_query(const char *socket, const char *topic, char **json, gpujob_error *err)
{
	/* ZeroMQ would wait in silence for a daemon that is not there. This also tells when it goes. */
	const char *path = gpujob_socket_path(socket);
	int probe = unix_connect(path, "", SOCK_STREAM, err);
	if (probe < 0)
		return probe;

	void *context = zmq_ctx_new();
	void *channel = NULL;
	json_t *reply = NULL;
	int rc = channel_open(context, path, &channel, err);
	if (rc == 0)
		rc = channel_send(channel, json_pack("{s:o}", "request", text_to_json(topic)), err);
	if (rc == 0)
		rc = channel_await(channel, probe, QUERY_TIMEOUT_MS, &reply, err);
	if (rc == 0)
		rc = reply_error(reply, err);
	char *text = rc == 0 ? json_dumps(reply, JSON_COMPACT) : NULL;
	if (text)
		*json = text;
	else if (rc == 0)
		rc = fail(err, -ENOMEM, "no memory for the reply");

	json_decref(reply);
	if (channel)
		zmq_close(channel);
	if (context)
		TEMP_FAILURE_RETRY(zmq_ctx_term(context));
	close(probe);
	return rc;
}
