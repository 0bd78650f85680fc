/* Each member has a mailbox and is always offered the same share, so constants stay in its core's cache.
 * The caller takes back any share that is still unclaimed when its own is done: a member that is slow to
 * wake, or has no core, then costs nothing. */
#include "daemon/backend/cpu/team.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { YIELDS_BEFORE_SLEEP = 200 }; /* some tens of microseconds, which is what a wake-up costs */
enum { CALLER_ASLEEP = 1 << 30 };
enum mailbox { EMPTY, ASLEEP, POSTED, STOP };

struct member {
	alignas(64) _Atomic uint32_t mailbox;
	struct team *team;
	pthread_t thread;
};

struct team {
	team_work *work;
	const void *argument;
	unsigned shares, size;
	_Atomic uint32_t unfinished; /* posted shares, and CALLER_ASLEEP */
	struct member members[];     /* the first stands for the caller */
};

static void sleep_while(_Atomic uint32_t *word, uint32_t value)
{
	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
}

static void wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

static void post(struct member *member, enum mailbox message)
{
	if (atomic_exchange(&member->mailbox, message) == ASLEEP)
		wake(&member->mailbox);
}

static bool change(struct member *member, uint32_t from, uint32_t to)
{
	return atomic_load(&member->mailbox) == from &&
	       atomic_compare_exchange_strong(&member->mailbox, &from, to);
}

/* Claiming pairs with post(), so the work is visible; the decrement pairs with await_shares(). */
static bool run_if_posted(struct member *member)
{
	if (!change(member, POSTED, EMPTY))
		return false;
	struct team *team = member->team;
	unsigned index = (unsigned)(member - team->members);
	team->work(team->argument, (struct kernel_share){ .index = index, .count = team->shares });
	if (atomic_fetch_sub(&team->unfinished, 1) == (CALLER_ASLEEP | 1))
		wake(&team->unfinished);
	return true;
}

static void *member_main(void *argument)
{
	struct member *member = argument;
	unsigned yields = YIELDS_BEFORE_SLEEP;
	while (atomic_load(&member->mailbox) != STOP) {
		if (run_if_posted(member)) {
			yields = 0;
		} else if (yields < YIELDS_BEFORE_SLEEP) {
			yields++;
			sched_yield();
		} else {
			change(member, EMPTY, ASLEEP);
			sleep_while(&member->mailbox, ASLEEP);
		}
	}
	return NULL;
}

static void await_shares(struct team *team)
{
	for (unsigned yields = 0; yields < YIELDS_BEFORE_SLEEP; yields++) {
		if (atomic_load(&team->unfinished) == 0)
			return;
		sched_yield();
	}
	uint32_t seen = atomic_fetch_or(&team->unfinished, CALLER_ASLEEP) | CALLER_ASLEEP;
	for (; seen != CALLER_ASLEEP; seen = atomic_load(&team->unfinished))
		sleep_while(&team->unfinished, seen);
}

void team_run(struct team *team, unsigned shares, team_work *work, const void *argument)
{
	if (shares == 1) {
		work(argument, (struct kernel_share){ .count = 1 });
		return;
	}
	team->work = work;
	team->argument = argument;
	team->shares = shares;
	atomic_store(&team->unfinished, shares - 1);
	for (unsigned i = 1; i < shares; i++)
		post(&team->members[i], POSTED);
	work(argument, (struct kernel_share){ .count = shares });
	for (unsigned i = 1; i < shares; i++)
		run_if_posted(&team->members[i]);
	await_shares(team);
}

/* A member takes the signals that its own faults raise, such as SIGBUS on a shrunk region, and no other. */
static int start_member(struct member *member)
{
	sigset_t blocked, previous;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGFPE);
	sigdelset(&blocked, SIGILL);
	pthread_sigmask(SIG_SETMASK, &blocked, &previous);
	int rc = pthread_create(&member->thread, NULL, member_main, member);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return -rc;
}

int team_new(unsigned threads, struct team **out, struct error *err)
{
	struct team *team =
		aligned_alloc(alignof(struct team), sizeof *team + threads * sizeof *team->members);
	if (!team)
		return fail(err, -ENOMEM, "no memory for %u compute threads", threads);
	for (team->size = 1; team->size < threads; team->size++) {
		struct member *member = &team->members[team->size];
		member->team = team;
		atomic_init(&member->mailbox, EMPTY);
		int rc = start_member(member);
		if (rc < 0) {
			team_free(team);
			return fail(err, rc, "cannot start %u compute threads (%s): lower --threads", threads,
				    strerror(-rc));
		}
	}
	*out = team;
	return 0;
}

void team_free(struct team *team)
{
	for (unsigned i = 1; i < team->size; i++) {
		post(&team->members[i], STOP);
		pthread_join(team->members[i].thread, NULL);
	}
	free(team);
}
