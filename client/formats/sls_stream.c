/* slsReceiver's live stream: a ZeroMQ publisher for each UDP port, which sends a JSON header and an image.
 *
 * A frame is given once every port has sent it or something later. Ports outside the region of interest
 * send nothing at all, so one that keeps the others waiting counts as silent until it speaks again. */
#include "client/formats/reader.h"
#include "client/formats/sls.h"
#include "proto/clock.h"
#include "proto/error.h"

#include <inttypes.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>
#include <zmq.h>

enum {
	POLL_MS = 100,
	PATIENCE_MS = 1000,
	BACKLOG_FRAMES = 2048,
	LARGEST_MESSAGE = 64 << 20,
	LAST_TCP_PORT = 65535
};

struct source {
	void *socket;
	struct path_label name;
	enum { EXPECTED, SILENT, ENDED } state;
	bool spoke;   /* it has sent a frame */
	bool holds;   /* `header` and `image` are of the current frame or a later one */
	bool current; /* the former */
	struct sls_header header;
	zmq_msg_t image;
};

struct stream {
	struct reader reader;
	struct notes *notes;
	void *context;
	char host[256]; /* "tcp://HOST" and the TCP port of the source that was added last */
	unsigned tcp_port;

	struct sls_detector detector; /* zeros until the first frame */
	bool started;
	uint64_t number;   /* of the current frame, once started */
	uint64_t deadline; /* for the ports that the others wait for; 0 if there are none */
	unsigned count;
	struct source sources[SLS_MAX_PORTS];
};

static int add_source(struct stream *stream, unsigned tcp_port, gpujob_error *err)
{
	char address[sizeof stream->host + 16];
	snprintf(address, sizeof address, "%s:%u", stream->host, tcp_port);
	if (stream->count == SLS_MAX_PORTS)
		return fail(err, -EINVAL, "a stream has at most %d ports", SLS_MAX_PORTS);
	struct source *source = &stream->sources[stream->count++];
	stream->tcp_port = tcp_port;
	source->name = path_label(address);
	source->socket = zmq_socket(stream->context, ZMQ_SUB);
	zmq_msg_init(&source->image);
	if (!source->socket ||
	    zmq_setsockopt(source->socket, ZMQ_IPV6, &(int){ strchr(address, '[') != NULL }, sizeof(int)) ||
	    zmq_setsockopt(source->socket, ZMQ_RCVHWM, &(int){ BACKLOG_FRAMES }, sizeof(int)) ||
	    zmq_setsockopt(source->socket, ZMQ_MAXMSGSIZE, &(int64_t){ LARGEST_MESSAGE }, sizeof(int64_t)) ||
	    zmq_setsockopt(source->socket, ZMQ_LINGER, &(int){ 0 }, sizeof(int)) ||
	    zmq_setsockopt(source->socket, ZMQ_SUBSCRIBE, "", 0) ||
	    TEMP_FAILURE_RETRY(zmq_connect(source->socket, address)))
		return fail(err, last_error(), "%s: cannot subscribe: %s", source->name.text,
			    zmq_strerror(errno));
	return 0;
}

/* ZeroMQ looks the name up in the background, and would keep trying in silence. */
static int check_host(const struct stream *stream, gpujob_error *err)
{
	const char *via = strchr(stream->host, ';'); /* it ends the address to connect from */
	const char *host = via ? via + 1 : stream->host + strlen("tcp://");
	if (*host == '[')
		return 0;
	struct addrinfo *found;
	int cause = getaddrinfo(host, NULL, &(struct addrinfo){ .ai_family = AF_INET }, &found);
	if (cause)
		return fail(err, -EHOSTUNREACH,
			    "%s: cannot find that host (%s); check its name, or give its address",
			    path_label(stream->host).text, gai_strerror(cause));
	freeaddrinfo(found);
	return 0;
}

