#include "client/gpuctl/query.h"

#include "proto/error.h"

#include <stdlib.h>
#include <string.h>

int query(const char *socket, const char *topic, json_t **out, gpujob_error *err)
{
	char *text;
	int rc = gpujob_query(socket, topic, &text, err);
	return rc < 0 ? rc : reply_parse(text, topic, out, err);
}

int reply_parse(char *text, const char *topic, json_t **out, gpujob_error *err)
{
	json_error_t problem;
	json_t *reply = json_loads(text, 0, &problem);
	free(text);
	if (!reply)
		return fail(err, -EPROTO, "the daemon's %s is not JSON: %s", topic, problem.text);
	json_object_del(reply, "id");
	*out = reply;
	return 0;
}

int ask(gpujob *client, json_t *request, json_t **out, gpujob_error *err)
{
	char *sent = json_dumps(request, JSON_COMPACT), *text = NULL;
	json_decref(request);
	int rc = sent ? gpujob_request(client, sent, -1, &text, err)
		      : fail(err, -ENOMEM, "no memory for a request");
	free(sent);
	if (rc == 0 && out)
		return reply_parse(text, "reply", out, err);
	free(text);
	return rc;
}

int find_kernel(const json_t *reply, const char *name, const json_t **out, gpujob_error *err)
{
	size_t i;
	const json_t *kernel;
	json_array_foreach(json_object_get(reply, "kernels"), i, kernel) {
		if (strcmp(text_at(kernel, "name"), name) == 0) {
			*out = kernel;
			return 0;
		}
	}
	return fail(err, -ENOENT, "there is no kernel '%.100s'; 'gpuctl kernels' lists them", name);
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
