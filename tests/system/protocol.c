/* Malformed messages over ZeroMQ get the answers that docs/protocol.md promises. */
#include "tests/system/harness/harness.h"
#include "tests/system/harness/raw.h"

struct mistake {
	const char *text, *code, *named;
};

static void require_answer(json_t *answer, struct mistake mistake)
{
	const char *code = json_string_value(json_at(answer, "error.code"));
	const char *message = json_string_value(json_at(answer, "error.message"));
	require_that(code && message, "%.200s was accepted", mistake.text);
	require_that(strcmp(code, mistake.code) == 0 && strstr(message, mistake.named),
		     "%.200s got %s \"%s\", not %s naming %s", mistake.text, code, message, mistake.code,
		     mistake.named);
}

static long long handle_in(json_t *reply)
{
	require(json_is_integer(json_at(reply, "handle")));
	return json_integer_value(json_at(reply, "handle"));
}

static void require_no_harm(void)
{
	handle_in(raw_ask("'request': 'buffer', 'size': 64"));
	raw_close();
	require_service(client_new("bystander"));
	require_eq(status_number("devices.0.restarts"), 0);
}

SystemTest(protocol, text_that_is_not_a_json_object)
{
	static const char *const texts[] = {
		"",
		"status",
		"{\"request\": \"status\"",
		"{\"request\": \"status\"} x",
		"[1, 2]",
		"42",
		"{\"request\": \"\xff\xfe\"}",
		"{\"request\": \"sta\\u0000tus\"}",
		"{\"id\": 99999999999999999999}",
	};
	static char huge[MIB + 1];
	daemon_start();
	raw_connect();
	for (size_t i = 0; i < COUNT(texts); i++) {
		raw_send(texts[i], strlen(texts[i]));
		require_answer(raw_receive(), (struct mistake){ texts[i], "EINVAL", "JSON" });
	}
	memset(huge, '[', sizeof huge);
	raw_send(huge, MIB);
	require_answer(raw_receive(), (struct mistake){ "deep nesting", "EINVAL", "JSON" });
	raw_send(huge, MIB + 1);
	require_answer(raw_receive(), (struct mistake){ "a message above the limit", "EMSGSIZE", "" });
	require_no_harm();
}

SystemTest(protocol, a_request_with_a_bad_field)
{
	static const struct mistake mistakes[] = {
		{ "'size': 64", "EINVAL", "request" },
		{ "'request': 7", "EINVAL", "request" },
		{ "'request': 'dance'", "EINVAL", "dance" },
		{ "'request': 'hello', 'name': []", "EINVAL", "name" },
		{ "'request': 'region'", "EINVAL", "size" },
		{ "'request': 'region', 'size': -1", "EINVAL", "size" },
		{ "'request': 'region', 'size': 1.5", "EINVAL", "size" },
		{ "'request': 'region', 'size': '64'", "EINVAL", "size" },
		{ "'request': 'region', 'size': 64, 'colour': 1", "EINVAL", "colour" },
		{ "'request': 'buffer', 'size': 64, 'device': 99", "ENOENT", "device" },
		{ "'request': 'queue', 'transport': 'pigeon'", "EINVAL", "transport" },
		{ "'request': 'queue', 'depth': -4", "EINVAL", "depth" },
		{ "'request': 'free'", "EINVAL", "handle" },
		{ "'request': 'submit', 'jobs': []", "EINVAL", "queue" },
	};
	daemon_start();
	raw_connect();
	for (size_t i = 0; i < COUNT(mistakes); i++) {
		json_t *reply = raw_ask("'id': %zu, %s", i + 1, mistakes[i].text);
		require_answer(reply, mistakes[i]);
		require_eq(json_integer_value(json_at(reply, "id")), i + 1);
	}
	require_no_harm();
}

SystemTest(protocol, a_malformed_job_completes_in_order_between_its_neighbours)
{
	daemon_start();
	raw_connect();
	long long queue = handle_in(raw_ask("'request': 'queue'"));
	const char *a = format("{'handle': %lld}", handle_in(raw_ask("'request': 'buffer', 'size': 64")));
	const char *b = format("{'handle': %lld}", handle_in(raw_ask("'request': 'buffer', 'size': 64")));
	const char *affine = format("'op': 'kernel', 'kernel': 'memory.affine', 'args': {'in': %s", a);
	const struct mistake mistakes[] = {
		{ "'size': 4", "EINVAL", "op" },
		{ "'op': 'dance'", "EINVAL", "op" },
		{ "'op': 'nop', 'colour': 1", "EINVAL", "colour" },
		{ format("'op': 'copy', 'to': %s, 'size': 4", a), "EINVAL", "from" },
		{ format("'op': 'copy', 'to': %s, 'from': %s", a, b), "EINVAL", "size" },
		{ format("'op': 'copy', 'to': {'handle': 'x'}, 'from': %s, 'size': 4", b), "EINVAL",
		  "handle" },
		{ format("'op': 'copy', 'to': %s, 'from': %s, 'shape': [1, 1, 1, 1, 1, 1]", a, b), "EINVAL",
		  "shape" },
		{ format("'op': 'fill', 'to': %s, 'size': 4, 'item': 'xyz'", a), "EINVAL", "item" },
		{ "'op': 'kernel', 'kernel': 'nothing', 'args': {}", "ENOENT", "nothing" },
		{ "'op': 'kernel', 'kernel': 'memory.sum', 'args': 3", "EINVAL", "args" },
		{ format("%s, 'out': %s, 'scale': 'two'}", affine, b), "EINVAL", "scale" },
		{ format("%s, 'out': %s, 'scale': 2, 'colour': 1}", affine, b), "EINVAL", "colour" },
	};
	for (size_t i = 0; i < COUNT(mistakes); i++) {
		json_t *event =
			raw_ask("'request': 'submit', 'queue': %lld, "
				"'jobs': [{'tag': 0, 'op': 'nop'}, {'tag': 1, %s}, {'tag': 2, 'op': 'nop'}]",
				queue, mistakes[i].text);
		for (size_t tag = 0, index = 0; tag < 3; tag++, index++) {
			if (index == json_array_size(json_at(event, "jobs")) && index > 0) {
				event = raw_receive();
				index = 0;
			}
			json_t *job = json_array_get(json_at(event, "jobs"), index);
			require_that(job, "%s got no completion", mistakes[i].text);
			require_eq(json_integer_value(json_at(job, "tag")), tag);
			if (tag == 1)
				require_answer(job, mistakes[i]);
			else
				require(!json_at(job, "error"));
		}
	}
	require_no_harm();
}