static int add_address(struct stream *stream, const char *address, gpujob_error *err)
{
	const char *colon = frames_is_stream(address) ? strrchr(address + strlen("tcp://"), ':') : NULL;
	char *end;
	unsigned long first = strtoul(colon ? colon + 1 : "", &end, 10);
	unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
	if (!colon || !first || *end || last < first || last > LAST_TCP_PORT ||
	    (size_t)(colon - address) >= sizeof stream->host)
		return fail(err, -EINVAL,
			    "%s: a stream is named as in tcp://HOST:30001 or tcp://HOST:30001-30004",
			    path_label(address).text);
	snprintf(stream->host, sizeof stream->host, "%.*s", (int)(colon - address), address);
	int rc = check_host(stream, err);
	for (unsigned long port = first; port <= last && rc == 0; port++)
		rc = add_source(stream, (unsigned)port, err);
	return rc;
}

/* The first frame says what the detector is. */
static int adopt_detector(struct stream *stream, const struct source *source, gpujob_error *err)
{
	struct frames_info *info = &stream->reader.info;
	const struct sls_detector *detector = &source->header.detector;
	if (info->detector.rows && !same_shape(info->detector, detector->whole))
		return fail(err, -EINVAL,
			    "%s: wrong shape: its frames are %" PRIu64 "x%" PRIu64 ", not %" PRIu64
			    "x%" PRIu64,
			    source->name.text, detector->whole.rows, detector->whole.columns,
			    info->detector.rows, info->detector.columns);
	info->hg0 = !detector->moench && source->header.daq_info & SLS_DAQ_HG0;
	if (info->hg0 && info->detector.rows)
		notes_add(stream->notes, "the stream is in HG0, which needs darks taken in HG0, or --hg0");
	stream->detector = *detector;
	info->detector = detector->whole;
	info->window = window_of(detector->whole);
	info->moench = detector->moench;

	unsigned ports = (unsigned)sls_ports(detector), first = stream->tcp_port;
	if (stream->count > 1 || ports == 1 || source->header.port != 0)
		return 0;
	notes_add(stream->notes,
		  "the detector has %u ports; name them all, as in %.80s:%u-%u, or its first frames are "
		  "incomplete",
		  ports, stream->host, first, first + ports - 1);
	int rc = 0;
	for (unsigned port = 1; port < ports && rc == 0; port++)
		rc = add_source(stream, first + port, err);
	return rc;
}

/* Even a call that does not wait can be interrupted, and that must not cut a message in two. */
static bool receive_part(struct source *source)
{
	return TEMP_FAILURE_RETRY(zmq_msg_recv(&source->image, source->socket, ZMQ_DONTWAIT)) >= 0;
}

/* Returns whether there was a message. Its last part is left in `image`. */
static bool receive(struct source *source, gpujob_error *problem)
{
	zmq_msg_t *part = &source->image;
	if (!receive_part(source))
		return false;
	int rc = sls_header_parse(zmq_msg_data(part), zmq_msg_size(part), &source->header, problem);
	unsigned parts = 1;
	while (zmq_msg_more(part) && receive_part(source))
		parts++;
	struct frame_shape port = source->header.detector.port;
	if (rc == 0 && !source->header.end &&
	    (parts != 2 || zmq_msg_size(part) != port.rows * port.columns * sizeof(uint16_t)))
		fail(problem, -EINVAL, "an image does not have the size that its header gives");
	return true;
}

