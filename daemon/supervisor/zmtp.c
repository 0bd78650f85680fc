#include "daemon/supervisor/zmtp.h"

#include "proto/minmax.h"

/* ZMTP 3: a greeting, and then frames of flags, a size of one or eight bytes, and a body. */
enum { GREETING_SIZE = 64, FLAG_MORE = 1, FLAG_LONG = 2, FLAG_COMMAND = 4 };
enum { MAX_PARTS = 8 };

/* Older versions frame their messages in another way, and libzmq would follow them. */
static bool is_zmtp_3(uint8_t position, unsigned char byte)
{
	return (position != 0 || byte == 0xff) && (position != 9 || byte & 1) &&
	       (position != 10 || byte >= 3);
}

bool zmtp_accepts(struct zmtp_stream *stream, const unsigned char *bytes, size_t count)
{
	for (const unsigned char *byte = bytes, *end = bytes + count; byte < end;) {
		if (stream->greeted < GREETING_SIZE) {
			if (!is_zmtp_3(stream->greeted++, *byte++))
				return false;
		} else if (stream->to_skip) {
			uint64_t skipped = MIN(stream->to_skip, (uint64_t)(end - byte));
			stream->to_skip -= skipped;
			byte += skipped;
		} else if (stream->size_bytes_left) {
			stream->size = stream->size << 8 | *byte++;
			stream->to_skip = --stream->size_bytes_left ? 0 : stream->size;
		} else {
			if (*byte & FLAG_MORE)
				stream->parts++;
			else if (!(*byte & FLAG_COMMAND))
				stream->parts = 0;
			if (stream->parts == MAX_PARTS)
				return false;
			stream->size = 0;
			stream->size_bytes_left = *byte++ & FLAG_LONG ? 8 : 1;
		}
	}
	return true;
}
