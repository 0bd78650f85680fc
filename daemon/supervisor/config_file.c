#include "daemon/supervisor/config_file.h"

#include <jansson.h>
#include <string.h>

#include "proto/utf8.h"

enum { MAX_FILE_SIZE = 1 << 16 };

struct reading {
	const char *path;
	char text[MAX_FILE_SIZE + 1];
	const char *cursor; /* at the key being read, since jansson keeps the order but not the places */
	struct setting_texts *texts;
	struct error *err;
};

static unsigned advance_to_key(struct reading *reading, const char *key)
{
	char quoted[128];
	snprintf(quoted, sizeof quoted, "\"%s\"", key);
	const char *found = strstr(reading->cursor, quoted);
	reading->cursor = found ? found + 1 : reading->cursor;
	unsigned line = 1;
	for (const char *byte = reading->text; byte < reading->cursor; byte++)
		line += *byte == '\n';
	return line;
}

static int read_value(struct reading *reading, unsigned line, const char *name, const json_t *value)
{
	size_t i = 0;
	while (i < setting_count && strcmp(settings[i].name, name) != 0)
		i++;
	if (i == setting_count)
		return fail(reading->err, -EINVAL, "%s:%u: %s: is not a setting; `gpujobd --help` lists them",
			    reading->path, line, name);
	if (reading->texts->of[i])
		return fail(reading->err, -EINVAL, "%s:%u: %s: is set twice", reading->path, line, name);

	char *text = json_is_string(value) ? strdup(json_string_value(value))
					   : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	reading->texts->of[i] = text;
	const char *expected = text && (json_is_string(value) || json_is_number(value))
				       ? setting_apply(&settings[i], text)
				       : "a string or a number";
	if (expected)
		return fail(reading->err, -EINVAL, "%s:%u: %s \"%s\": expected %s", reading->path, line, name,
			    text ? text : "", expected);
	return 0;
}

static bool starts_a_setting(const char *prefix)
{
	for (size_t i = 0; i < setting_count; i++)
		if (strncmp(settings[i].name, prefix, strlen(prefix)) == 0)
			return true;
	return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): the names of the settings bound the depth */
static int read_object(struct reading *reading, const char *prefix, json_t *object)
{
	const char *key;
	json_t *value;
	json_object_foreach(object, key, value) {
		char name[128];
		snprintf(name, sizeof name, "%s%s.", prefix, key);
		unsigned line = advance_to_key(reading, key);
		bool is_group = json_is_object(value) && starts_a_setting(name);
		if (!is_group)
			snprintf(name, sizeof name, "%s%s", prefix, key);
		int rc =
			is_group ? read_object(reading, name, value) : read_value(reading, line, name, value);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int config_file_read(const char *path, struct setting_texts *texts, struct error *err)
{
	struct reading reading = { .path = path, .texts = texts, .err = err };
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(reading.text, 1, MAX_FILE_SIZE, file) : 0;
	int rc = !file || ferror(file) ? fail(err, last_error(), "%s: cannot read it: %m", path) : 0;
	if (file)
		fclose(file);
	if (rc < 0)
		return rc;
	if (size == MAX_FILE_SIZE)
		return fail(err, -EFBIG, "%s: is too long for a file of settings; the limit is %d bytes",
			    path, MAX_FILE_SIZE);

	reading.cursor = reading.text + byte_order_mark_size(reading.text, size);
	json_error_t problem;
	json_t *json = json_loadb(reading.cursor, size - (size_t)(reading.cursor - reading.text),
				  JSON_REJECT_DUPLICATES, &problem);
	if (!json)
		return fail(err, -EINVAL,
			    "%s:%d:%d: not valid JSON, which has no comments or trailing commas: %s", path,
			    problem.line, problem.column, problem.text);
	rc = json_is_object(json) ? read_object(&reading, "", json)
				  : fail(err, -EINVAL, "%s: must hold a JSON object", path);
	json_decref(json);
	return rc;
}
