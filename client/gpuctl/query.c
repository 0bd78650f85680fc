#include "client/gpuctl/query.h"

#include "proto/error.h"

#include <stdlib.h>

int query(const char *socket, const char *topic, json_t **out, gpujob_error *err)
{
	char *text;
	int rc = gpujob_query(socket, topic, &text, err);
	if (rc < 0)
		return rc;
	json_error_t problem;
	json_t *reply = json_loads(text, 0, &problem);
	free(text);
	if (!reply)
		return fail(err, -EPROTO, "the daemon's %s is not JSON: %s", topic, problem.text);
	json_object_del(reply, "id");
	*out = reply;
	return 0;
}

const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
	putchar('\n');
}
