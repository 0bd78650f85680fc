/* The requests of docs/protocol.md. */
#pragma once

#include "daemon/supervisor/objects.h"
#include "proto/fields.h"

request_handler request_handle;

struct request {
	struct return_address from;
	struct client *client;
	struct message *message;
	struct fields fields;
	json_t *reply;
	const char *reply_member; /* one more, as text */
	struct error error;
};

/* Each reads its fields, ends them, and then acts. It returns a negative errno to refuse, or 0 with
 * `reply` set, or 0 without if the reply comes later or not at all. */
typedef int request_action(struct request *request);

request_action handle_region, handle_register, handle_buffer;             /* memory.c */
request_action handle_name, handle_lookup, handle_remove, handle_buffers; /* names.c */
request_action handle_load;                                               /* plugins.c */
request_action handle_queue;                                              /* queues.c */
request_action handle_submit, handle_open;                                /* relay.c */
request_action handle_publish, handle_subscribe;                          /* publish.c */
request_action handle_events, handle_trace, handle_kick;                  /* events.c, trace.c, clients.c */

/* Reads the field "name", which must be one that any terminal and shell takes as it is. */
const char *request_name(struct request *request);

/* These read the request's last field: "device", or the handle of one of the client's own objects. */
int request_end_with_device(struct request *request, uint32_t *device);
int request_end_with_object(struct request *request, const char *key, struct object **object);
