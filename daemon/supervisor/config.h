/* The daemon's settings: defaults, then the JSON file, then the flags, all through one table. */
#pragma once

#include <sched.h>

#include "daemon/supervisor/accounts.h"
#include "kernels/kernel.h"
#include "proto/protocol.h"

enum { MAX_POOLS = 8 };

struct pool_config {
	uint64_t segment_size;
	uint32_t segments;
};

extern struct config {
	const char *socket;
	const char *backend; /* "auto", or as for backend_named() */
	const char *plugins; /* a folder, or NULL */
	unsigned threads;
	uint64_t deadline_ns, start_timeout_ns, max_faults;
	struct amounts client_limits, user_limits;
	enum kernel_isa isa;
	unsigned core_set_count; /* devices take them in turn */
	cpu_set_t core_sets[PROTOCOL_MAX_DEVICES];
	bool pools_chosen; /* by the user, so they are not shrunk to fit */
	unsigned pool_count;
	struct pool_config pools[MAX_POOLS];
} config;

/* Exits after --help, --version, --check-config or wrong usage, which includes a mistake in the file. */
void config_read(int argc, char **argv);

/* Reads the file again and takes over what can change while clients are served. On success too, `outcome`
 * has a message. */
int config_reload(struct error *outcome);
