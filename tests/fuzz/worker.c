#include "tests/fuzz/worker.h"

#include <string.h>

#include "daemon/handle.h"
#include "daemon/worker/queue.h"
#include "daemon/worker/validate.h"
#include "daemon/worker/worker.h"

/* A small job may rightly ask for hours of work, by reading the same bytes over and over. */
enum { MAX_TRAFFIC = 16 << 20, MAX_PIECES = 64 };

struct worker worker;
static struct object table[FUZZ_HANDLES + 1]; /* the first is the queue */
static struct queue the_queue = { .object = table, .depth = 1 };

int object_for_job(uint64_t handle, const struct queue *queue, uint64_t number, const char *field,
		   struct object **out, struct error *err)
{
	if (handle > FUZZ_HANDLES)
		return handle_unknown(handle, worker.instance, field, err);
	*out = &table[handle];
	return 0;
}

void fuzz_worker_start(enum kernel_isa isa)
{
	static bool started;
	if (started) {
		cpu_backend.close();
	} else {
		manifests_load();
		table->spec.kind = OBJECT_QUEUE;
		table->ring = the_queue.ring =
			aligned_alloc(alignof(struct ring), ring_size(the_queue.depth));
	}
	started = true;
	FUZZ_REQUIRE(cpu_backend.open(&(struct backend_config){ .threads = 1, .isa = isa }, &worker.info,
				      NULL) == 0);
}

void *fuzz_memory(uint64_t handle, uint64_t size)
{
	struct object *object = &table[handle];
	free(object->memory.device);
	void *data = calloc(1, size);
	bool is_region = handle % 2;
	object->memory = (struct memory){ .size = size, .host = is_region ? data : NULL, .device = data };
	object->spec = (struct object_spec){ .handle = handle,
					     .kind = is_region ? OBJECT_REGION : OBJECT_BUFFER,
					     .size = size };
	return data;
}

static void require_in_bounds(const struct operand *operand)
{
	FUZZ_REQUIRE(!operand->memory || (operand->offset <= operand->memory->size &&
					  operand->size <= operand->memory->size - operand->offset));
}

void fuzz_job(const struct job *job, uint64_t piece_bytes)
{
	static struct plan plan;
	struct error err = { 0 };
	queue_slot(&the_queue, 0)->job = *job;
	if (validate(&the_queue, 0, &plan, &err) < 0) {
		FUZZ_REQUIRE(err.code < 0 && memchr(err.message, 0, sizeof err.message));
		struct operand outputs[JOB_MAX_ARGS];
		for (unsigned i = validate_outputs(&the_queue, 0, outputs); i-- > 0;)
			require_in_bounds(&outputs[i]);
		return;
	}
	for (unsigned piece = 0;
	     plan.kind == PLAN_TASK && plan.units_started < plan.units && piece < MAX_PIECES; piece++) {
		struct task task;
		plan.units_started += plan_cut(&plan, piece_bytes, &task);
		for (unsigned i = 0; i < task.operand_count; i++)
			require_in_bounds(&task.operands[i]);
		uint32_t finished;
		if (plan.unit_bytes <= MAX_TRAFFIC)
			FUZZ_REQUIRE(cpu_backend.start(&task, NULL) == 0 &&
				     cpu_backend.reap(&finished, NULL) == 0);
	}
}
