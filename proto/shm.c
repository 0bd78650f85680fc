#include "proto/shm.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/error.h"

int shm_sealed(const char *label, uint64_t size)
{
	int fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return last_error();
	if (ftruncate(fd, (off_t)size) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
		int code = last_error();
		close(fd);
		return code;
	}
	return fd;
}

void *shm_map(int fd, uint64_t size, int protection)
{
	uint64_t page = (uint64_t)getpagesize();
	uint64_t length = (size + page - 1) / page * page;
	uint64_t slack = size >= SHM_HUGE_PAGE ? SHM_HUGE_PAGE : 0;
	char *room =
		mmap(NULL, length + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (room == MAP_FAILED)
		return NULL;

	uint64_t before = slack ? -(uintptr_t)room % slack : 0;
	if (mmap(room + before, length, protection, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
		int cause = errno;
		munmap(room, length + slack);
		errno = cause;
		return NULL;
	}
	if (before)
		munmap(room, before);
	if (slack > before)
		munmap(room + before + length, slack - before);
	return room + before;
}
