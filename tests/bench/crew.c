#include "tests/bench/crew.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct order {
	uint64_t first, count;
};

/* Answers the opening and then each order with a verdict. */
static _Noreturn void serve(const struct crew *crew, int socket)
{
	gpujob_error verdict = { 0 };
	int rc = crew->open(crew->context, crew->size, &verdict);
	struct order order;
	while (send(socket, &verdict, sizeof verdict, MSG_NOSIGNAL) > 0 && rc >= 0 &&
	       recv(socket, &order, sizeof order, 0) == sizeof order)
		rc = crew->run(crew->context, order.first, order.count, &verdict);
	_exit(rc < 0);
}

static int add_member(struct crew *crew, gpujob_error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return fail(err, last_error(), "cannot make a socket pair: %s", strerror(errno));
	pid_t pid = fork();
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(pair[0]);
		serve(crew, pair[1]);
	}
	int rc = pid < 0 ? fail(err, last_error(), "cannot start a process: %s", strerror(errno)) : 0;
	close(pair[1]);
	if (rc < 0)
		close(pair[0]);
	else
		crew->members[crew->size++] = (struct member){ pid, pair[0] };
	return rc;
}

int crew_share(struct crew *crew, size_t size, gpujob_error *err)
{
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return fail(err, last_error(), "cannot map shared memory: %s", strerror(errno));
	crew->shared = shared;
	crew->shared_size = size;
	return 0;
}

int crew_start(struct crew *crew, unsigned size, gpujob_error *err)
{
	while (crew->size < size) {
		int rc = add_member(crew, err);
		if (rc < 0)
			return rc;
	}
	return crew_wait(crew, err);
}

void crew_stop(struct crew *crew)
{
	for (; crew->size > 0; crew->size--) {
		const struct member *member = &crew->members[crew->size - 1];
		kill(member->pid, SIGKILL);
		waitpid(member->pid, NULL, 0);
		close(member->socket);
	}
	if (crew->shared)
		munmap(crew->shared, crew->shared_size);
	crew->shared = NULL;
}

static int member_died(const struct member *member, gpujob_error *err)
{
	return fail(err, -ECHILD, "child process %d died", (int)member->pid);
}

int crew_order(const struct crew *crew, uint64_t first, uint64_t count, gpujob_error *err)
{
	struct order order = { first, count };
	for (unsigned i = 0; i < crew->size; i++)
		if (send(crew->members[i].socket, &order, sizeof order, MSG_NOSIGNAL) < 0)
			return member_died(&crew->members[i], err);
	return 0;
}

int crew_wait(const struct crew *crew, gpujob_error *err)
{
	for (unsigned i = 0; i < crew->size; i++) {
		gpujob_error verdict;
		if (recv(crew->members[i].socket, &verdict, sizeof verdict, 0) != sizeof verdict)
			return member_died(&crew->members[i], err);
		if (verdict.code < 0)
			return fail(err, verdict.code, "%s", verdict.message);
	}
	return 0;
}

int crew_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	int rc = crew_order(context, first, count, err);
	return rc < 0 ? rc : crew_wait(context, err);
}
