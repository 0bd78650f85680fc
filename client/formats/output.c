#include "client/formats/output.h"

#include "client/formats/path.h"
#include "client/formats/writeback.h"
#include "proto/error.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct output {
	int fd;
	uint64_t appended;
	struct writeback *writeback;
	bool replace;
	bool hidden; /* the file exists as `hidden_path` */
	struct path_label name;
	char path[PATH_MAX], hidden_path[PATH_MAX + 32], fd_path[32];
};

static int exists(const struct output *output, gpujob_error *err)
{
	return fail(err, -EEXIST, "%s: already exists; choose another name, or replace it with --force",
		    output->name.text);
}

static int write_failed(const struct output *output, int status, gpujob_error *err)
{
	return fail(err, status, "%s: cannot be written: %s", output->name.text,
		    status == -ENOSPC ? "the disk is full" : strerror(-status));
}

static int check_existing(struct output *output, const char *path, const struct output_options *options,
			  gpujob_error *err)
{
	struct stat old, input;
	if (lstat(path, &old) < 0)
		return errno == ENOENT ? 0 : write_failed(output, last_error(), err);

	/* Replace what a symbolic link points to, which may be on another disk, and keep the link. */
	if (stat(path, &old) < 0 || !realpath(path, output->path))
		return fail(err, -EINVAL, "%s: is a broken symbolic link; remove it", output->name.text);
	if (!S_ISREG(old.st_mode))
		return fail(err, -EINVAL, "%s: is a folder or a device; name a file", output->name.text);
	for (size_t i = 0; i < options->input_count; i++)
		if (stat(options->inputs[i], &input) == 0 && input.st_dev == old.st_dev &&
		    input.st_ino == old.st_ino)
			return fail(err, -EINVAL, "%s: is also an input; choose another name for the output",
				    output->name.text);
	return output->replace ? 0 : exists(output, err);
}

