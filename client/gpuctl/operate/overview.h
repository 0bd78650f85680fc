/* The daemon's status as people see it, in `gpuctl status` and `gpuctl top`. */
#pragma once

#include <jansson.h>

enum order { ORDER_TROUBLE, ORDER_NAME, ORDER_JOBS, ORDER_BYTES, ORDER_LATENCY, ORDER_MEMORY, ORDER_COUNT };
#define ORDER_CHOICES "trouble|name|jobs|bytes|latency|memory"

/* All but the clients, and then an empty line. */
void overview_print_daemon(const json_t *status);

/* A line of titles and one for each client, and for several a last one with their sum. */
void overview_print_clients(const json_t *clients, enum order order);
