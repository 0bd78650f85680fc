/* Too many messages and too many connections, all at the test's own daemon. */
#include "tests/system/harness/innocents.h"
#include "tests/system/harness/raw.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "proto/link.h"

static void use_all_descriptors_allowed(void)
{
	struct rlimit limit;
	require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	skip_unless(limit.rlim_max >= 8192, "the limit on descriptors is below 8192");
	limit.rlim_cur = limit.rlim_max;
	require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

SystemTest(floods, requests_past_the_rate_are_refused_and_the_others_are_still_answered)
{
	daemon_start();
	raw_connect();
	int refusals = 0;
	/* In bursts, as a slow machine might never reach the rate with one at a time. */
	for (int64_t limit = now_ms() + PATIENCE_MS; !refusals && now_ms() < limit;) {
		static const char request[] = "{\"request\": \"devices\"}";
		for (int i = 0; i < 200; i++)
			raw_send(request, strlen(request));
		for (int i = 0; i < 200; i++) {
			const char *message = json_string_value(json_at(raw_receive(), "error.message"));
			refusals += message && strstr(message, "more than 500 of its kind a second");
		}
	}
	require(refusals > 0);
	require_service(client_new("bystander"));
	raw_close();
}

static int connect_to(const char *suffix, int type)
{
	struct sockaddr_un address;
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	require(link_address(&address, temporary("socket"), suffix) == 0);
	require(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
	return fd;
}

/* Greets as a ZeroMQ DEALER would, and sends `frame` until the daemon hangs up. Returns the bytes sent. */
static uint64_t send_until_dropped(const void *frame, size_t size)
{
	static const char greeting[64] = "\xff\0\0\0\0\0\0\0\1\x7f\3\1NULL";
	static const char ready[] = "\4\x1c\5READY\x0bSocket-Type\0\0\0\6DEALER";
	int fd = connect_to("", SOCK_STREAM);
	require(write(fd, greeting, sizeof greeting) == sizeof greeting &&
		write(fd, ready, sizeof ready - 1) > 0);
	uint64_t sent = 0;
	while (sent < 256 * MIB) {
		ssize_t more = send(fd, (const char *)frame + sent % size, size - sent % size, MSG_NOSIGNAL);
		if (more < 0)
			break;
		sent += (uint64_t)more;
	}
	close(fd);
	return sent;
}

SystemTest(floods, an_endless_or_enormous_message_is_dropped_in_bounded_memory)
{
	static char part[9 + 64 * KIB] = "\3\0\0\0\0\0\1\0\0", enormous[64 * KIB] = "\2\0\0\0\1\0\0\0\0";
	daemon_start();
	struct usage before = daemon_usage();
	require(send_until_dropped(part, sizeof part) < 8 * MIB);
	require(send_until_dropped(enormous, sizeof enormous) < 8 * MIB);
	require_memory_within(before, 8 * MIB);
	require_service(client_new("bystander"));
}

SystemTest(floods, replies_that_nobody_reads_take_bounded_memory)
{
	static const char request[] = "{\"request\": \"kernels\"}";
	daemon_start();
	raw_connect();
	struct usage before = daemon_usage();
	for (int i = 0; i < 20000; i++)
		raw_send(request, strlen(request));
	require_service(client_new("bystander"));
	require_memory_within(before, 48 * MIB);
	raw_close();
}

SystemTest(floods, replies_that_are_read_late_stay_in_order)
{
	enum { UNREAD = 8000 }; /* more than ZeroMQ and the socket hold */
	daemon_start();
	raw_connect();
	for (int sent = 0, read = 0; read < 2 * UNREAD; sent++) {
		char request[32];
		raw_send(request, (size_t)snprintf(request, sizeof request, "{\"id\": %d}", sent));
		if (sent >= UNREAD)
			require_eq(json_integer_value(json_at(raw_receive(), "id")), read++);
	}
	raw_close();
}

SystemTest(floods, more_connections_than_descriptors_disturb_no_client)
{
	enum { EACH = 600 };
	use_all_descriptors_allowed();
	daemon_start(.launcher = "prlimit --nofile=512", .simulator = "--defer=0");
	innocents_start();
	int fds[2][EACH], refusals = 0;
	for (int i = 0; i < EACH; i++) {
		fds[0][i] = connect_to("", SOCK_STREAM);
		fds[1][i] = connect_to(".link", SOCK_SEQPACKET);
	}
	for (int i = 0; i < EACH; i++) {
		char greeting[1024] = "";
		require(recv(fds[1][i], greeting, sizeof greeting - 1, 0) > 0);
		refusals += strstr(greeting, "RLIMIT_NOFILE") != NULL;
	}
	require(refusals > 0);
	innocents_await_progress();
	for (int i = 0; i < EACH; i++)
		require(close(fds[0][i]) == 0 && close(fds[1][i]) == 0);
	innocents_finish();
	eventually(status_number("clients") == 0);
	require_service(client_new("afterwards"));
}

SystemTest(floods, a_queue_whose_connection_is_turned_away_is_refused)
{
	enum { CROWD = 300 };
	daemon_start(.launcher = "prlimit --nofile=512");
	gpujob *early = client_new("early");
	int crowd[CROWD];
	for (int i = 0; i < CROWD; i++)
		crowd[i] = connect_to("", SOCK_STREAM);
	require_eq(recv(crowd[CROWD - 1], &(char){ 0 }, 1, 0), 0);

	/* What a queue is granted may leave room for its own connection. */
	gpujob_error why;
	gpujob_queue *queue;
	const gpujob_queue_options zeromq = { .transport = GPUJOB_ZEROMQ };
	while (gpujob_queue_new(early, 0, &zeromq, &queue, &why) == 0) {
		nop(queue, 0);
		finish(queue);
	}
	require_error(&why, -ECONNRESET, "RLIMIT_NOFILE");

	for (int i = 0; i < CROWD; i++)
		close(crowd[i]);
	require_service(early);
}

SystemTest(floods, two_hundred_and_fifty_six_clients_work_at_once)
{
	enum { CLIENTS = 256 };
	use_all_descriptors_allowed();
	daemon_start(.simulator = "--defer=0");
	gpujob_queue *queues[CLIENTS];
	gpujob_memory *regions[CLIENTS];
	for (int k = 0; k < CLIENTS; k++) {
		gpujob *client = client_new("one of many");
		regions[k] = region_new(client, 4096);
		queues[k] = queue_with(client, (gpujob_queue_options){ .depth = 4, .transport = k % 2 });
	}
	require_eq(status_number("clients"), CLIENTS);
	for (int k = 0; k < CLIENTS; k++)
		fill_words(queues[k], k, gpujob_all(regions[k]), k);
	for (uint32_t k = 0; k < CLIENTS; k++) {
		reap_ok(queues[k], k);
		require_each((const uint32_t *)gpujob_data(regions[k]), 1024, k);
	}
}

SystemTest(floods, nothing_listens_on_the_network)
{
	daemon_start();
	require_service(client_new("local"));
	require_eq(daemon_usage().network_sockets, 0);
}
