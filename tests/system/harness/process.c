#include "tests/system/harness/process.h"
#include "tests/system/harness/require.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Criterion runs no clean-up after a crash or a timeout, so the kernel has to end the children. */
static pid_t fork_tied(void)
{
	pid_t pid = fork();
	require(pid >= 0);
	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

static unsigned threads_not(pid_t pid, const char *state);

/* AddressSanitizer's malloc hangs in a child if another thread was inside it at the fork. */
static void let_threads_settle(void)
{
	for (int looks = 0, calm = 0; looks < 1000 && calm < 3; looks++) {
		usleep(500);
		calm = threads_not(getpid(), "State:\tS") == 1 ? calm + 1 : 0;
	}
}

pid_t child_start(void (*body)(int number), int number)
{
	let_threads_settle();
	pid_t pid = fork_tied();
	if (pid == 0) {
		body(number);
		_exit(0);
	}
	return pid;
}

pid_t program_start(const char *const *argv, const char *log)
{
	int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	require(output >= 0);
	pid_t pid = fork_tied();
	if (pid == 0) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		closefrom(STDERR_FILENO + 1);
		unsetenv("BXFI_MAP"); /* Criterion's mark on a process that is a test */
		execvp(argv[0], (char *const *)argv);
		perror(argv[0]);
		_exit(127);
	}
	close(output);
	return pid;
}

int child_wait(pid_t pid)
{
	int status;
	require(waitpid(pid, &status, 0) == pid);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

void child_wait_stopped(pid_t pid)
{
	int status;
	require(waitpid(pid, &status, WUNTRACED) == pid);
	require(WIFSTOPPED(status));
}

char *read_file(const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(path, sizeof path, format, args);
	va_end(args);

	char *text = NULL;
	FILE *file = fopen(path, "re");
	bool found = file && getdelim(&text, &(size_t){ 0 }, '\0', file) > 0;
	if (file)
		fclose(file);
	if (!found) {
		free(text);
		text = strdup("");
	}
	require(text);
	return text;
}

static glob_t proc_entries(pid_t pid, const char *folder)
{
	char wanted[64];
	snprintf(wanted, sizeof wanted, "/proc/%d/%s/*", pid, folder);
	glob_t found = { 0 };
	glob(wanted, GLOB_NOSORT, NULL, &found);
	return found;
}

static unsigned threads_not(pid_t pid, const char *state)
{
	unsigned count = 0;
	glob_t threads = proc_entries(pid, "task");
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		char *status = read_file("%s/status", threads.gl_pathv[i]);
		count += *status && !strstr(status, state);
		free(status);
	}
	globfree(&threads);
	return count;
}

bool process_ended(pid_t pid)
{
	return threads_not(pid, "State:\tZ") == 0;
}

bool process_stopped(pid_t pid)
{
	return threads_not(pid, "State:\tT") == 0;
}

static uint64_t number_after(const char *text, const char *label)
{
	const char *found = strstr(text, label);
	return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static bool is_shared_memory(const char *path)
{
	return strstr(path, "/dev/shm/") || strstr(path, "/memfd:");
}

static void add_descriptors(pid_t pid, struct usage *usage)
{
	glob_t open = proc_entries(pid, "fd");
	usage->descriptors += open.gl_pathc;
	for (size_t i = 0; i < open.gl_pathc; i++) {
		char target[PATH_MAX] = "";
		struct stat file;
		if (readlink(open.gl_pathv[i], target, sizeof target - 1) > 0 && is_shared_memory(target) &&
		    stat(open.gl_pathv[i], &file) == 0)
			usage->shared_bytes += file.st_size;
		char protocol[32] = "";
		usage->network_sockets += getxattr(open.gl_pathv[i], "system.sockprotoname", protocol,
						   sizeof protocol - 1) > 0 &&
					  !strstr(protocol, "UNIX");
	}
	globfree(&open);
}

static void add_mappings(pid_t pid, struct usage *usage)
{
	char *maps = read_file("/proc/%d/maps", pid);
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		if (!is_shared_memory(line))
			continue;
		char *dash;
		uint64_t start = strtoull(line, &dash, 16);
		usage->shared_bytes += strtoull(dash + 1, NULL, 16) - start;
		usage->named_shared += !strstr(line, "(deleted)");
	}
	free(maps);
}

static void add_activity(pid_t pid, struct usage *usage)
{
	glob_t threads = proc_entries(pid, "task");
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		char *status = read_file("%s/status", threads.gl_pathv[i]);
		usage->wakeups += number_after(status, "\nvoluntary_ctxt_switches:") +
				  number_after(status, "\nnonvoluntary_ctxt_switches:");
		free(status);
	}
	globfree(&threads);

	/* User and system time are the 12th and 13th fields after the name. */
	char *stat = read_file("/proc/%d/stat", pid);
	const char *field = strrchr(stat, ')');
	for (int i = 1; i <= 13 && field && (field = strchr(field + 1, ' ')); i++)
		if (i >= 12)
			usage->ticks += strtoull(field, NULL, 10);
	free(stat);
}

void process_usage(pid_t pid, struct usage *usage)
{
	add_descriptors(pid, usage);
	add_mappings(pid, usage);
	add_activity(pid, usage);
	char *status = read_file("/proc/%d/status", pid);
	usage->private_bytes += number_after(status, "\nRssAnon:") * 1024;
	free(status);
}
