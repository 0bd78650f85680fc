/* The constants of docs/protocol.md. */
#pragma once

#define PROTOCOL_SYSTEM_SOCKET "/run/gpujob/gpujob.sock"
#define PROTOCOL_SOCKET_VARIABLE "GPUJOB_SOCKET"
#define PROTOCOL_LINK_SUFFIX ".link"

enum {
	PROTOCOL_VERSION = 1,
	PROTOCOL_MAX_PATH = 102, /* what a unix address holds, less the link's suffix */
	PROTOCOL_MAX_MESSAGE = 1 << 20,
	PROTOCOL_TOKEN_LENGTH = 32,
	PROTOCOL_NAME_SIZE = 64,
	PROTOCOL_MAX_DEVICES = 32,
	PROTOCOL_MAX_NESTING = 16,
	PROTOCOL_DEFAULT_DEPTH = 256,
	PROTOCOL_MAX_DEPTH = 1 << 16,
};
