/* gpuctl status */
#include "client/gpuctl/command.h"
#include "client/gpuctl/operate/overview.h"
#include "client/gpuctl/query.h"

#include <stdlib.h>

enum { OPTION_JSON };
static const struct command_option options[] = { [OPTION_JSON] = JSON_OPTION, { 0 } };

static int run(const struct call *call)
{
	gpujob_error err;
	json_t *status;
	if (query(call->socket, "status", &status, &err) < 0)
		return failure(&err);

	bool healthy = json_is_true(json_object_get(status, "healthy"));
	if (call_text(call, OPTION_JSON)) {
		print_json(status);
	} else {
		overview_print_daemon(status);
		overview_print_clients(json_object_get(status, "clients"), ORDER_NAME);
	}
	json_decref(status);
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command status_command = {
	.name = "status",
	.summary = "show the daemon's health, devices, pools and clients",
	.details =
		"Shows the daemon's health, devices, pools and published queues, and each client's memory, "
		"jobs in flight (DEPTH), rates, latency from submission to completion (P50, P99) and failed "
		"jobs. Submissions that met a full queue (REFUSED) and replaced workers (RESTARTS) appear "
		"once there are any. The exit status is 1 if the daemon is absent or unhealthy.",
	.options = options,
	.run = run,
};
