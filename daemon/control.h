/* What the supervisor and a worker say to each other, one struct per packet.
 *
 * Every worker is told of every object, and answers each request about it once. */
#pragma once

#include <sched.h>

#include "daemon/backend/backend.h"

#define WORKER_FLAG "--worker"
enum { WORKER_CONTROL_FD = 3 };

enum object_kind { OBJECT_REGION, OBJECT_BUFFER, OBJECT_QUEUE, OBJECT_SUBSCRIPTION, OBJECT_KIND_COUNT };

/* What becomes of a buffer when its worker is replaced. */
enum keep { KEEP_SCRATCH, KEEP_CONSTANT, KEEP_DURABLE };

/* The descriptors of a queue or a subscription. A region has its segment, and a kept buffer its mirror. */
enum { RING_FD, BELL_FD };

struct object_spec {
	uint64_t handle;
	uint64_t owner; /* the client's number; 0 if the daemon keeps it */
	uint32_t uid;
	enum object_kind kind;
	uint32_t device;  /* a region is on all, though one from the pool is meant for this */
	bool established; /* it has been in use, so a new worker must take it up as it is */

	/* regions and buffers */
	uint64_t size;     /* the bytes that jobs may name */
	uint64_t capacity; /* of a region's segment */
	int32_t numa_node; /* where its pages should be, or -1 */
	uint64_t row_bytes, row_pitch;
	enum keep keep;
	bool mapped, named, shared;

	/* queues and subscriptions */
	uint32_t depth, ledger_entry;
	int priority;
	bool timed, is_writer;
	bool lost;              /* closed, as its device stayed down */
	uint64_t queue, region; /* what is subscribed to */
};

enum control_kind {
	CONTROL_PLUGIN,  /* with the plugin, before CONTROL_START; not answered */
	CONTROL_START,   /* with the ledger and the nudge; answered with the device's description */
	CONTROL_CREATE,  /* with the object's descriptors */
	CONTROL_UPDATE,  /* a new owner, size or name */
	CONTROL_RELEASE, /* answered when the jobs that may name the object are done, and it is gone */
	CONTROL_RESUME,  /* an established queue has all that its jobs name again; not answered */
	CONTROL_MEASURE, /* answered with the free memory */
	CONTROL_LOAD,    /* with a plugin; answered when its code is on the device */
	CONTROL_ADOPT,   /* that plugin joins the table of kernels */
	CONTROL_STOP,    /* the worker finishes the submitted jobs and exits; not answered */
	CONTROL_PING,    /* answered by the loop */
	CONTROL_SENSORS, /* from the worker: new readings */
	CONTROL_BUSY,    /* from the worker: the deadline needs watching again */
	CONTROL_FAULT,   /* from the worker: why it is about to exit */
};

/* An answer has the kind of its request. */
struct control {
	enum control_kind kind;
	bool in_turn; /* to be obeyed only after every earlier CONTROL_CREATE is done */
	struct error error;
	union {
		struct {
			char backend[8];
			struct backend_config config;
			uint32_t instance;
			cpu_set_t cores; /* empty for any */
		} start;
		struct device_info info;
		struct device_sensors sensors;
		struct object_spec object;
		struct {
			uint64_t serial, bytes;
		} measure;
	};
};
