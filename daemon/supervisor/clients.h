/* A client is one connection to the link socket. It owns objects, and gives them all back when it goes. */
#pragma once

#include <sys/queue.h>
#include <sys/socket.h>

#include "daemon/supervisor/accounts.h"
#include "daemon/supervisor/supervisor.h"
#include "proto/error.h"
#include "proto/link.h"
#include "proto/protocol.h"

/* What queues that are gone did. */
struct job_totals {
	uint64_t jobs, errors, refused;
};

struct client {
	TAILQ_ENTRY(client) link;
	uint64_t number;
	struct ucred credentials;
	char name[PROTOCOL_NAME_SIZE];
	char token[PROTOCOL_TOKEN_LENGTH + 1];
	int socket;
	sd_event_source *source;

	int default_device; /* -1 until it is first needed */
	TAILQ_HEAD(, object) objects;
	LIST_HEAD(, opening) openings; /* of named buffers */
	int offer;                     /* the descriptor that it sent last, or -1 */
	struct user *user;
	struct amounts held;
	struct job_totals past;
	unsigned faults;
	bool cut_off;
	bool announced; /* as having joined, which waits for its first request and so its name */
};

extern TAILQ_HEAD(client_list, client) clients;

void clients_start(int listener);
void clients_stop(void);

/* NULL if no live client has this token. */
struct client *client_with_token(const char *token);

/* Passes an object's descriptors over the link. */
int client_give(struct client *client, uint64_t handle, const struct link_fds *fds, struct error *err);

/* The descriptor that it sent last over the link, which is now the caller's; -1 if there is none. */
int client_take_offer(struct client *client);

/* Root, or the daemon's own user. */
bool client_is_administrator(const struct client *client);
