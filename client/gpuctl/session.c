#include "client/gpuctl/session.h"

#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"
#include "proto/error.h"
#include "proto/protocol.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

/* A system daemon that is stopped, or closed to this user, still counts: it may want the GPUs back at any
 * moment, and a private daemon would hide the fault. */
static bool system_daemon_installed(void)
{
	if (access(gpujob_socket_path(NULL), F_OK) == 0 || errno != ENOENT)
		return true;
	if (access("/run/systemd/system", F_OK) != 0)
		return false;
	glob_t units;
	int rc = glob("{/etc,/lib,/usr/lib,/usr/local/lib}/systemd/system/gpujob*.service", GLOB_BRACE, NULL,
		      &units);
	globfree(&units);
	return rc == 0;
}

static int start_private(struct private_daemon *daemon, gpujob_error *err)
{
	/* A pool saves time only for regions that are asked for again and again. */
	const struct private_daemon_options options = { .args = (const char *const[]){ "--pool", "none",
										       NULL } };
	json_t *status = NULL;
	int rc = private_daemon_start(&options, daemon, err);
	if (rc == 0)
		rc = query(daemon->socket, "status", &status, err);
	if (rc < 0)
		return rc;

	const json_t *device = json_array_get(json_object_get(status, "devices"), 0);
	say("no daemon is named or installed, so a private one was started (%s)", text_at(device, "backend"));
	if (*text_at(status, "note"))
		say("%s", text_at(status, "note"));
	json_decref(status);
	return 0;
}

int session_open(struct session *session, const char *socket, const char *name, gpujob_error *err)
{
	const char *variable = getenv(PROTOCOL_SOCKET_VARIABLE);
	*session = (struct session){ 0 };
	bool named = socket || (variable && *variable), installed = !named && system_daemon_installed();
	if (!named && !installed) {
		int rc = start_private(&session->daemon, err);
		if (rc < 0)
			return rc;
		socket = session->daemon.socket;
	}
	int rc = gpujob_connect(socket, name, &session->client, err);
	if (installed && (rc == -ENOENT || rc == -ECONNREFUSED))
		return fail(err, rc,
			    "the gpujob service is installed but not running: start it with `sudo systemctl "
			    "start gpujob`, or name another daemon with --socket");
	return rc;
}

void session_close(struct session *session)
{
	gpujob_close(session->client);
	session->client = NULL;
	private_daemon_stop(&session->daemon);
}
