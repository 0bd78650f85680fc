#include "daemon/worker/segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/backend/host.h"
#include "daemon/handle.h"
#include "daemon/worker/guard.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"
#include "proto/shm.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1; the C library has it from 2.37 */
#endif

static int no_room(uint64_t size, const struct statvfs *disk, struct error *err)
{
	return fail(err, -ENOSPC,
		    "cannot reserve %" PRIu64 " bytes in " SHM_FOLDER ", which has %" PRIu64
		    " free: enlarge it (mount -o remount,size=... " SHM_FOLDER
		    ", or a container's --shm-size)",
		    size, disk->f_bavail * disk->f_frsize);
}

/* Trying anyway would fill the file system for a moment, or wake the OOM killer, at others' expense. */
static int check_room(uint64_t size, const struct stat *file, const struct statvfs *disk, struct error *err)
{
	uint64_t needed = size - MIN(size, (uint64_t)file->st_blocks * S_BLKSIZE);
	if (disk->f_blocks && needed > disk->f_bavail * disk->f_frsize)
		return no_room(size, disk, err);
	if (needed && needed > host_memory_available())
		return fail(err, -ENOMEM,
			    "out of host memory: cannot reserve %" PRIu64
			    " bytes of shared memory; free some or ask for less",
			    size);
	return 0;
}

/* Huge pages are ten times quicker to reserve and a hundred times to map, which a new worker must do before
 * a queue resumes. Collapsing gets them whatever /dev/shm was mounted with; it needs a page in each. */
static void ask_for_huge_pages(int fd, char *mapping, uint64_t size)
{
	if (size < SHM_HUGE_PAGE || fallocate(fd, 0, (off_t)size - 1, 1) < 0)
		return;
	for (uint64_t offset = 0; offset + SHM_HUGE_PAGE <= size; offset += SHM_HUGE_PAGE)
		if (madvise(mapping + offset, 1, MADV_POPULATE_WRITE) < 0 ||
		    madvise(mapping + offset, SHM_HUGE_PAGE, MADV_COLLAPSE) < 0)
			return;
}

/* Pinned pages stay put, so this comes before the first is touched. It is only a wish. */
static void prefer_node(const struct memory *memory, int node)
{
	enum { BITS = 8 * sizeof(unsigned long) };
	unsigned long nodes = node >= 0 && node < BITS ? 1UL << node : 0;
	if (nodes)
		syscall(SYS_mbind, memory->host, memory->size, MPOL_PREFERRED, &nodes, BITS + 1, 0);
}

static int map_and_reserve(struct memory *memory, int fd, const struct object_spec *spec, struct error *err)
{
	struct statvfs disk;
	struct stat file;
	if (fstatvfs(fd, &disk) < 0 || fstat(fd, &file) < 0)
		return fail(err, last_error(), "cannot examine the segment: %m");
	if (spec->established && (uint64_t)file.st_size < memory->size)
		return fail(err, -EFAULT, GUARD_TORN_MESSAGE);
	int rc = check_room(memory->size, &file, &disk, err);
	if (rc < 0)
		return rc;
	memory->host = shm_map(fd, memory->size, PROT_READ | PROT_WRITE);
	if (!memory->host)
		return fail(err, last_error(), "cannot map %" PRIu64 " bytes of shared memory: %m",
			    memory->size);
	if (file.st_blocks == 0) {
		prefer_node(memory, spec->numa_node);
		ask_for_huge_pages(fd, memory->host, memory->size);
	}

	int cause = EINTR;
	while (cause == EINTR)
		cause = posix_fallocate(fd, 0, (off_t)memory->size);
	if (cause == ENOSPC)
		return no_room(memory->size, &disk, err);
	if (cause)
		return fail(err, -cause, "cannot reserve %" PRIu64 " bytes in " SHM_FOLDER ": %s",
			    memory->size, strerror(cause));
	/* Only saves the first jobs their page faults. */
	madvise(memory->host, memory->size, MADV_POPULATE_WRITE);
	return 0;
}

static void unmap(struct memory *memory, uint32_t index)
{
	guard_remove(index);
	munmap(memory->host, memory->size);
	memory->host = NULL;
}

int segment_open(struct memory *memory, int fd, const struct object_spec *spec, struct error *err)
{
	uint32_t index = handle_index(spec->handle);
	int rc = map_and_reserve(memory, fd, spec, err);
	if (rc == 0) {
		guard_add(index, memory->host, memory->size);
		rc = worker.backend->pin(memory, err);
	}
	if (rc < 0 && memory->host)
		unmap(memory, index);
	return rc;
}

void segment_close(struct memory *memory, const struct object_spec *spec)
{
	worker.backend->unpin(memory);
	unmap(memory, handle_index(spec->handle));
}
