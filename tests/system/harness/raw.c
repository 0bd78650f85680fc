#include "tests/system/harness/raw.h"
#include "tests/system/harness/harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <zmq.h>

static void *context, *dealer;
static int link_fd;
static json_t *greeting, *received;

void raw_connect(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "%s", temporary("socket.link"));
	link_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	require(link_fd >= 0 && connect(link_fd, (struct sockaddr *)&address, sizeof address) == 0);
	char text[1024] = "";
	require(recv(link_fd, text, sizeof text - 1, 0) > 0);
	json_decref(greeting);
	greeting = json_loads(text, 0, NULL);
	require_eq(json_integer_value(json_at(greeting, "protocol")), 1);

	context = zmq_ctx_new();
	dealer = zmq_socket(context, ZMQ_DEALER);
	require(zmq_setsockopt(dealer, ZMQ_LINGER, &(int){ 0 }, sizeof(int)) == 0);
	require(zmq_setsockopt(dealer, ZMQ_RCVTIMEO, &(int){ PATIENCE_MS }, sizeof(int)) == 0);
	require(zmq_connect(dealer, format("ipc://%s", temporary("socket"))) == 0);
}

void raw_close(void)
{
	zmq_close(dealer);
	zmq_ctx_term(context);
	close(link_fd);
}

const char *raw_token(void)
{
	return json_string_value(json_at(greeting, "token"));
}

void raw_send(const void *bytes, size_t size)
{
	require_eq(zmq_send(dealer, bytes, size, 0), size);
}

json_t *raw_receive(void)
{
	zmq_msg_t message;
	zmq_msg_init(&message);
	require_that(zmq_msg_recv(&message, dealer, 0) >= 0, "the daemon did not answer");
	json_decref(received);
	received = json_loadb(zmq_msg_data(&message), zmq_msg_size(&message), 0, NULL);
	zmq_msg_close(&message);
	require_that(json_is_object(received), "the daemon's message is not a JSON object");
	return received;
}

json_t *raw_ask(const char *members, ...)
{
	char filled[4096];
	va_list args;
	va_start(args, members);
	int length = vsnprintf(filled, sizeof filled, members, args);
	va_end(args);
	require(length < (int)sizeof filled);

	char *text = format("{'token': '%s', %s}", raw_token(), filled);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	raw_send(text, strlen(text));
	return raw_receive();
}
