/* What the supervisor and a worker say to each other, one struct per packet.
 *
 * Every worker is told of every object, and answers each request about it once. The supervisor has at
 * most one request per object open with a worker. */
#pragma once

#include "daemon/backend/backend.h"

#define WORKER_FLAG "--worker"
enum { WORKER_CONTROL_FD = 3 };

enum object_kind { OBJECT_REGION, OBJECT_BUFFER, OBJECT_QUEUE };

struct object_spec {
	uint64_t handle;
	uint64_t owner; /* the client's number; 0 for a segment in the pool */
	enum object_kind kind;
	uint32_t device; /* of a buffer or a queue */

	uint64_t size;     /* the bytes of a region or buffer that jobs may name */
	uint64_t capacity; /* the bytes of a region's segment */
	bool lost;         /* a buffer or queue that went with an earlier worker */

	uint32_t depth, ledger_entry; /* of a queue */
	bool timed;
};

enum control_kind {
	CONTROL_START,   /* with the ledger and the nudge; answered with the device's description */
	CONTROL_CREATE,  /* with a region's segment, or a queue's ring and doorbell */
	CONTROL_UPDATE,  /* a new owner and size */
	CONTROL_RELEASE, /* answered when the jobs that may name the object are done, and it is gone */
	CONTROL_MEASURE, /* answered, after every earlier CONTROL_CREATE, with the free memory */
	CONTROL_STOP, /* the worker finishes the submitted jobs and exits; from it, the fault that ends it */
};

/* An answer has the kind of its request. */
struct control {
	enum control_kind kind;
	struct error error;
	union {
		struct {
			char backend[8];
			struct backend_config config;
			uint32_t instance;
		} start;
		struct device_info info;
		struct object_spec object;
		uint64_t memory_free;
	};
};
