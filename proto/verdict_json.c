#include <stdlib.h>
#include <string.h>

#include "proto/fields.h"
#include "proto/job_json.h"
#include "proto/minmax.h"
#include "proto/print.h"

void verdict_print(FILE *out, const struct slot *slot)
{
	const struct verdict *verdict = &slot->verdict;
	print_text(out, "{\"tag\":");
	print_integer(out, slot->job.tag);
	print_count(out, "submitted_ns", slot->job.submitted_ns);
	print_count(out, "started_ns", verdict->started_ns);
	print_count(out, "finished_ns", verdict->finished_ns);
	if (verdict->device_ns)
		print_count(out, "device_ns", verdict->device_ns);
	if (verdict->result_count)
		print_counts(out, "results", slot->results, verdict->result_count);
	if (verdict->notices & NOTICE_WRITER_LEFT)
		print_text(out, ",\"writer_left\":true");
	if (verdict->code) {
		struct error error;
		fail(&error, verdict->code, "%s", slot->message);
		print_key(out, "error");
		print_json(out, error_to_json(&error));
	}
	print_text(out, "}");
}

static void read_tree(const json_t *json, struct slot *slot)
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

/* Moves *text past `label` and the number after it, if that is what comes next. */
static bool scan_number(const char **text, const char *label, uint64_t *number)
{
	size_t length = strlen(label);
	if (strncmp(*text, label, length) != 0)
		return false;
	char *end;
	*number = strtoull(*text + length, &end, 10);
	*text = end;
	return true;
}

const char *verdict_scan(const char *text, struct slot *slot)
{
	/* Most are a plain success, which is ten times quicker to match than to parse. */
	struct verdict plain = { 0 };
	uint64_t known;
	const char *at = text;
	if (scan_number(&at, "{\"tag\":", &known) && scan_number(&at, ",\"submitted_ns\":", &known) &&
	    scan_number(&at, ",\"started_ns\":", &plain.started_ns) &&
	    scan_number(&at, ",\"finished_ns\":", &plain.finished_ns) && *at == '}') {
		slot->verdict = plain;
		return at + 1;
	}
	json_error_t end;
	json_t *json = json_loads(text, JSON_DISABLE_EOF_CHECK, &end);
	if (!json)
		return NULL;
	read_tree(json, slot);
	json_decref(json);
	return text + end.position;
}
