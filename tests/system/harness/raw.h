/* A client that speaks docs/protocol.md by hand, to send what libgpujob never would. A test has one. */
#pragma once

#include <jansson.h>

void raw_connect(void);
void raw_close(void);
const char *raw_token(void);

void raw_send(const void *bytes, size_t size);
json_t *raw_receive(void); /* the next message; valid until the one after */

/* Sends an object with these members and the token, and returns the next message. For the sake of
 * legibility, ' stands for ": `raw_ask("'request': 'buffer', 'size': %d", 64)`. */
json_t *raw_ask(const char *members, ...) __attribute__((format(printf, 1, 2)));