static int create(struct output *output, gpujob_error *err)
{
	const char *slash = strrchr(output->path, '/');
	char folder[PATH_MAX] = ".";
	if (slash)
		snprintf(folder, sizeof folder, "%.*s", (int)(slash + 1 - output->path), output->path);
	uint64_t unique;
	if (getrandom(&unique, sizeof unique, 0) < 0)
		return write_failed(output, last_error(), err);
	snprintf(output->hidden_path, sizeof output->hidden_path, "%s/.partial-%016" PRIx64, folder, unique);

	/* A nameless file can be given a name only through /proc. */
	if (access("/proc/self/fd", X_OK) == 0)
		output->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
	if (output->fd < 0) {
		output->fd = open(output->hidden_path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
		output->hidden = output->fd >= 0;
	}
	if (output->fd < 0 && errno == ENOENT)
		return fail(err, -ENOENT, "%s: its folder does not exist", output->name.text);
	if (output->fd < 0)
		return write_failed(output, last_error(), err);
	snprintf(output->fd_path, sizeof output->fd_path, "/proc/self/fd/%d", output->fd);
	return 0;
}

int output_new(const char *path, const struct output_options *options, struct output **out, gpujob_error *err)
{
	static const struct output_options defaults;
	options = options ? options : &defaults;
	struct output *output = malloc(sizeof *output);
	if (!output)
		return fail(err, -ENOMEM, "no memory for an output file");
	*output = (struct output){ .fd = -1, .replace = options->replace, .name = path_label(path) };
	snprintf(output->path, sizeof output->path, "%s", path);

	int rc = check_existing(output, path, options, err);
	if (rc == 0)
		rc = create(output, err);
	if (rc < 0) {
		output_free(output);
		return rc;
	}
	*out = output;
	return 0;
}

int output_reserve(struct output *output, uint64_t size, gpujob_error *err)
{
	/* Ask first: a failing fallocate() fills the disk for a moment, for every other writer too. */
	struct statvfs disk;
	if (fstatvfs(output->fd, &disk) == 0 && disk.f_blocks && size > disk.f_bfree * disk.f_frsize)
		return fail(err, -ENOSPC, "%s: the disk is too full: %.1f MB are needed and %.1f MB are free",
			    output->name.text, (double)size / 1e6,
			    (double)(disk.f_bavail * disk.f_frsize) / 1e6);
	if (fallocate(output->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) < 0 &&
	    (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
		return write_failed(output, last_error(), err);
	return 0;
}

int output_write(struct output *output, const void *data, uint64_t size, gpujob_error *err)
{
	output->appended += size;
	return output_write_at(output, output->appended - size, data, size, err);
}

int output_write_at(struct output *output, uint64_t offset, const void *data, uint64_t size,
		    gpujob_error *err)
{
	for (uint64_t done = 0; done < size;) {
		ssize_t wrote =
			pwrite(output->fd, (const char *)data + done, size - done, (off_t)(offset + done));
		if (wrote >= 0)
			done += (uint64_t)wrote;
		else if (errno != EINTR)
			return write_failed(output, last_error(), err);
	}
	int rc = writeback_advance(&output->writeback, output->fd, offset + size);
	return rc < 0 ? write_failed(output, rc, err) : 0;
}

int output_read_at(struct output *output, uint64_t offset, void *to, uint64_t size, gpujob_error *err)
{
	memset(to, 0, size);
	return pread(output->fd, to, size, (off_t)offset) < 0 ? write_failed(output, last_error(), err) : 0;
}

int output_truncate(struct output *output, uint64_t size, gpujob_error *err)
{
	return ftruncate(output->fd, (off_t)size) < 0 ? write_failed(output, last_error(), err) : 0;
}

const char *output_name(const struct output *output)
{
	return output->name.text;
}

/* Returns as a system call does. */
static int give_name(struct output *output)
{
	if (!output->hidden) {
		if (linkat(AT_FDCWD, output->fd_path, AT_FDCWD, output->path, AT_SYMLINK_FOLLOW) == 0)
			return 0;
		/* Only a rename replaces a file in one step, and it needs a name to start from. */
		if (errno != EEXIST || !output->replace ||
		    linkat(AT_FDCWD, output->fd_path, AT_FDCWD, output->hidden_path, AT_SYMLINK_FOLLOW) < 0)
			return -1;
		output->hidden = true;
	}
	if (output->replace)
		return rename(output->hidden_path, output->path);
	if (renameat2(AT_FDCWD, output->hidden_path, AT_FDCWD, output->path, RENAME_NOREPLACE) == 0)
		return 0;
	return errno == EINVAL ? link(output->hidden_path, output->path) : -1; /* NFS lacks that flag */
}

/* Where this fails, as in a folder that may not be read, a power cut costs only the name. */
static void sync_name(const char *path)
{
	char copy[PATH_MAX];
	snprintf(copy, sizeof copy, "%s", path);
	int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return;
	fsync(folder);
	close(folder);
}

int output_commit(struct output *output, gpujob_error *err)
{
	int rc = writeback_stop(&output->writeback);
	if (rc < 0)
		return write_failed(output, rc, err);
	if (TEMP_FAILURE_RETRY(fsync(output->fd)) < 0 && errno != EINVAL) /* not every file system can */
		return write_failed(output, last_error(), err);
	/* A network file system may report a failed write only when a descriptor is closed. */
	int copy = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0 || close(copy) < 0 || give_name(output) < 0)
		return errno == EEXIST ? exists(output, err) : write_failed(output, last_error(), err);
	sync_name(output->path);
	return 0;
}

void output_free(struct output *output)
{
	if (!output)
		return;
	writeback_stop(&output->writeback);
	if (output->fd >= 0)
		close(output->fd);
	if (output->hidden)
		unlink(output->hidden_path);
	free(output);
}

int output_make_folder(const char *path, gpujob_error *err)
{
	char part[PATH_MAX + 2]; /* a path that is cut short here is still too long for mkdir() */
	snprintf(part, sizeof part, "%.*s%s", PATH_MAX, path, path_ends_with(path, "/") ? "" : "/");
	int made = 0;
	for (char *slash = part; (slash = strchr(slash + 1, '/'));) {
		if (slash[-1] == '/')
			continue;
		*slash = '\0';
		if (mkdir(part, 0777) == 0) {
			made++;
			sync_name(part);
		} else if (errno == EEXIST) {
			made = 0;
		} else {
			int rc = fail(err, last_error(), "%s: cannot make the folder: %s",
				      path_label(part).text, strerror(errno));
			output_unmake_folder(dirname(part), made);
			return rc;
		}
		*slash = '/';
	}
	return made;
}

void output_unmake_folder(const char *path, int made)
{
	char copy[PATH_MAX];
	snprintf(copy, sizeof copy, "%s", path);
	for (char *folder = copy; made > 0 && rmdir(folder) == 0; made--)
		folder = dirname(folder);
}