/* Takes messages until the source holds a frame. Once a run is under way, a bad one only costs its frame. */
static int refill(struct stream *stream, struct source *source, gpujob_error *err)
{
	const struct sls_header *header = &source->header;
	for (gpujob_error problem; !source->holds && source->state != ENDED;) {
		problem.code = 0;
		if (!receive(source, &problem))
			break;
		bool first = !stream->detector.whole.rows;
		if (problem.code && first)
			return fail(err, problem.code, "%s: %s", source->name.text, problem.message);
		if (problem.code) {
			notes_add(stream->notes, "%s: a message was left out: %s", source->name.text,
				  problem.message);
		} else if (header->end) {
			/* Before any frame, it may be left over from the acquisition before. */
			source->state = source->spoke ? ENDED : source->state;
		} else if (!first && (!same_shape(header->detector.whole, stream->detector.whole) ||
				      !same_shape(header->detector.port, stream->detector.port))) {
			notes_add(stream->notes, "%s: frames of another shape were left out",
				  source->name.text);
		} else {
			source->spoke = true;
			source->state = EXPECTED;
			source->holds = !stream->started || header->number > stream->number;
			if (!source->holds)
				notes_add(stream->notes, "%s: frames that came too late were left out",
					  source->name.text);
			if (first)
				return adopt_detector(stream, source, err);
		}
	}
	return 0;
}

static void sleep_on_sources(struct stream *stream)
{
	zmq_pollitem_t items[SLS_MAX_PORTS];
	int count = 0;
	for (const struct source *source = stream->sources; source < stream->sources + stream->count;
	     source++)
		if (!source->holds && source->state != ENDED)
			items[count++] = (zmq_pollitem_t){ .socket = source->socket, .events = ZMQ_POLLIN };
	zmq_poll(items, count, POLL_MS);
}

/* Returns 1 if a frame can be given, 0 at the end of the acquisition, and -EAGAIN if neither is so yet. */
static int gather(struct stream *stream, gpujob_error *err)
{
	bool late = stream->deadline && clock_now() > stream->deadline;
	unsigned holding = 0, ended = 0, awaited = 0;
	for (struct source *source = stream->sources; source < stream->sources + stream->count; source++) {
		int rc = refill(stream, source, err);
		if (rc < 0)
			return rc;
		if (late && !source->holds && source->state == EXPECTED)
			source->state = SILENT;
		holding += source->holds;
		ended += source->state == ENDED;
		awaited += !source->holds && source->state == EXPECTED;
	}
	if (!holding && !ended)
		return -EAGAIN;
	if (awaited) {
		stream->deadline =
			stream->deadline ? stream->deadline : clock_now() + PATIENCE_MS * MILLISECOND;
		return -EAGAIN;
	}
	stream->deadline = 0;
	return holding > 0;
}

static int gather_or_sleep(struct stream *stream, gpujob_error *err)
{
	int rc = gather(stream, err);
	if (rc != -EAGAIN)
		return rc;
	sleep_on_sources(stream);
	return gather(stream, err);
}

static int stream_await(struct reader *reader, gpujob_error *err)
{
	struct stream *stream = (struct stream *)reader;
	int rc = gather_or_sleep(stream, err);
	if (rc < 0 && rc != -EAGAIN)
		return rc;
	return stream->detector.whole.rows ? 0 : -EAGAIN;
}

/* The stream has no packet mask, only the receiver's padding. */
static bool is_padding(const struct stream *stream, struct source *source, uint64_t packet)
{
	uint64_t words = sls_packet_rows(&stream->detector) * stream->detector.port.columns;
	const uint8_t *bytes =
		(const uint8_t *)zmq_msg_data(&source->image) + packet * words * sizeof(uint16_t);
	return bytes[0] == 0xFF && memcmp(bytes, bytes + 1, words * sizeof(uint16_t) - 1) == 0;
}

/* Without padding, lost rows hold stale data and cannot be told from the rest. */
static bool is_trustworthy(const struct stream *stream, struct source *source)
{
	uint64_t packets = stream->detector.port.rows / sls_packet_rows(&stream->detector);
	uint64_t explained = source->header.packets;
	for (uint64_t packet = 0; packet < packets && explained < packets; packet++)
		explained += is_padding(stream, source, packet);
	if (explained < packets)
		notes_add(stream->notes, "%s: incomplete frames are masked whole, since rx_padding is off",
			  source->name.text);
	return explained >= packets;
}

