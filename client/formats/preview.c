#include "client/formats/preview.h"

#include "client/formats/path.h"
#include "client/formats/sls.h"
#include "proto/clock.h"
#include "proto/error.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

enum { PERIOD_MS = 200, BACKLOG_IMAGES = 4, LINGER_MS = 200, LARGEST_VALUE = 0x3FFF };
enum { LARGEST_SUBSCRIPTION = 4096 };

struct preview {
	void *context, *socket;
	struct sls_detector detector;
	uint64_t due, sent;
};

/* To bind a path, ZeroMQ removes whatever is there. */
static bool names_a_file(const char *address)
{
	struct stat file;
	const size_t scheme = strlen("ipc://");
	return strncmp(address, "ipc://", scheme) == 0 && lstat(address + scheme, &file) == 0 &&
	       !S_ISSOCK(file.st_mode);
}

int preview_open(const char *address, struct frame_shape shape, bool moench, struct preview **out,
		 gpujob_error *err)
{
	if (names_a_file(address))
		return fail(err, -EEXIST, "%s: exists and is not a socket; name another path for the preview",
			    path_label(address).text);
	struct preview *preview = calloc(1, sizeof *preview);
	if (!preview)
		return fail(err, -ENOMEM, "no memory for the preview");
	preview->detector = (struct sls_detector){ shape, shape, moench };
	preview->context = zmq_ctx_new();
	void *socket = preview->socket = preview->context ? zmq_socket(preview->context, ZMQ_PUB) : NULL;
	if (!socket || zmq_setsockopt(socket, ZMQ_SNDHWM, &(int){ BACKLOG_IMAGES }, sizeof(int)) ||
	    zmq_setsockopt(socket, ZMQ_LINGER, &(int){ LINGER_MS }, sizeof(int)) ||
	    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){ LARGEST_SUBSCRIPTION }, sizeof(int64_t)) ||
	    zmq_setsockopt(socket, ZMQ_IPV6, &(int){ strchr(address, '[') != NULL }, sizeof(int)) ||
	    TEMP_FAILURE_RETRY(zmq_bind(socket, address))) {
		int rc = fail(err, last_error(), "%s: cannot publish the preview there: %s",
			      path_label(address).text, zmq_strerror(errno));
		preview_close(preview);
		return rc;
	}
	*out = preview;
	return 0;
}

bool preview_is_due(const struct preview *preview)
{
	return clock_now() >= preview->due;
}

static void to_words(enum element type, const void *image, uint64_t pixels, uint16_t *words)
{
	enum { STEP = 1024 };
	float values[STEP];
	for (uint64_t first = 0; first < pixels; first += STEP) {
		uint64_t count = MIN(STEP, pixels - first);
		elements_to_f32(type, (const char *)image + first * elements[type].size, count, values);
		for (uint64_t i = 0; i < count; i++) {
			float value = values[i] > 0 ? values[i] + 0.5F : 0;
			words[first + i] = (uint16_t)(value < LARGEST_VALUE ? value : LARGEST_VALUE);
		}
	}
}

void preview_send(struct preview *preview, const struct frame_tag *tag, enum element type, const void *image)
{
	struct frame_shape shape = preview->detector.whole;
	uint64_t pixels = shape.rows * shape.columns;
	zmq_msg_t message;
	preview->due = clock_now() + PERIOD_MS * MILLISECOND;
	if (zmq_msg_init_size(&message, pixels * sizeof(uint16_t)) < 0)
		return;
	if (type == ELEMENT_U16)
		memcpy(zmq_msg_data(&message), image, pixels * sizeof(uint16_t));
	else
		to_words(type, image, pixels, zmq_msg_data(&message));

	const struct sls_header header = { .detector = preview->detector,
					   .number = tag->number,
					   .bunch_id = tag->bunch_id,
					   .packets =
						   howmany(shape.rows, sls_packet_rows(&preview->detector)) };
	char text[SLS_HEADER_ROOM];
	size_t length = sls_header_format(&header, preview->sent++, text);
	if (zmq_send(preview->socket, text, length, ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0)
		TEMP_FAILURE_RETRY(zmq_msg_send(&message, preview->socket, ZMQ_DONTWAIT));
	zmq_msg_close(&message);
}

void preview_close(struct preview *preview)
{
	if (!preview)
		return;
	char text[SLS_HEADER_ROOM];
	size_t length = sls_header_format(&(struct sls_header){ .end = true }, 0, text);
	if (preview->sent)
		TEMP_FAILURE_RETRY(zmq_send(preview->socket, text, length, ZMQ_DONTWAIT));
	zmq_close(preview->socket);
	TEMP_FAILURE_RETRY(zmq_ctx_term(preview->context));
	free(preview);
}
