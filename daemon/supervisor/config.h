/* The daemon's settings: defaults, then the JSON file, then the flags, all through one table. */
#pragma once

#include "daemon/supervisor/accounts.h"
#include "kernels/kernel.h"

enum { MAX_POOLS = 8 };

struct pool_config {
	uint64_t segment_size;
	uint32_t segments;
};

extern struct config {
	const char *socket;
	const char *backend; /* "auto", "cuda" or "cpu" */
	const char *plugins; /* a folder, or NULL */
	unsigned threads, max_faults;
	uint64_t deadline_ns;
	struct amounts client_limits, user_limits;
	enum kernel_isa isa;
	bool pools_chosen; /* by the user, so they are not shrunk to fit */
	unsigned pool_count;
	struct pool_config pools[MAX_POOLS];
} config;

/* Exits after --help, --version or wrong usage, which includes a mistake in the file. */
void config_read(int argc, char **argv);