static struct source *sender_of(struct stream *stream, uint64_t port)
{
	for (struct source *source = stream->sources; source < stream->sources + stream->count; source++)
		if (source->current && source->header.port == port)
			return source;
	return NULL;
}

static uint64_t lost_packets(struct stream *stream, uint64_t port, struct window window)
{
	const struct sls_detector *detector = &stream->detector;
	struct window place = grid_cell(detector->whole, detector->port, port);
	struct source *source = sender_of(stream, port);
	uint64_t packets = place.rows / sls_packet_rows(detector), lost = 0;
	if (source && source->header.packets >= packets)
		return 0;
	for (uint64_t packet = 0; packet < packets; packet++)
		lost += window_overlap(sls_packet(detector, place, packet), window).rows &&
			(!source || is_padding(stream, source, packet));
	return lost;
}

static int stream_next(struct reader *reader, struct window window, struct frame_tag *tag, gpujob_error *err)
{
	struct stream *stream = (struct stream *)reader;
	for (unsigned i = 0; i < stream->count; i++)
		stream->sources[i].current = false;
	int rc = gather_or_sleep(stream, err);
	if (rc <= 0)
		return rc;

	struct source *const end = stream->sources + stream->count;
	*tag = (struct frame_tag){ .number = UINT64_MAX };
	for (const struct source *source = stream->sources; source < end; source++)
		if (source->holds)
			tag->number = MIN(tag->number, source->header.number);
	for (struct source *source = stream->sources; source < end; source++) {
		if (!source->holds || source->header.number != tag->number)
			continue;
		source->holds = false;
		source->current = is_trustworthy(stream, source);
		if (source->header.packets) {
			tag->bunch_id = source->header.bunch_id;
			tag->cell = sls_cell(&stream->detector, source->header.daq_info);
		}
	}
	for (uint64_t port = 0; port < sls_ports(&stream->detector); port++)
		tag->missing_packets += lost_packets(stream, port, window);
	stream->started = true;
	stream->number = tag->number;
	return 1;
}

static int stream_copy(struct reader *reader, struct window part, uint16_t *to, gpujob_error *err)
{
	struct stream *stream = (struct stream *)reader;
	const struct sls_detector *detector = &stream->detector;
	for (uint64_t port = 0; port < sls_ports(detector); port++) {
		struct window place = grid_cell(detector->whole, detector->port, port);
		struct source *source = sender_of(stream, port);
		if (source)
			window_copy(to, part, zmq_msg_data(&source->image), place, sizeof *to);
		else
			window_fill(to, part, place, LOST_WORD & 0xFF, sizeof *to);
	}
	return 0;
}

static void stream_close(struct reader *reader)
{
	struct stream *stream = (struct stream *)reader;
	for (unsigned i = 0; i < stream->count; i++) {
		zmq_msg_close(&stream->sources[i].image);
		zmq_close(stream->sources[i].socket);
	}
	TEMP_FAILURE_RETRY(zmq_ctx_term(stream->context));
	free(stream);
}

int sls_stream_open(const char *const *addresses, size_t count, struct frame_shape shape, struct notes *notes,
		    struct reader **out, gpujob_error *err)
{
	struct stream *stream = calloc(1, sizeof *stream);
	if (!stream)
		return fail(err, -ENOMEM, "no memory for a frame source");
	stream->reader = (struct reader){
		.info = { .count = FRAMES_ENDLESS,
			  .detector = shape,
			  .window = window_of(shape),
			  .live = true },
		.numbered = true,
		.next = stream_next,
		.copy = stream_copy,
		.await = stream_await,
		.close = stream_close,
	};
	stream->notes = notes;
	stream->context = zmq_ctx_new();
	*out = &stream->reader;
	int rc = stream->context ? 0 : fail(err, last_error(), "cannot start ZeroMQ: %m");
	for (size_t i = 0; i < count && rc == 0; i++)
		rc = add_address(stream, addresses[i], err);
	return rc;
}
