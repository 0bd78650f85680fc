/* Clients come, go and fork. */
#include "tests/system/harness/harness.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

enum ending { CLOSES, EXITS, IS_KILLED, ENDINGS };

/* Takes some of everything, leaves jobs in flight, and stops so that the test can look. */
static void hoard(int ending)
{
	gpujob *client = client_new("hoarder");
	gpujob_memory *pooled = region_new(client, MIB), *large = region_new(client, 3 * MIB);
	gpujob_memory *buffer = buffer_new(client, 3 * MIB);
	gpujob_queue *queue = queue_new(client);
	nop(queue_new(client), 0);
	for (int job = 0; job < 50; job++) {
		copy(queue, job, gpujob_all(buffer), gpujob_all(large));
		copy(queue, job, gpujob_all(pooled), gpujob_slice(buffer, 0, MIB));
		if (job == 40)
			raise(SIGSTOP);
	}
	if (ending == CLOSES)
		client_close(client);
}

SystemTest(clients, one_that_closes_exits_or_is_killed_gives_everything_back)
{
	daemon_start(.args = "--pool 1x1M");
	struct usage before = daemon_settled_usage();

	for (int round = 0; round < 2 * ENDINGS; round++) {
		pid_t pid = child_start(hoard, round % ENDINGS);
		child_wait_stopped(pid);
		require_eq(status_number("clients.0.pid"), pid);
		require_eq(status_number("region_bytes"), 4 * MIB);
		require_eq(status_number("devices.0.buffer_bytes"), 3 * MIB);
		require(daemon_usage().shared_bytes >= before.shared_bytes + 3 * MIB);

		bool killed = round % ENDINGS == IS_KILLED;
		require(kill(pid, killed ? SIGKILL : SIGCONT) == 0);
		require_eq(child_wait(pid), killed ? -SIGKILL : 0);
		eventually(status_number("clients") == 0 && status_number("region_bytes") == 0);
		eventually(status_number("devices.0.buffer_bytes") == 0 &&
			   status_number("devices.0.queues") == 0);
		eventually(status_number("pools.0.ready") == 1);
		eventually(daemon_usage().shared_bytes == before.shared_bytes);
		eventually(daemon_usage().descriptors <= before.descriptors);
	}
}

SystemTest(clients, closing_gives_the_processes_own_descriptors_and_mappings_back)
{
	daemon_start();
	struct usage before = { 0 }, after = { 0 };
	process_usage(getpid(), &before);
	gpujob *client = client_new("tidy");
	region_new(client, MIB);
	nop(queue_new(client), 0);
	require_service(client);
	client_close(client);
	process_usage(getpid(), &after);
	require_eq(after.descriptors, before.descriptors);
	require_eq(after.shared_bytes, before.shared_bytes);
}

SystemTest(clients, the_status_counts_what_each_holds_and_has_done)
{
	daemon_start();
	gpujob *client = client_new("module \"7\"");
	gpujob_memory *region = region_new(client, 8192), *buffer = buffer_new(client, 4096);
	gpujob_queue *queue = queue_new(client, .depth = 16);
	require_text(json_string_value(status("clients.0.name")), "module \"7\"");
	require_eq(status_number("clients.0.pid"), getpid());
	require_eq(status_number("clients.0.uid"), getuid());
	require_eq(status_number("clients.0.region_bytes"), 8192);
	require_eq(status_number("clients.0.buffer_bytes"), 4096);
	require_eq(status_number("clients.0.queue_capacity"), 16);
	require(json_is_null(status("clients.0.latency_p50_ns")));

	worker_pause();
	for (int job = 0; job < 9; job++)
		copy(queue, job, gpujob_all(buffer), words(region, 0, 1024));
	copy(queue, 9, gpujob_all(buffer), words(region, 2000, 1024));
	eventually(status_number("clients.0.queue_depth") == 10);
	worker_resume();
	refused(gpujob_queue_wait(queue, PATIENCE_MS, &err), -ERANGE, "from");

	eventually(status_number("clients.0.jobs") == 10 && status_number("clients.0.errors") == 1);
	require_eq(status_number("clients.0.queue_depth"), 0);
	eventually(json_number_value(status("clients.0.bytes_per_second")) > 0);
	require(status_number("clients.0.latency_p50_ns") > 0);
	require(status_number("clients.0.latency_p99_ns") >= status_number("clients.0.latency_p50_ns"));

	gpujob_queue_free(queue);
	eventually(status_number("clients.0.queues") == 0);
	require_eq(status_number("clients.0.jobs"), 10);
}

