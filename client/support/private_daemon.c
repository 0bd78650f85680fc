#include "client/support/private_daemon.h"

#include "client/support/program.h"
#include "proto/error.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START_TIMEOUT_MS = 120000, STOP_TIMEOUT_MS = 20000, START_POLL_MS = 20, EXEC_FAILED = 127 };

/* All that the child needs, made before fork() because a threaded parent's child may not allocate. */
struct launch {
	char program[PATH_MAX];
	char notify_variable[128];
	const char *first_word, **argv, **envp;
	int notify_fd, log_fd;
};

static int make_folder(struct private_daemon *daemon, gpujob_error *err)
{
	/* A socket's path has only 107 bytes, so a long $TMPDIR will not do. */
	const char *parent = getenv("TMPDIR");
	if (!parent || parent[0] != '/' || strlen(parent) + sizeof "/gpujob-XXXXXX" > sizeof daemon->folder)
		parent = "/tmp";
	snprintf(daemon->folder, sizeof daemon->folder, "%s/gpujob-XXXXXX", parent);
	if (!mkdtemp(daemon->folder)) {
		daemon->folder[0] = '\0';
		return fail(err, last_error(),
			    "cannot make a folder in %s for a private daemon: %s; set TMPDIR", parent,
			    strerror(errno));
	}
	snprintf(daemon->socket, sizeof daemon->socket, "%s/gpujob.sock", daemon->folder);
	return 0;
}

static void remove_folder(const char *path)
{
	DIR *folder = opendir(path);
	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));)
		unlinkat(dirfd(folder), entry->d_name, 0);
	closedir(folder);
	rmdir(path);
}

static size_t list_length(const char *const *list)
{
	size_t length = 0;
	while (list && list[length])
		length++;
	return length;
}

static const char **append(const char **end, const char *const *list)
{
	while (list && *list)
		*end++ = *list++;
	return end;
}

/* These describe the caller's own service manager, and would mislead the daemon. */
static bool is_service_variable(const char *variable)
{
	static const char *const prefixes[] = { "NOTIFY_SOCKET=", "LISTEN_", "WATCHDOG_", "JOURNAL_STREAM=" };
	for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
		if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static int prepare(struct launch *launch, const struct private_daemon *daemon,
		   const struct private_daemon_options *options, gpujob_error *err)
{
	/* The address is abstract, so it leaves no file, and as unique as the folder whose name it has. */
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", daemon->folder);
	snprintf(launch->notify_variable, sizeof launch->notify_variable, "NOTIFY_SOCKET=@%s",
		 daemon->folder);
	launch->notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (launch->notify_fd < 0 ||
	    bind(launch->notify_fd, (struct sockaddr *)&address,
		 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) < 0)
		return fail(err, last_error(), "cannot listen for a private daemon: %s", strerror(errno));
	if (!options->show_log) {
		launch->log_fd = memfd_create("gpujobd-log", MFD_CLOEXEC);
		if (launch->log_fd < 0)
			return fail(err, last_error(), "cannot keep a private daemon's log: %s",
				    strerror(errno));
	}

	if (options->program)
		snprintf(launch->program, sizeof launch->program, "%s", options->program);
	else
		program_find("gpujobd", launch->program);
	const char *const command[] = { launch->program, "--socket", daemon->socket, NULL };
	launch->first_word = list_length(options->launcher) ? options->launcher[0] : launch->program;
	size_t words = list_length(options->launcher) + list_length(command) + list_length(options->args);
	launch->argv = (const char **)calloc(words + 1, sizeof *launch->argv);
	launch->envp =
		(const char **)calloc(list_length((const char *const *)environ) + 2, sizeof *launch->envp);
	if (!launch->argv || !launch->envp)
		return fail(err, -ENOMEM, "no memory to start a private daemon");
	append(append(append(launch->argv, options->launcher), command), options->args);
	const char **end = launch->envp;
	*end++ = launch->notify_variable;
	for (char **variable = environ; variable && *variable; variable++)
		if (!is_service_variable(*variable))
			*end++ = *variable;
	return 0;
}

static _Noreturn void become_daemon(const struct launch *launch, pid_t parent)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGTERM, SIG_DFL);
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (launch->log_fd >= 0)
		dup2(launch->log_fd, STDERR_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	if (getppid() == parent)
		execvpe(launch->first_word, (char *const *)launch->argv, (char *const *)launch->envp);
	_exit(EXEC_FAILED);
}

