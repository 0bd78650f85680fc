/* What each client and each user holds, against the limits of the configuration. */
#pragma once

#include <stdint.h>

#include "proto/error.h"

enum resource { PINNED_BYTES, DEVICE_BYTES, QUEUES, OBJECTS, CLIENTS, RESOURCE_COUNT };

struct amounts {
	uint64_t of[RESOURCE_COUNT];
};

struct user {
	struct user *next;
	uint32_t uid;
	struct amounts held;
	struct amounts lingering; /* freed, and still named by unfinished jobs */
};

struct user *user_with_uid(uint32_t uid);

/* Whether `cost` more would stay within the limits. `client_held` is NULL where there is no client yet. */
int account_admit(const struct user *user, const struct amounts *client_held, const struct amounts *cost,
		  struct error *err);

void amounts_add(struct amounts *to, const struct amounts *cost);
void amounts_subtract(struct amounts *from, const struct amounts *cost);
