/* Any text as a request. Reading its jobs one by one must give what parsing all of it gives. */
#include "daemon/supervisor/message.h"
#include "tests/fuzz/fuzz.h"

#include <stdbool.h>
#include <string.h>

/* The tree with the jobs put back, or NULL. */
static json_t *read_whole(struct message *message, struct error *err)
{
	json_t *jobs = json_array();
	for (size_t i = 0; i < message->job_count; i++) {
		json_t *job = message_next_job(message, err);
		json_array_append_new(jobs, json_deep_copy(job));
		json_decref(job);
	}
	bool all_read = json_array_size(jobs) == message->job_count;
	if (message->job_count)
		json_object_set(message->tree, "jobs", jobs);
	json_decref(jobs);
	return all_read ? message->tree : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* jansson takes a zero byte for the end of some texts, and what is not an object is refused anyway.
	 */
	if (size == 0 || data[0] != '{' || memchr(data, 0, size))
		return 0;
	struct error err = { 0 };
	struct message message;
	json_t *plain = json_loadb((const char *)data, size, JSON_REJECT_DUPLICATES, NULL);
	json_t *ours = message_parse((const char *)data, size, &message, &err) < 0
			       ? NULL
			       : read_whole(&message, &err);
	FUZZ_REQUIRE(ours ? json_equal(ours, plain) : err.code && (!plain || strstr(err.message, "nested")));
	json_decref(plain);
	json_decref(message.tree);
	return 0;
}
