/* The supervisor holds the sockets and knows who owns what. It never loads CUDA and never blocks. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <systemd/sd-event.h>

#include "daemon/ledger.h"

extern struct supervisor {
	sd_event *loop;
	uint32_t instance; /* see handle.h */
	uint64_t started_ns;
	bool ready, stopping;
	unsigned descriptor_limit;
	_Atomic unsigned descriptor_budget; /* what clients and objects may still take of it */

	struct ledger *ledger;
	int ledger_fd, nudge;
	json_t *kernels, *kernels_by_name;
} supervisor;

int supervisor_main(void);

/* Calls `handler` whenever `fd` is readable. */
sd_event_source *supervisor_watch(int fd, sd_event_io_handler_t handler, void *data);

/* Calls `handler` once. The loop owns the timer if `source` is NULL. */
void supervisor_after(sd_event_source **source, uint64_t delay_ns, sd_event_time_handler_t handler,
		      void *data);

/* Handles one event, if one comes in time. */
void supervisor_turn(uint64_t timeout_us);

/* Closes a descriptor on another thread: the last close of a segment frees its pages, which is slow. */
void supervisor_close(int fd);

/* Finishes the jobs in flight, then exits with `status`. */
void supervisor_stop(int status);
