/* gpuctl kick */
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"
#include "proto/error.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { OPTION_NUMBER };
static const struct command_option options[] = {
	[OPTION_NUMBER] = { "number", NULL, "CLIENT is a client's number, as in the JSON and the metrics" },
	{ 0 },
};

static bool has_number(const json_t *client, const char *key, const char *word)
{
	char number[32];
	snprintf(number, sizeof number, "%.0f", number_at(client, key));
	return number_at(client, key) && strcmp(number, word) == 0;
}

/* Leaves in the list only the clients that are meant, which must be of one process. */
static int choose(json_t *clients, const char *word, bool by_number, gpujob_error *err)
{
	for (size_t i = json_array_size(clients); i-- > 0;) {
		const json_t *client = json_array_get(clients, i);
		bool meant = by_number ? has_number(client, "client", word)
				       : strcmp(text_at(client, "name"), word) == 0 ||
						 has_number(client, "pid", word);
		if (!meant)
			json_array_remove(clients, i);
	}
	if (!json_array_size(clients))
		return fail(err, -ENOENT, "no client has the %s '%.100s'; 'gpuctl status' lists them",
			    by_number ? "number" : "name or pid", word);

	/* The pid is 0 for any process that the daemon cannot see. */
	double pid = number_at(json_array_get(clients, 0), "pid");
	for (size_t i = 1; i < json_array_size(clients); i++)
		if (!pid || number_at(json_array_get(clients, i), "pid") != pid)
			return fail(err, -EINVAL,
				    "%zu clients answer to '%.100s', so none was kicked; give the pid of "
				    "one, or its --number",
				    json_array_size(clients), word);
	return 0;
}

static int kick(gpujob *self, const json_t *client, gpujob_error *err)
{
	int rc = ask(self,
		     json_pack("{s:s, s:O}", "request", "kick", "client", json_object_get(client, "client")),
		     NULL, err);
	if (rc < 0)
		return rc;
	printf("Kicked ");
	print_plain(stdout, text_at(client, "name"), INT_MAX);
	printf(" (pid %.0f).\n", number_at(client, "pid"));
	return 0;
}

static int run(const struct call *call)
{
	gpujob_error err;
	gpujob *self = NULL;
	json_t *status = NULL;
	int rc = query(call->socket, "status", &status, &err);
	json_t *clients = json_object_get(status, "clients");
	if (rc == 0)
		rc = choose(clients, call->arguments.word[0], call_text(call, OPTION_NUMBER), &err);
	if (rc == 0)
		rc = gpujob_connect(call->socket, "gpuctl kick", &self, &err);
	for (size_t i = 0; rc == 0 && i < json_array_size(clients); i++)
		rc = kick(self, json_array_get(clients, i), &err);
	gpujob_close(self);
	json_decref(status);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

const struct command kick_command = {
	.name = "kick",
	.arguments = "CLIENT",
	.least = 1,
	.most = 1,
	.summary = "disconnect a client and free what it holds",
	.details = "Disconnects the client with this name or pid, drops its jobs that have not started and "
		   "frees what it holds. Its process is not killed, and may connect again. A name that "
		   "several processes have is refused. Only root and the daemon's own user may do this.",
	.options = options,
	.run = run,
};
