#include "daemon/supervisor/inspect.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/manifest.h"
#include "daemon/plugin.h"
#include "daemon/supervisor/child.h"
#include "daemon/supervisor/config.h"
#include "kernels/table.h"
#include "proto/clock.h"
#include "proto/fields.h"

/* ---- the inspector: reads the plugin from its standard input, and reports to a file as JSON ---- */

static json_t *examine(void)
{
	struct plugin *plugin;
	struct error err;
	if (plugin_open(STDIN_FILENO, &plugin, &err) < 0)
		return error_to_json(&err);
	size_t built_in = kernel_count();
	kernel_family_add(&plugin->family);
	manifests_load();
	json_t *manifests = manifests_to_json(built_in);
	plugin_close(plugin); /* its destructors run too */
	return manifests;
}

int inspector_main(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "gpujobd-inspect");
	char *report = json_dumps(examine(), JSON_COMPACT);
	_exit(report && dprintf(CHILD_FD, "%s", report) > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* ---- the supervisor's side ---- */

static struct inspection {
	pid_t pid;
	int report;
	sd_event_source *timer;
	bool late;
	inspection_handler *handler;
} inspection;

static int on_timeout(sd_event_source *timer, uint64_t time, void *data)
{
	inspection.late = true;
	kill(inspection.pid, SIGKILL);
	return 0;
}

static json_t *take_report(void)
{
	size_t size = (size_t)lseek(inspection.report, 0, SEEK_END);
	char *text = allocate(size + 1);
	json_t *report = pread(inspection.report, text, size, 0) > 0 ? json_loads(text, 0, NULL) : NULL;
	free(text);
	close(inspection.report);
	return report;
}

static int on_inspector_exit(sd_event_source *source, const siginfo_t *info, void *data)
{
	json_t *report = take_report();
	sd_event_source_disable_unref(inspection.timer);
	sd_event_source_unref(source);
	if (json_is_array(report)) {
		inspection.handler(report, NULL);
		return 0;
	}

	struct error failure;
	if (report)
		error_from_json(report, &failure);
	else if (inspection.late)
		fail(&failure, -ETIME,
		     "it did not open within %g s (--start-timeout): look at its constructors",
		     (double)config.start_timeout_ns / SECOND);
	else
		fail(&failure, -ENOEXEC,
		     "a process that opened it %s: look at its constructors and destructors",
		     child_fate(info).text);
	json_decref(report);
	inspection.handler(NULL, &failure);
	return 0;
}

int inspection_start(int plugin, inspection_handler *handler, struct error *err)
{
	int fd = memfd_create("gpujob-report", MFD_CLOEXEC);
	pid_t pid = fd < 0 ? last_error() : child_spawn(INSPECTOR_FLAG, plugin, fd);
	if (pid < 0) {
		supervisor_close(fd);
		return fail(err, pid, "cannot start a process to open it: %s", strerror(-pid));
	}
	inspection = (struct inspection){ pid, fd, .handler = handler };
	child_watch(pid, WEXITED, on_inspector_exit, NULL);
	supervisor_after(&inspection.timer, config.start_timeout_ns, on_timeout, NULL);
	return 0;
}