static int explain_exit(const struct launch *launch, int status, gpujob_error *err)
{
	char tail[200] = "";
	off_t size = launch->log_fd < 0 ? 0 : lseek(launch->log_fd, 0, SEEK_END), room = sizeof tail - 1;
	ssize_t got = size > 0 ? pread(launch->log_fd, tail, room, size > room ? size - room : 0) : 0;
	if (got > 0) {
		tail[got - (tail[got - 1] == '\n')] = '\0';
		const char *line = strrchr(tail, '\n');
		return fail(err, -EIO, "the private daemon did not start: %s", line ? line + 1 : tail);
	}
	if (WIFSIGNALED(status))
		return fail(err, -EIO, "the private daemon did not start: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status) == EXEC_FAILED)
		return fail(err, -ENOENT, "cannot run %s; install it beside this program or in PATH",
			    launch->first_word);
	return fail(err, -EIO, "the private daemon did not start: exit status %d", WEXITSTATUS(status));
}

static int wait_until_ready(const struct launch *launch, struct private_daemon *daemon, gpujob_error *err)
{
	for (int waited = 0; waited < START_TIMEOUT_MS; waited += START_POLL_MS) {
		struct pollfd notify = { .fd = launch->notify_fd, .events = POLLIN };
		if (poll(&notify, 1, START_POLL_MS) < 0 && errno == EINTR)
			return fail(err, -EINTR, "interrupted while the private daemon was starting");
		char lines[1024] = "\n";
		if (recv(launch->notify_fd, lines + 1, sizeof lines - 2, MSG_DONTWAIT) > 0 &&
		    strstr(lines, "\nREADY=1"))
			return 0;
		int status = 0;
		if (waitpid(daemon->pid, &status, WNOHANG) != 0) {
			daemon->pid = 0;
			return explain_exit(launch, status, err);
		}
	}
	return fail(err, -ETIMEDOUT, "the private daemon was not ready after %d s", START_TIMEOUT_MS / 1000);
}

static int spawn(const struct launch *launch, struct private_daemon *daemon, gpujob_error *err)
{
	pid_t parent = getpid(), child = fork();
	if (child < 0)
		return fail(err, last_error(), "cannot start a private daemon: %s", strerror(errno));
	if (child == 0)
		become_daemon(launch, parent);
	daemon->pid = child;
	return wait_until_ready(launch, daemon, err);
}

int private_daemon_start(const struct private_daemon_options *options, struct private_daemon *out,
			 gpujob_error *err)
{
	static const struct private_daemon_options defaults;
	struct private_daemon daemon = { 0 };
	struct launch launch = { .notify_fd = -1, .log_fd = -1 };
	int rc = make_folder(&daemon, err);
	if (rc == 0)
		rc = prepare(&launch, &daemon, options ? options : &defaults, err);
	if (rc == 0)
		rc = spawn(&launch, &daemon, err);

	free((void *)launch.argv);
	free((void *)launch.envp);
	if (launch.notify_fd >= 0)
		close(launch.notify_fd);
	if (launch.log_fd >= 0)
		close(launch.log_fd);
	if (rc < 0)
		private_daemon_stop(&daemon);
	else
		*out = daemon;
	return rc;
}

static bool terminate(pid_t pid)
{
	int status = 0;
	kill(pid, SIGTERM);
	for (int waited = 0; waited < STOP_TIMEOUT_MS; waited++) {
		pid_t reaped = waitpid(pid, &status, WNOHANG);
		if (reaped != 0)
			return reaped == pid && WIFEXITED(status) && WEXITSTATUS(status) == 0;
		poll(NULL, 0, 1);
	}
	kill(pid, SIGKILL);
	waitpid(pid, &status, 0);
	return false;
}

bool private_daemon_stop(struct private_daemon *daemon)
{
	bool clean = daemon->pid <= 0 || terminate(daemon->pid);
	if (daemon->folder[0])
		remove_folder(daemon->folder);
	*daemon = (struct private_daemon){ 0 };
	return clean;
}