SystemTest(protocol, a_submit_that_does_not_fit_is_refused_whole)
{
	daemon_start();
	raw_connect();
	long long queue = handle_in(raw_ask("'request': 'queue', 'depth': 2"));
	require_answer(raw_ask("'request': 'submit', 'queue': %lld, "
			       "'jobs': [{'op': 'nop'}, {'op': 'nop'}, {'op': 'nop'}]",
			       queue),
		       (struct mistake){ "three jobs in two slots", "EAGAIN", "queue" });
	json_t *event =
		raw_ask("'request': 'submit', 'queue': %lld, 'jobs': [{'op': 'nop', 'tag': -5}]", queue);
	require_eq(json_integer_value(json_at(event, "jobs.0.tag")), -5);
	require_no_harm();
}

/* The tags of the next `count` completions, as text. */
static const char *tags_completed(json_t *event, size_t count)
{
	const char *tags = "";
	for (;; event = raw_receive()) {
		size_t index;
		json_t *job;
		require_that(json_at(event, "jobs"), "%s",
			     json_string_value(json_at(event, "error.message")));
		json_array_foreach(json_at(event, "jobs"), index, job) {
			require(!json_at(job, "error"));
			tags = format("%s %lld", tags, json_integer_value(json_at(job, "tag")));
			if (--count == 0)
				return tags;
		}
	}
}

SystemTest(protocol, jobs_mean_the_same_however_they_are_written)
{
	daemon_start();
	raw_connect();
	long long queue = handle_in(raw_ask("'request': 'queue'"));
	const char *submit = format("'request': 'submit', 'queue': %lld", queue);
	json_t *event = raw_ask("'jobs'\n:\t[ {'op':'nop','tag':7},{'op':'nop','tag':-9223372036854775808},"
				"{'op':'nop','tag':9223372036854775807},{'tag':-0,'\\u006fp':'nop'}\r\n], %s",
				submit);
	require(strcmp(tags_completed(event, 4), " 7 -9223372036854775808 9223372036854775807 0") == 0);
	event = raw_ask("%s, '\\u006aobs': [{'op':'nop','tag':1}, {'op':'nop','tag':2}]", submit);
	require(strcmp(tags_completed(event, 2), " 1 2") == 0);

	const char *spacious = format("{\"request\": \"submit\", \"token\": \"%s\", \"queue\": %lld, "
				      "\"jobs\": [{\"op\": \"nop\", %5000s \"tag\": 3}]}",
				      raw_token(), queue, "");
	raw_send(spacious, strlen(spacious));
	require(strcmp(tags_completed(raw_receive(), 1), " 3") == 0);
	require_no_harm();
}

SystemTest(protocol, a_submit_with_a_job_that_is_not_json_is_refused_whole)
{
	static const char *const jobs[] = { "{'op':'nop','tag':01}",
					    "{'op':'nop','tag':9223372036854775808}",
					    "{'op':'nop','tag':1,'tag':1}",
					    "{'op':'nop'} 1",
					    "{'op':'nop']",
					    "" };
	daemon_start();
	raw_connect();
	const char *submit =
		format("'request': 'submit', 'queue': %lld", handle_in(raw_ask("'request': 'queue'")));
	for (size_t i = 0; i < COUNT(jobs); i++)
		require_answer(raw_ask("%s, 'jobs': [{'op':'nop','tag':1},%s]", submit, jobs[i]),
			       (struct mistake){ jobs[i], "EINVAL", "malformed JSON" });
	require_eq(json_integer_value(json_at(raw_ask("%s, 'id': 1, 'jobs': [ ]", submit), "submitted")), 0);
	require_no_harm();
}

SystemTest(protocol, only_the_owner_can_free_or_submit)
{
	daemon_start();
	raw_connect();
	gpujob *owner = client_new("owner");
	long long region = (long long)gpujob_all(region_new(owner, 4096)).handle;
	require_answer(raw_ask("'request': 'free', 'handle': %lld", region),
		       (struct mistake){ "freeing another's region", "EPERM", "handle" });
	require_eq(status_number("region_bytes"), 4096);

	/* Handles are not secret, so a client may well know the number of another's queue. */
	long long queue = handle_in(raw_ask("'request': 'queue'"));
	const char *old_request = format("{\"request\": \"queue\", \"token\": \"%s\"}", raw_token());
	raw_close();
	raw_connect();
	require(json_at(raw_ask("'request': 'submit', 'queue': %lld, 'jobs': [{'op': 'nop'}]", queue),
			"error"));

	eventually(status_number("devices.0.queues") == 0);
	raw_send(old_request, strlen(old_request));
	require_answer(raw_receive(), (struct mistake){ "the token of a closed link", "ESTALE", "token" });
	const char *anonymous = "{\"request\": \"queue\"}";
	raw_send(anonymous, strlen(anonymous));
	require_answer(raw_receive(), (struct mistake){ anonymous, "EINVAL", "token" });
	require_no_harm();
}
