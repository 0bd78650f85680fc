#include "daemon/worker/guard.h"

#include <signal.h>
#include <sys/mman.h>

#include "daemon/handle.h"

static struct {
	_Atomic(char *) base; /* stored last */
	_Atomic uint64_t size;
	_Atomic bool torn;
} regions[MAX_OBJECTS];

static bool patch_region_at(const char *address)
{
	for (uint32_t i = 0; i < MAX_OBJECTS; i++) {
		char *base = regions[i].base;
		if (!base || address < base || address >= base + regions[i].size)
			continue;
		regions[i].torn = true;
		return mmap(base, regions[i].size, PROT_READ | PROT_WRITE,
			    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
	}
	return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (!patch_region_at(info->si_addr)) {
		signal(number, SIG_DFL);
		raise(number);
	}
}

void guard_install(void)
{
	sigaction(SIGBUS, &(struct sigaction){ .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO }, NULL);
}

void guard_add(uint32_t index, void *base, uint64_t size)
{
	regions[index].torn = false;
	regions[index].size = size;
	regions[index].base = base;
}

void guard_remove(uint32_t index)
{
	regions[index].base = NULL;
}

bool guard_torn(uint32_t index)
{
	return regions[index].torn;
}
