/* The jobs of a stream differ only in their integers, and parsing one costs more than all the rest of its
 * trip. So a job's form, which is its text with every integer 0, is parsed once and then filled in. */
#include "daemon/supervisor/message.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "proto/protocol.h"

enum { MAX_FORMS = 64, MAX_FORM_LENGTH = 4096 };

struct form {
	char text[MAX_FORM_LENGTH];
	json_int_t integers[MAX_FORM_LENGTH];
	size_t length, integer_count;
};

/* From a form's text to a list of its tree and then the integers in that, in the order of the text. */
static json_t *forms;

static const bool is_structure[256] = { ['"'] = 1, [','] = 1, ['['] = 1, [']'] = 1, ['{'] = 1, ['}'] = 1 };

/* `at` is on the opening quote. */
static const char *past_string(const char *at, const char *end)
{
	for (at++; at < end; at++)
		if (*at == '"')
			return at + 1;
		else if (*at == '\\' && ++at == end)
			break;
	return end;
}

static int malformed(size_t offset, const json_error_t *problem, struct error *err)
{
	return fail(err, -EINVAL, "message: malformed JSON at byte %zu: %s",
		    offset + (size_t)problem->position, problem->text);
}

/* ---- the message ---- */

/* Finds the jobs and counts them, whether or not they are JSON. Returns false if it is nested too deep. */
static bool outline(const char *at, const char *end, struct message *message)
{
	static const char key[] = "\"jobs\"";
	bool named_jobs = false;
	for (int depth = 0; at < end; at++) {
		if (!is_structure[(unsigned char)*at])
			continue;
		bool in_jobs = message->next_job && !message->jobs_end;
		if (*at == '"') {
			const char *past = past_string(at, end);
			if (depth == 1)
				named_jobs = past - at == sizeof key - 1 && !memcmp(at, key, sizeof key - 1);
			at = past - 1;
		} else if (*at == '[' || *at == '{') {
			if (++depth > PROTOCOL_MAX_NESTING)
				return false;
			if (depth == 2 && named_jobs && *at == '[' && !message->next_job)
				message->next_job = at + 1;
		} else if (*at == ']' || *at == '}') {
			if (--depth == 1 && in_jobs)
				message->jobs_end = at;
		} else if (*at == ',' && depth == 2 && in_jobs) {
			message->job_count++;
		}
	}
	if (message->next_job && message->jobs_end) /* the last has no comma */
		message->job_count +=
			message->next_job + strspn(message->next_job, " \t\r\n") < message->jobs_end;
	return true;
}

int message_parse(const char *text, size_t size, struct message *message, struct error *err)
{
	*message = (struct message){ .text = text };
	if (size > PROTOCOL_MAX_MESSAGE)
		return fail(err, -EMSGSIZE,
			    "message: has %zu bytes and the limit is %d; send fewer jobs at a time", size,
			    PROTOCOL_MAX_MESSAGE);
	if (!outline(text, text + size, message))
		return fail(err, -EINVAL, "message: its JSON is nested more than %d deep",
			    PROTOCOL_MAX_NESTING);

	size_t before = message->jobs_end ? (size_t)(message->next_job - text) : size;
	size_t skipped = message->jobs_end ? (size_t)(message->jobs_end - message->next_job) : 0;
	char *rest = allocate(size - skipped + 1);
	memcpy(mempcpy(rest, text, before), text + before + skipped, size - before - skipped);
	json_error_t problem;
	message->tree = json_loadb(rest, size - skipped, JSON_REJECT_DUPLICATES, &problem);
	free(rest);
	if (!message->tree)
		return malformed((size_t)problem.position > before ? skipped : 0, &problem, err);
	if (!message->jobs_end) /* the key may have been spelled with escapes */
		message->job_count = json_array_size(json_object_get(message->tree, "jobs"));
	return 0;
}

/* ---- its jobs ---- */

static bool is_in_number(char letter)
{
	return (letter >= '0' && letter <= '9') || letter == '-' || letter == '+' || letter == '.' ||
	       letter == 'e' || letter == 'E';
}

/* Whether the number is an integer that JSON allows and that fits. */
static bool read_integer(const char *at, const char *end, json_int_t *value)
{
	int sign = *at == '-' ? -1 : 1;
	at += sign < 0;
	if (at == end || (*at == '0' && end - at > 1))
		return false;
	for (*value = 0; at < end; at++)
		if (*at < '0' || *at > '9' || __builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, sign * (*at - '0'), value))
			return false;
	return true;
}

/* Returns the job's end. A length above MAX_FORM_LENGTH means that the form did not fit. */
static const char *read_form(const char *at, const char *end, struct form *form)
{
	size_t length = 0, integers = 0;
	for (int depth = 0; at < end && (depth || *at != ',');) {
		const char *past = at + 1;
		bool fits = length < MAX_FORM_LENGTH;
		if (*at == '"') {
			past = past_string(at, end);
		} else if (*at == '-' || (*at >= '0' && *at <= '9')) {
			while (past < end && is_in_number(*past))
				past++;
			if (fits && read_integer(at, past, &form->integers[integers])) {
				integers++;
				form->text[length++] = '0';
				at = past;
			}
		} else {
			depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
		}
		for (; at < past; at++, length++)
			form->text[length % MAX_FORM_LENGTH] = *at;
	}
	form->length = length;
	form->integer_count = integers;
	return at;
}

static void list_integers(json_t *json, json_t *list) /* NOLINT(misc-no-recursion): the nesting is limited */
{
	const char *key;
	size_t index;
	json_t *member;
	if (json_is_integer(json))
		json_array_append(list, json);
	json_object_foreach(json, key, member)
		list_integers(member, list);
	json_array_foreach(json, index, member)
		list_integers(member, list);
}

static json_t *parse_job(const char *text, size_t length, json_error_t *problem)
{
	return json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, problem);
}

/* The form's entry in `forms`, or NULL if it is not JSON. */
static json_t *know_form(const struct form *form)
{
	json_t *entry = json_object_getn(forms, form->text, form->length);
	json_t *tree = entry ? NULL : parse_job(form->text, form->length, NULL);
	if (!tree)
		return entry;
	if (json_object_size(forms) % MAX_FORMS == 0) {
		json_decref(forms);
		forms = json_object();
	}
	entry = json_pack("[o]", tree);
	list_integers(tree, entry);
	if (json_array_size(entry) != 1 + form->integer_count ||
	    json_object_setn_new_nocheck(forms, form->text, form->length, entry) < 0)
		log_fatal("out of memory");
	return entry;
}

json_t *message_next_job(struct message *message, struct error *err)
{
	if (!message->jobs_end)
		return json_incref(
			json_array_get(json_object_get(message->tree, "jobs"), message->jobs_read++));

	static struct form form;
	const char *start = message->next_job, *end = read_form(start, message->jobs_end, &form);
	message->next_job = end + 1;
	const json_t *entry = form.length <= MAX_FORM_LENGTH ? know_form(&form) : NULL;
	if (entry) {
		for (size_t i = 0; i < form.integer_count; i++)
			json_integer_set(json_array_get(entry, 1 + i), form.integers[i]);
		return json_incref(json_array_get(entry, 0));
	}
	json_error_t problem;
	json_t *job = parse_job(start, (size_t)(end - start), &problem);
	if (!job)
		malformed((size_t)(start - message->text), &problem, err);
	return job;
}
