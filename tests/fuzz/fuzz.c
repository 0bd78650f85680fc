#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <string.h>

#include "proto/minmax.h"

static char folder[] = "/dev/shm/gpujob-fuzz-XXXXXX";

void fuzz_take(struct fuzz_input *input, void *to, size_t size)
{
	size_t taken = MIN(size, input->size);
	memset(mempcpy(to, input->data, taken), 0, size - taken);
	input->data += taken;
	input->size -= taken;
}

uint8_t fuzz_byte(struct fuzz_input *input)
{
	uint8_t byte;
	fuzz_take(input, &byte, 1);
	return byte;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
	return remove(path);
}

static void remove_folder(void)
{
	nftw(folder, remove_entry, 1, FTW_DEPTH);
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
	static char path[PATH_MAX];
	if (!path[0])
		FUZZ_REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
	snprintf(path, sizeof path, "%s/%s", folder, name);
	FILE *file = fopen(path, "we");
	FUZZ_REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
	return path;
}
