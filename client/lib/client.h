/* A connection: the link, the channel for requests, and the objects made through them. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "client/lib/channel.h"
#include "proto/link.h"
#include "proto/protocol.h"

struct gpujob_kernel {
	uint32_t number;
};

struct gpujob {
	LIST_ENTRY(gpujob) link_in_process;
	bool inherited; /* this is a child of the process that connected */
	char path[PROTOCOL_MAX_PATH + 1];
	char token[PROTOCOL_TOKEN_LENGTH + 1];
	int link;
	void *context;
	json_t *manifests;
	struct gpujob_kernel *kernels;

	pthread_mutex_t request_lock;
	void *channel;

	pthread_mutex_t objects_lock;
	LIST_HEAD(, gpujob_memory) memories;
	LIST_HEAD(, gpujob_queue) queues;
};

static inline int client_check(const gpujob *client, gpujob_error *err)
{
	if (client->inherited)
		return fail(err, -EBADF,
			    "the connection was made before fork(); the child must connect for itself");
	return 0;
}

/* Sends `fields`, whose reference it takes over, as the request `name`, and waits for the reply. If `fds`
 * is not NULL, the reply comes with descriptors. `reply` may be NULL. */
int client_request(gpujob *client, const char *name, json_t *fields, json_t **reply, struct link_fds *fds,
		   gpujob_error *err);

/* Asks the daemon to free an object. It has done so anyway if this fails. */
void client_free_handle(gpujob *client, uint64_t handle);

/* NULL, which json_pack's "o*" leaves out, for GPUJOB_ANY_DEVICE. */
static inline json_t *device_to_json(int device)
{
	return device == GPUJOB_ANY_DEVICE ? NULL : json_integer(device);
}
