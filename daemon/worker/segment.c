#include "daemon/worker/segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "proto/shm.h"

static int reserve(int fd, uint64_t size, struct error *err)
{
	struct statvfs disk;
	struct stat file;
	if (fstatvfs(fd, &disk) < 0 || fstat(fd, &file) < 0)
		return fail(err, last_error(), "cannot examine the segment: %m");

	/* Asking for too much would fill the file system for a moment, at other clients' expense. */
	uint64_t room = disk.f_bavail * disk.f_frsize;
	uint64_t held = (uint64_t)file.st_blocks * S_BLKSIZE;
	int cause = disk.f_blocks && size > held && size - held > room ? ENOSPC : EINTR;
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

int segment_map(int fd, uint64_t size, void **base, struct error *err)
{
	int rc = reserve(fd, size, err);
	if (rc < 0)
		return rc;
	void *mapping = shm_map(fd, size, PROT_READ | PROT_WRITE);
	if (!mapping)
		return fail(err, last_error(), "cannot map a region of %" PRIu64 " bytes: %m", size);
	/* Only saves the first jobs their page faults. */
	madvise(mapping, size, MADV_POPULATE_WRITE);
	*base = mapping;
	return 0;
}
