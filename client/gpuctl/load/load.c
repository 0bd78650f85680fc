/* gpuctl kernels load */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/formats/input.h"
#include "client/gpuctl/command.h"
#include "client/gpuctl/load/compiler.h"
#include "client/gpuctl/query.h"
#include "proto/error.h"
#include "proto/utf8.h"

enum { MAX_FILE_BYTES = 256 << 20 };

static int read_whole(const char *path, void **bytes, size_t *size, gpujob_error *err)
{
	struct input input;
	int rc = input_open(path, &input, err);
	if (rc < 0)
		return rc;
	*size = input.size;
	rc = input_read_all(&input, MAX_FILE_BYTES, bytes, err);
	input_close(&input);
	return rc;
}

/* Leaves the shared object, or the PTX of a source, in `fd`. */
static int prepare(const char *path, int fd, gpujob_error *err)
{
	void *bytes = NULL;
	char *ptx = NULL;
	size_t size = 0;
	int rc = read_whole(path, &bytes, &size, err);
	if (rc == 0 && strncmp(bytes, "\177ELF", 4) != 0)
		rc = compile_to_ptx(path, (char *)bytes + byte_order_mark_size(bytes, size), &ptx, err);
	size = ptx ? strlen(ptx) : size;
	if (rc == 0 && write(fd, ptx ? ptx : bytes, size) != (ssize_t)size)
		rc = fail(err, last_error(), "cannot hold the plugin in memory: %m");
	free(bytes);
	free(ptx);
	return rc;
}

static int run(const struct call *call)
{
	gpujob_error err;
	gpujob *client = NULL;
	char *text = NULL;
	json_t *reply = NULL;
	int fd = memfd_create("plugin", MFD_CLOEXEC);
	int rc = prepare(call->arguments.word[0], fd, &err);
	if (rc == 0)
		rc = gpujob_connect(call->socket, "gpuctl kernels load", &client, &err);
	if (rc == 0)
		rc = gpujob_request(client, "{\"request\": \"load\"}", fd, &text, &err);
	if (rc == 0)
		rc = reply_parse(text, "reply", &reply, &err);
	const json_t *names = json_object_get(reply, "kernels");
	for (size_t i = 0; i < json_array_size(names); i++)
		printf("Loaded %s.\n", json_string_value(json_array_get(names, i)));
	json_decref(reply);
	gpujob_close(client);
	close(fd);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

const struct command kernels_load_command = {
	.name = "kernels load",
	.arguments = "FILE",
	.least = 1,
	.most = 1,
	.summary = "add a site's own kernels to the running daemon",
	.details = "FILE is CUDA C, which is compiled with NVRTC, or a plugin that was built with CMake. Its "
		   "kernels stay until the daemon stops, and replace those of the same names that were "
		   "loaded before. Only root and the daemon's own user may do this.",
	.run = run,
};
