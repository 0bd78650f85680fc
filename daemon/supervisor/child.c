#include "daemon/supervisor/child.h"

#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"

pid_t child_spawn(const char *flag, int input, int fd)
{
	char *const argv[] = { "gpujobd", (char *)flag, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	if (input >= 0)
		posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, fd, CHILD_FD);
	posix_spawn_file_actions_addclosefrom_np(&actions, CHILD_FD + 1);
	pid_t pid;
	int cause = posix_spawn(&pid, "/proc/self/exe", &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return cause ? -cause : pid;
}

void child_watch(pid_t pid, int changes, sd_event_child_handler_t handler, void *data)
{
	sd_event_source *source;
	int rc = sd_event_add_child(supervisor.loop, &source, pid, changes, handler, data);
	if (rc >= 0)
		rc = sd_event_source_set_enabled(source, SD_EVENT_ON);
	if (rc < 0)
		log_fatal("cannot watch a process: %s", strerror(-rc));
}

struct child_fate child_fate(const siginfo_t *info)
{
	struct child_fate fate;
	const char *signal = sigabbrev_np(info->si_status);
	if (info->si_code == CLD_EXITED)
		snprintf(fate.text, sizeof fate.text, "exited with status %d", info->si_status);
	else
		snprintf(fate.text, sizeof fate.text, "was killed by SIG%s", signal ? signal : "RT");
	return fate;
}
