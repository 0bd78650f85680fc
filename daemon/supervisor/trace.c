/* Hands out what the workers record of their tasks. They record only while somebody keeps asking. */

#include "daemon/supervisor/requests.h"
#include "proto/clock.h"
#include "proto/minmax.h"

enum { TASKS_PER_REPLY = 1024 };
#define LEASE SECOND

static const char *task_name(int32_t what)
{
	static const char *const others[] = { [-TRACE_COPY] = "copy",
					      [-TRACE_FILL] = "fill",
					      [-TRACE_SAVE] = "save" };
	return what < 0 ? others[-what]
			: json_string_value(
				  json_object_get(json_array_get(supervisor.kernels, (size_t)what), "name"));
}

static json_t *task_to_json(unsigned device, const struct trace_record *task)
{
	return json_pack("{s:i, s:i, s:s?, s:I, s:I, s:I, s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "device",
			 device, "lane", task->lane, "name", task_name(task->what), "client",
			 (json_int_t)task->client, "queue", (json_int_t)task->queue, "tag",
			 (json_int_t)task->tag, "jobs", task->jobs, "bytes", (json_int_t)task->bytes,
			 "submitted_ns", (json_int_t)task->submitted_ns, "started_ns",
			 (json_int_t)task->started_ns, "finished_ns", (json_int_t)task->finished_ns,
			 "device_ns", (json_int_t)task->device_ns, "upload_ns", (json_int_t)task->upload_ns,
			 "download_ns", (json_int_t)task->download_ns);
}

/* Moves *next past what it adds to `tasks`. Returns how many records were overwritten before their turn. */
static uint64_t read_trace(unsigned device, uint64_t *next, json_t *tasks)
{
	const struct ledger_trace *trace = &supervisor.ledger->traces[device];
	uint64_t missed = 0;
	uint64_t end = trace->count;
	if (end - *next > TRACE_RECORDS / 2) {
		missed = end - *next - TRACE_RECORDS / 2;
		*next += missed;
	}
	for (end = MIN(end, *next + MAX(TASKS_PER_REPLY / device_count, 1)); *next < end; ++*next) {
		struct trace_record task = trace->records[*next % TRACE_RECORDS];
		atomic_thread_fence(memory_order_acquire);
		if (trace->count - *next < TRACE_RECORDS)
			json_array_append_new(tasks, task_to_json(device, &task));
		else
			missed++;
	}
	return missed;
}

int handle_trace(struct request *request)
{
	uint64_t next[MAX_DEVICES];
	int known = field_counts(&request->fields, "from", next, MAX_DEVICES);
	if (fields_end(&request->fields) < 0)
		return request->error.code;

	json_t *tasks = json_array();
	uint64_t missed = 0;
	for (unsigned device = 0; device < device_count; device++) {
		uint64_t count = supervisor.ledger->traces[device].count;
		next[device] = (int)device < known ? MIN(next[device], count) : count;
		missed += read_trace(device, &next[device], tasks);
		ledger_set(supervisor.ledger->devices[device].traced_until, clock_now() + LEASE);
	}
	request->reply = json_pack("{s:o, s:o, s:I}", "tasks", tasks, "next",
				   counts_to_json(next, device_count), "missed", (json_int_t)missed);
	return 0;
}
