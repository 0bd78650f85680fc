/* The daemon's settings. */
#pragma once

#include "kernels/kernel.h"

enum { MAX_POOLS = 8 };

struct pool_config {
	uint64_t segment_size;
	uint32_t segments;
};

extern struct config {
	const char *socket;
	const char *backend; /* "auto", "cuda" or "cpu" */
	unsigned threads;
	enum kernel_isa isa;
	bool pools_chosen; /* by the user, so they are not shrunk to fit */
	unsigned pool_count;
	struct pool_config pools[MAX_POOLS];
} config;

/* Exits after --help, --version or wrong usage. */
void config_read(int argc, char **argv);
