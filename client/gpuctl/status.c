/* gpuctl status */
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/table.h"

#include <stdlib.h>
#include <string.h>

enum { OPTION_JSON };
static const struct command_option options[] = { [OPTION_JSON] = JSON_OPTION, { 0 } };

static void print_summary(const json_t *status, bool healthy)
{
	printf("gpujobd ");
	print_plain(stdout, text_at(status, "version"), 16);
	printf(" is ");
	set_style(healthy ? STYLE_GOOD : STYLE_BAD);
	printf(healthy ? "healthy" : "unhealthy");
	set_style(STYLE_PLAIN);
	printf(": pid %.0f, up %s, %s in regions\n", number_at(status, "pid"),
	       duration_text(number_at(status, "uptime_seconds")).text,
	       bytes_text(number_at(status, "region_bytes")).text);
	if (*text_at(status, "note"))
		print_wrapped(stdout, printf("Note: "), text_at(status, "note"));
}

static void add_rates(struct table *table, const json_t *row)
{
	table_add(table, STYLE_PLAIN, "%s", count_text(number_at(row, "jobs_per_second")).text);
	table_add(table, STYLE_PLAIN, "%.2f", number_at(row, "bytes_per_second") / 1e9);
}

static void add_errors(struct table *table, const json_t *row)
{
	double errors = number_at(row, "errors");
	table_add(table, errors ? STYLE_BAD : STYLE_PLAIN, "%s", count_text(errors).text);
}

static void add_latency(struct table *table, const json_t *client, const char *key)
{
	bool known = json_is_number(json_object_get(client, key));
	table_add(table, STYLE_PLAIN, "%s", known ? duration_text(number_at(client, key) / 1e9).text : "-");
}

static void print_devices(const json_t *devices)
{
	static const struct column columns[] = {
		{ "DEVICE", ALIGN_LEFT }, { "NAME", ALIGN_LEFT_CUT }, { "STATE", ALIGN_LEFT },
		{ "FREE", ALIGN_RIGHT },  { "TOTAL", ALIGN_RIGHT },   { "JOBS/S", ALIGN_RIGHT },
		{ "GB/S", ALIGN_RIGHT },  { "ERRORS", ALIGN_RIGHT },  { 0 },
	};
	struct table table = { .columns = columns };
	size_t i;
	const json_t *device;
	json_array_foreach(devices, i, device) {
		const char *state = text_at(device, "state");
		table_add(&table, STYLE_PLAIN, "%.0f %s", number_at(device, "index"),
			  text_at(device, "backend"));
		table_add(&table, STYLE_PLAIN, "%s", text_at(device, "name"));
		table_add(&table, strcmp(state, "up") == 0 ? STYLE_GOOD : STYLE_BAD, "%s", state);
		table_add(&table, STYLE_PLAIN, "%s", bytes_text(number_at(device, "memory_free")).text);
		table_add(&table, STYLE_PLAIN, "%s", bytes_text(number_at(device, "memory_total")).text);
		add_rates(&table, device);
		add_errors(&table, device);
	}
	table_flush(&table);
	json_array_foreach(devices, i, device) {
		if (*text_at(device, "reason"))
			print_wrapped(stdout, printf("Device %.0f: ", number_at(device, "index")),
				      text_at(device, "reason"));
	}
}

static void print_pools(const json_t *pools)
{
	if (!json_array_size(pools)) {
		puts("No pools: each region is made when it is asked for.");
		return;
	}
	static const struct column columns[] = {
		{ "POOL", ALIGN_LEFT },
		{ "READY", ALIGN_RIGHT },
		{ "TAKEN", ALIGN_RIGHT },
		{ 0 },
	};
	struct table table = { .columns = columns };
	size_t i;
	const json_t *pool;
	json_array_foreach(pools, i, pool) {
		double ready = number_at(pool, "ready");
		table_add(&table, STYLE_PLAIN, "%s", bytes_text(number_at(pool, "segment_size")).text);
		table_add(&table, ready ? STYLE_PLAIN : STYLE_WARNING, "%.0f/%.0f", ready,
			  number_at(pool, "segments"));
		table_add(&table, STYLE_PLAIN, "%s", count_text(number_at(pool, "taken")).text);
	}
	table_flush(&table);
}

static void print_clients(const json_t *clients)
{
	if (!json_array_size(clients)) {
		puts("No clients.");
		return;
	}
	static const struct column columns[] = {
		{ "CLIENT", ALIGN_LEFT_CUT }, { "PID", ALIGN_RIGHT },
		{ "MEMORY", ALIGN_RIGHT },    { "DEPTH", ALIGN_RIGHT },
		{ "JOBS/S", ALIGN_RIGHT },    { "GB/S", ALIGN_RIGHT },
		{ "P50", ALIGN_RIGHT },       { "P99", ALIGN_RIGHT },
		{ "ERRORS", ALIGN_RIGHT },    { 0 },
	};
	struct table table = { .columns = columns };
	size_t i;
	const json_t *client;
	json_array_foreach(clients, i, client) {
		const char *name = text_at(client, "name");
		double depth = number_at(client, "queue_depth");
		bool full = depth && depth >= number_at(client, "queue_capacity");
		table_add(&table, STYLE_PLAIN, "%s", *name ? name : "-");
		table_add(&table, STYLE_PLAIN, "%.0f", number_at(client, "pid"));
		table_add(&table, STYLE_PLAIN, "%s",
			  bytes_text(number_at(client, "region_bytes") + number_at(client, "buffer_bytes"))
				  .text);
		table_add(&table, full ? STYLE_WARNING : STYLE_PLAIN, "%.0f", depth);
		add_rates(&table, client);
		add_latency(&table, client, "latency_p50_ns");
		add_latency(&table, client, "latency_p99_ns");
		add_errors(&table, client);
	}
	table_flush(&table);
}

static int run(const struct call *call)
{
	gpujob_error err;
	json_t *status;
	if (query(call->socket, "status", &status, &err) < 0)
		return failure(&err);

	bool healthy = json_is_true(json_object_get(status, "healthy"));
	if (call_text(call, OPTION_JSON)) {
		print_json(status);
	} else {
		print_summary(status, healthy);
		putchar('\n');
		print_devices(json_object_get(status, "devices"));
		putchar('\n');
		print_pools(json_object_get(status, "pools"));
		putchar('\n');
		print_clients(json_object_get(status, "clients"));
	}
	json_decref(status);
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command status_command = {
	.name = "status",
	.summary = "show the daemon's health, devices, pools and clients",
	.details = "Shows the daemon's health, devices and pools, and each client's memory, jobs in flight "
		   "(DEPTH), rates, latency from submission to completion (P50, P99) and failed jobs. The "
		   "exit status is 1 if the daemon is absent or unhealthy.",
	.options = options,
	.run = run,
};
