/* Follows the bytes that a peer sends to ZeroMQ, just far enough to count the parts of each message. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as zeros. */
struct zmtp_stream {
	uint64_t to_skip, size;
	uint8_t size_bytes_left, parts, greeted;
};

/* Takes the next bytes. Returns false if they are not ZMTP 3, or make a message of too many parts. */
bool zmtp_accepts(struct zmtp_stream *stream, const unsigned char *bytes, size_t count);