static gpujob *inherited_client;
static gpujob_queue *inherited_queue;

static void use_the_parents_objects(int number)
{
	gpujob_memory *region;
	gpujob_error error;
	require(gpujob_nop(inherited_queue, number, &error) < 0);
	require_text(error.message, "fork");
	require(gpujob_region_new(inherited_client, 4096, &region, &error) < 0);
	require_text(error.message, "fork");
	client_close(inherited_client);
	require_service(client_new("child"));
}

SystemTest(clients, a_forked_child_connects_for_itself_and_cannot_disturb_its_parent)
{
	daemon_start();
	inherited_client = client_new("parent");
	inherited_queue = queue_new(inherited_client);
	nop(inherited_queue, 1);
	eventually(gpujob_queue_is_empty(inherited_queue));
	require_eq(child_wait(child_start(use_the_parents_objects, 99)), 0);
	nop(inherited_queue, 2);
	reap_ok(inherited_queue, 1);
	reap_ok(inherited_queue, 2);
	require_service(inherited_client);
}

static void stay_stopped(int number)
{
	(void)number;
	raise(SIGSTOP);
}

SystemTest(clients, a_forked_child_does_not_keep_its_parents_connection_alive)
{
	daemon_start();
	gpujob *client = client_new("parent");
	region_new(client, MIB);
	queue_new(client);
	pid_t child = child_start(stay_stopped, 0);
	child_wait_stopped(child);
	client_close(client);
	eventually(status_number("clients") == 0 && status_number("region_bytes") == 0);
	require(kill(child, SIGCONT) == 0);
	require_eq(child_wait(child), 0);
}

SystemTest(clients, a_relative_socket_path_outlives_a_change_of_folder)
{
	daemon_start();
	require(chdir(temporary("")) == 0 && symlink("socket", "@socket") == 0 &&
		symlink("socket.link", "@socket.link") == 0);
	gpujob *client;
	char *status;
	ok(gpujob_query("@socket", "status", &status, &err));
	free(status);
	ok(gpujob_connect("@socket", "wanderer", &client, &err));
	require(chdir("/") == 0);
	require_service(client);
	gpujob_close(client);
}

SystemTest(clients, a_request_far_above_the_limit_is_refused)
{
	daemon_start();
	gpujob *client = client_new("verbose");
	char *reply, *request;
	require(asprintf(&request, "{\"request\": \"hello\", \"name\": \"%*s\"}", 5 * MIB, "") > 0);
	require_eq(gpujob_request(client, request, -1, &reply, NULL), -EMSGSIZE);
	free(request);
	require_service(client);
}

static void interrupted(int number)
{
}

SystemTest(clients, signals_do_not_put_a_timeout_off)
{
	daemon_start();
	require(kill(daemon_pid(), SIGSTOP) == 0);
	require(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupted }, NULL) == 0);
	ualarm(10000, 10000);
	char *status;
	int rc = gpujob_query(NULL, "status", &status, NULL);
	ualarm(0, 0);
	require(kill(daemon_pid(), SIGCONT) == 0);
	require_eq(rc, -ETIMEDOUT);
}

/* Under socket activation, any connection would start the daemon again. */
SystemTest(clients, one_that_outlives_its_daemon_does_not_connect_again)
{
	daemon_start();
	gpujob *client = client_new("idle");
	queue_new(client);
	daemon_stop();

	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "%s", temporary("socket"));
	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
	require_eq(poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, 400), 0);
	close(listener);
}
