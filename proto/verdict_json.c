#include <string.h>
#include <sys/param.h>

#include "proto/fields.h"
#include "proto/job_json.h"

static void put_time(json_t *json, const char *key, uint64_t ns)
{
	json_object_set_new_nocheck(json, key, json_integer((json_int_t)ns));
}

json_t *verdict_to_json(const struct slot *slot)
{
	const struct verdict *verdict = &slot->verdict;
	json_t *json = json_object();
	json_object_set_new_nocheck(json, "tag", json_integer((json_int_t)slot->job.tag));
	put_time(json, "submitted_ns", slot->job.submitted_ns);
	put_time(json, "started_ns", verdict->started_ns);
	put_time(json, "finished_ns", verdict->finished_ns);
	if (verdict->device_ns)
		put_time(json, "device_ns", verdict->device_ns);
	if (verdict->result_count)
		json_object_set_new_nocheck(json, "results",
					    counts_to_json(slot->results, verdict->result_count));
	if (verdict->notices & NOTICE_WRITER_LEFT)
		json_object_set_new_nocheck(json, "writer_left", json_true());
	if (verdict->code) {
		struct error error;
		fail(&error, verdict->code, "%s", slot->message);
		json_object_set_new_nocheck(json, "error", error_to_json(&error));
	}
	return json;
}

static uint64_t count_at(const json_t *json, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(json, key));
}

void verdict_from_json(const json_t *json, struct slot *slot)
{
	const json_t *results = json_object_get(json, "results");
	slot->verdict = (struct verdict){
		.result_count = (uint16_t)MIN(json_array_size(results), JOB_MAX_RESULTS),
		.notices = json_is_true(json_object_get(json, "writer_left")) ? NOTICE_WRITER_LEFT : 0,
		.started_ns = count_at(json, "started_ns"),
		.finished_ns = count_at(json, "finished_ns"),
		.device_ns = count_at(json, "device_ns"),
	};
	for (unsigned i = 0; i < slot->verdict.result_count; i++)
		slot->results[i] = (uint64_t)json_integer_value(json_array_get(results, i));

	const json_t *failure = json_object_get(json, "error");
	if (failure) {
		struct error error;
		slot->verdict.code = error_from_json(failure, &error);
		memcpy(slot->message, error.message, sizeof slot->message);
	}
}
