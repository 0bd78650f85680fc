/* A connection: the link, the channel for requests, and the objects made through them. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "client/lib/channel.h"
#include "proto/link.h"
#include "proto/protocol.h"

struct gpujob_kernel {
	uint32_t number;
	uint32_t globals; /* a bit for each parameter that is a device global */
	const json_t *manifest;
};

struct gpujob {
	LIST_ENTRY(gpujob) link_in_process;
	bool inherited; /* this is a child of the process that connected */
	char path[PROTOCOL_MAX_PATH + 1];
	char token[PROTOCOL_TOKEN_LENGTH + 1];
	int link;
	void *context;
	json_t *manifests, *devices;
	struct gpujob_kernel *kernels;

	pthread_mutex_t request_lock;
	void *channel;

	pthread_mutex_t objects_lock;
	LIST_HEAD(, gpujob_memory) memories;
	LIST_HEAD(, gpujob_queue) queues;
	LIST_HEAD(, gpujob_event) events;
	LIST_HEAD(, gpujob_subscription) subscriptions;

	pthread_mutex_t globals_lock;
	SLIST_HEAD(, global) globals;
};

static inline int client_check(const gpujob *client, gpujob_error *err)
{
	if (client->inherited)
		return fail(err, -EBADF,
			    "the connection was made before fork(); the child must connect for itself");
	return 0;
}

struct exchange {
	const struct link_fds *offer; /* descriptors that go with the request, or NULL */
	bool wants_fds;               /* the reply comes with descriptors */
	struct link_fds fds;
	json_t *reply;
};

/* Sends `fields`, whose reference it takes over, as the request `name`, and waits for the reply. On
 * success the caller ends the exchange, which may be NULL if the reply does not matter. */
int client_request(gpujob *client, const char *name, json_t *fields, struct exchange *exchange,
		   gpujob_error *err);
void exchange_end(struct exchange *exchange);

/* Asks the daemon to free an object. It has done so anyway if this fails. */
void client_free_handle(gpujob *client, uint64_t handle);

/* Adds an object to one of the client's lists, or takes it off. */
#define client_adopt(client, list, object)                       \
	do {                                                     \
		pthread_mutex_lock(&(client)->objects_lock);     \
		LIST_INSERT_HEAD(&(client)->list, object, link); \
		pthread_mutex_unlock(&(client)->objects_lock);   \
	} while (0)
#define client_forget(object)                                          \
	do {                                                           \
		pthread_mutex_lock(&(object)->client->objects_lock);   \
		LIST_REMOVE(object, link);                             \
		pthread_mutex_unlock(&(object)->client->objects_lock); \
	} while (0)

/* NULL, which json_pack's "o*" leaves out, for GPUJOB_ANY_DEVICE. */
static inline json_t *device_to_json(int device)
{
	return device == GPUJOB_ANY_DEVICE ? NULL : json_integer(device);
}

/* Turns GPUJOB_ANY_DEVICE into the daemon's choice, and refuses a device that is not there. */
int device_resolve(gpujob *client, int *device, gpujob_error *err);

/* The parts of gpujob_disconnect(), called with objects_lock held. */
void queues_hang_up(gpujob *client);
void subscriptions_hang_up(gpujob *client);

/* The parts of gpujob_close(). They free this process's side only. */
void queues_discard(gpujob *client);
void events_discard(gpujob *client);
void subscriptions_discard(gpujob *client);
void globals_discard(gpujob *client);
void memories_discard(gpujob *client);
