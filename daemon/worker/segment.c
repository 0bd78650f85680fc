#include "daemon/worker/segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/backend/cpu/host.h"
#include "daemon/worker/guard.h"
#include "daemon/worker/worker.h"
#include "proto/shm.h"

static int reserve(int fd, uint64_t size, bool in_use, struct error *err)
{
	struct statvfs disk;
	struct stat file;
	if (fstatvfs(fd, &disk) < 0 || fstat(fd, &file) < 0)
		return fail(err, last_error(), "cannot examine the segment: %m");

	if (in_use && (uint64_t)file.st_size < size)
		return fail(err, -EFAULT, GUARD_TORN_MESSAGE);

	/* Trying anyway would fill the file system for a moment, or wake the OOM killer, at others' expense.
	 */
	uint64_t room = disk.f_bavail * disk.f_frsize;
	uint64_t needed = size - MIN(size, (uint64_t)file.st_blocks * S_BLKSIZE);
	int cause = disk.f_blocks && needed > room ? ENOSPC : EINTR;
	if (cause == EINTR && needed && needed > host_memory_available())
		return fail(err, -ENOMEM,
			    "out of host memory: cannot reserve %" PRIu64
			    " bytes of shared memory; free some or ask for less",
			    size);
	while (cause == EINTR)
		cause = posix_fallocate(fd, 0, (off_t)size);
	if (cause == ENOSPC)
		return fail(err, -ENOSPC,
			    "cannot reserve %" PRIu64 " bytes in " SHM_FOLDER ", which has %" PRIu64
			    " free: enlarge it "
			    "(mount -o remount,size=... " SHM_FOLDER ", or a container's --shm-size)",
			    size, room);
	if (cause)
		return fail(err, -cause, "cannot reserve %" PRIu64 " bytes in " SHM_FOLDER ": %s", size,
			    strerror(cause));
	return 0;
}

static void unmap(struct memory *memory, uint32_t index)
{
	guard_remove(index);
	munmap(memory->host, memory->size);
	memory->host = NULL;
}

int segment_open(struct memory *memory, int fd, uint32_t index, bool in_use, struct error *err)
{
	int rc = reserve(fd, memory->size, in_use, err);
	if (rc < 0)
		return rc;
	memory->host = shm_map(fd, memory->size, PROT_READ | PROT_WRITE);
	if (!memory->host)
		return fail(err, last_error(), "cannot map %" PRIu64 " bytes of shared memory: %m",
			    memory->size);
	/* Only saves the first jobs their page faults. */
	madvise(memory->host, memory->size, MADV_POPULATE_WRITE);
	guard_add(index, memory->host, memory->size);
	rc = worker.backend->pin(memory, err);
	if (rc < 0)
		unmap(memory, index);
	return rc;
}

void segment_close(struct memory *memory, uint32_t index)
{
	worker.backend->unpin(memory);
	unmap(memory, index);
}
