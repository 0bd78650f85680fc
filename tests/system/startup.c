/* Starting the daemon, and what it says about itself. */
#include "tests/system/harness/harness.h"

SystemTest(startup, reports_a_healthy_device_and_no_clients)
{
	daemon_start();
	require(status_number("healthy"));
	require_eq(status_number("pid"), daemon_pid());
	require_eq(status_number("clients"), 0);
	require_text(json_string_value(status("devices.0.backend")), on_cuda() ? "cuda" : "cpu");
	require(status_number("devices.0.memory_total") > 0);
	require(worker_pid() != daemon_pid());

	require_service(client_new("first"));
	char *supervisor = read_file("/proc/%d/maps", daemon_pid());
	char *worker = read_file("/proc/%d/maps", worker_pid());
	require(!strstr(supervisor, "libcuda"));
	require_eq(strstr(worker, "libcuda") != NULL, on_cuda());
	free(supervisor);
	free(worker);
}

SystemTest(startup, a_second_daemon_is_refused_and_the_first_is_unharmed)
{
	daemon_start();
	gpujob *early = client_new("early");
	require_eq(daemon_attempt(), 1);
	require_text(output(), temporary("socket"));
	require_service(early);
	require_service(client_new("late"));
	require_eq(status_number("pid"), daemon_pid());
}

SystemTest(startup, replaces_the_sockets_of_a_killed_daemon)
{
	daemon_start();
	daemon_kill();
	require(access(temporary("socket"), F_OK) == 0 && access(temporary("socket.link"), F_OK) == 0);
	gpujob *client;
	gpujob_error error;
	require(gpujob_connect(NULL, "too early", &client, &error) < 0);
	require_text(error.message, temporary("socket"));
	refused(gpujob_connect(format("ipc://%s", temporary("socket")), NULL, &client, &err), -ENOENT,
		"without ipc://");

	daemon_start();
	require_service(client_new("later"));
}

SystemTest(startup, leaves_a_file_that_is_not_a_socket_alone)
{
	const char *path = temporary("socket");
	require_eq(program("sh", "-c", "echo precious > \"$0\"", path), 0);
	require_eq(daemon_attempt(), 1);
	require_text(output(), path);
	require_eq(program("grep", "precious", path), 0);
}

SystemTest(startup, names_a_wrong_option)
{
	static const char *const wrong[][2] = {
		{ "--backend opencl", "--backend" },
		{ "--threads many", "--threads" },
		{ "--isa mmx", "--isa" },
		{ "--pool 3x", "--pool" },
		{ "--colour", "--colour" },
	};
	for (size_t i = 0; i < COUNT(wrong); i++) {
		require_eq(daemon_attempt(.args = wrong[i][0]), 2);
		require_text(output(), wrong[i][1]);
	}
}

/* Which reason it is depends on the machine and the build. */
static void require_why_no_gpu(const char *text)
{
	require(text);
	if (on_simulator() || !(strstr(text, "NVIDIA driver") || strstr(text, "no CUDA support")))
		require_text(text, "no GPU is visible");
}

SystemTest(startup, auto_falls_back_to_the_cpu_and_says_why)
{
	setenv("CUDA_VISIBLE_DEVICES", "", true);
	daemon_start(.args = "--backend auto", .simulator = "--devices 0");
	require_text(json_string_value(status("devices.0.backend")), "cpu");
	const char *note = json_string_value(status("note"));
	require_why_no_gpu(note);
	require_eq(program("grep", "-F", note, temporary("log")), 0);
	require_service(client_new("on the CPU"));
}

SystemTest(startup, cuda_fails_rather_than_fall_back)
{
	setenv("CUDA_VISIBLE_DEVICES", "", true);
	require_eq(daemon_attempt(.args = "--backend cuda", .simulator = "--devices 0"), 1);
	require_why_no_gpu(output());
	require(access(temporary("socket"), F_OK) < 0);
}

SystemTest(startup, a_client_without_a_daemon_is_told_where_it_looked)
{
	gpujob *client = NULL;
	char *json = NULL;
	gpujob_error error;
	require(gpujob_connect(NULL, "alone", &client, &error) < 0);
	require_text(error.message, temporary("socket"));
	require(gpujob_query(temporary("elsewhere"), "status", &json, &error) < 0);
	require_text(error.message, temporary("elsewhere"));
	require(!client && !json);
}
