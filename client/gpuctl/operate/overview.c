#include "client/gpuctl/operate/overview.h"

#include "client/gpuctl/query.h"
#include "client/gpuctl/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 3, 4))) static void print_note(enum style style, const char *label,
							     const char *format, ...)
{
	set_style(style);
	int indent = printf("%s: ", label);
	set_style(STYLE_PLAIN);
	va_list args;
	va_start(args, format);
	vprint_wrapped(stdout, indent, format, args);
	va_end(args);
}

static void add_rates(struct table *table, enum style style, const json_t *row)
{
	table_add(table, style, "%s", count_text(number_at(row, "jobs_per_second")).text);
	table_add(table, style, "%.2f", number_at(row, "bytes_per_second") / 1e9);
}

static void add_mishaps(struct table *table, enum style if_any, const json_t *row, const char *key)
{
	double count = number_at(row, key);
	table_add(table, count ? if_any : STYLE_PLAIN, "%s", count_text(count).text);
}

/* ---- the daemon ---- */

static void print_summary(const json_t *status)
{
	bool healthy = json_is_true(json_object_get(status, "healthy"));
	printf("gpujobd ");
	print_plain(stdout, text_at(status, "version"), 16);
	printf(" is ");
	set_style(healthy ? STYLE_GOOD : STYLE_BAD);
	printf(healthy ? "healthy" : "unhealthy");
	set_style(STYLE_PLAIN);
	printf(": pid %.0f, up %s, %s in regions\n", number_at(status, "pid"),
	       duration_text(number_at(status, "uptime_seconds")).text,
	       bytes_text(number_at(status, "region_bytes")).text);
	if (json_is_true(json_object_get(status, "stopping")))
		print_note(STYLE_WARNING, "Note", "it is finishing the jobs in flight, and then stops");
	if (*text_at(status, "note"))
		print_note(STYLE_WARNING, "Note", "%s", text_at(status, "note"));
}

static void print_pools(const json_t *pools)
{
	char text[512] = "none, so each region is made when it is asked for";
	size_t i, used = 0;
	bool empty = false;
	const json_t *pool;
	json_array_foreach(pools, i, pool) {
		if (used < sizeof text)
			used += (size_t)snprintf(text + used, sizeof text - used, "%s%.0f/%.0f of %s",
						 i ? ", " : "", number_at(pool, "ready"),
						 number_at(pool, "segments"),
						 bytes_text(number_at(pool, "segment_size")).text);
		empty |= !number_at(pool, "ready");
	}
	print_note(empty ? STYLE_WARNING : STYLE_PLAIN, i ? "Pools ready" : "Pools", "%s", text);
}

static void print_device_notes(const json_t *device)
{
	char label[32];
	snprintf(label, sizeof label, "Device %.0f", number_at(device, "index"));
	if (*text_at(device, "reason"))
		print_note(STYLE_BAD, label, "%s", text_at(device, "reason"));
	else if (*text_at(device, "last_fault"))
		print_note(STYLE_WARNING, label, "last restarted because %s", text_at(device, "last_fault"));
	if (number_at(device, "xid_errors"))
		print_note(STYLE_BAD, label,
			   "Xid errors: %.0f, the last being Xid %.0f; see the kernel's log",
			   number_at(device, "xid_errors"), number_at(device, "last_xid"));
}

static void add_sensors(struct table *table, const json_t *device)
{
	double celsius = number_at(device, "celsius"), width = number_at(device, "pcie_width");
	if (celsius)
		table_add(table, STYLE_PLAIN, "%.0f C", celsius);
	else
		table_add(table, STYLE_PLAIN, "-");
	if (width)
		table_add(table, width < number_at(device, "pcie_max_width") ? STYLE_WARNING : STYLE_PLAIN,
			  "%.0fx%.0f", number_at(device, "pcie_generation"), width);
	else
		table_add(table, STYLE_PLAIN, "-");
}

static void print_devices(const json_t *devices)
{
	static const struct column columns[] = {
		{ "DEVICE", ALIGN_LEFT },    { "NAME", ALIGN_LEFT_CUT }, { "STATE", ALIGN_LEFT },
		{ "FREE", ALIGN_RIGHT },     { "TOTAL", SHOW_IF_ROOM },  { "TEMP", SHOW_IF_ANY },
		{ "PCIE", SHOW_IF_ANY },     { "JOBS/S", ALIGN_RIGHT },  { "GB/S", ALIGN_RIGHT },
		{ "RESTARTS", SHOW_IF_ANY }, { "ERRORS", ALIGN_RIGHT },  { 0 },
	};
	struct table table = { .columns = columns };
	size_t i;
	const json_t *device;
	json_array_foreach(devices, i, device) {
		const char *state = text_at(device, "state"), *name = text_at(device, "name");
		table_add(&table, STYLE_PLAIN, "%.0f %s", number_at(device, "index"),
			  text_at(device, "backend"));
		table_add(&table, STYLE_PLAIN, "%s", strncmp(name, "NVIDIA ", 7) == 0 ? name + 7 : name);
		table_add(&table, strcmp(state, "up") == 0 ? STYLE_GOOD : STYLE_BAD, "%s", state);
		table_add(&table, STYLE_PLAIN, "%s", bytes_text(number_at(device, "memory_free")).text);
		table_add(&table, STYLE_PLAIN, "%s", bytes_text(number_at(device, "memory_total")).text);
		add_sensors(&table, device);
		add_rates(&table, STYLE_PLAIN, device);
		add_mishaps(&table, STYLE_WARNING, device, "restarts");
		add_mishaps(&table, STYLE_BAD, device, "errors");
	}
	table_flush(&table);
	json_array_foreach(devices, i, device)
		print_device_notes(device);
}

static const char *name_of_client(const json_t *clients, double number)
{
	size_t i;
	const json_t *client;
	json_array_foreach(clients, i, client)
		if (number_at(client, "client") == number)
			return text_at(client, "name");
	return "(has left)";
}

static void print_published(const json_t *published, const json_t *clients)
{
	static const struct column columns[] = {
		{ "PUBLISHED", ALIGN_LEFT_CUT | KEEP_END },
		{ "BY", ALIGN_LEFT | SHOW_IF_ROOM },
		{ "WRITERS", ALIGN_RIGHT },
		{ "VIEWERS", ALIGN_RIGHT },
		{ "STATE", ALIGN_LEFT },
		{ 0 },
	};
	struct table table = { .columns = columns };
	size_t i;
	const json_t *queue;
	json_array_foreach(published, i, queue) {
		table_add(&table, STYLE_PLAIN, "%s", text_at(queue, "name"));
		table_add(&table, STYLE_PLAIN, "%s", name_of_client(clients, number_at(queue, "client")));
		table_add(&table, STYLE_PLAIN, "%.0f", number_at(queue, "writers"));
		table_add(&table, STYLE_PLAIN, "%.0f", number_at(queue, "viewers"));
		if (json_is_true(json_object_get(queue, "awaits_writer")))
			table_add(&table, STYLE_WARNING, "awaits a writer");
		else
			table_add(&table, STYLE_PLAIN, "%s",
				  json_is_true(json_object_get(queue, "ended")) ? "draining" : "open");
	}
	table_flush(&table);
}

void overview_print_daemon(const json_t *status)
{
	const json_t *published = json_object_get(status, "published");
	print_summary(status);
	print_pools(json_object_get(status, "pools"));
	putchar('\n');
	print_devices(json_object_get(status, "devices"));
	putchar('\n');
	if (json_array_size(published)) {
		print_published(published, json_object_get(status, "clients"));
		putchar('\n');
	}
}

/* ---- the clients ---- */

static double memory_of(const json_t *client)
{
	return number_at(client, "region_bytes") + number_at(client, "buffer_bytes");
}

/* The greatest comes first. */
static double rank(const json_t *client, enum order order)
{
	switch (order) {
	case ORDER_TROUBLE:
		return 2 * (number_at(client, "errors") > 0) + (number_at(client, "refused") > 0);
	case ORDER_JOBS:
		return number_at(client, "jobs_per_second");
	case ORDER_BYTES:
		return number_at(client, "bytes_per_second");
	case ORDER_LATENCY:
		return number_at(client, "latency_p99_ns");
	case ORDER_MEMORY:
		return memory_of(client);
	default:
		return 0;
	}
}

static int compare_clients(const void *left, const void *right, void *order)
{
	const json_t *a = *(const json_t *const *)left, *b = *(const json_t *const *)right;
	double lead = rank(b, *(enum order *)order) - rank(a, *(enum order *)order);
	if (lead == 0)
		lead = strverscmp(text_at(a, "name"), text_at(b, "name"));
	if (lead == 0)
		lead = number_at(a, "client") - number_at(b, "client");
	return (lead > 0) - (lead < 0);
}

static void add_latency(struct table *table, const json_t *client, const char *key)
{
	const json_t *ns = json_object_get(client, key);
	if (json_is_number(ns))
		table_add(table, STYLE_PLAIN, "%s", duration_text(json_number_value(ns) / 1e9).text);
	else
		table_add(table, STYLE_PLAIN, "%s", ns ? "-" : "");
}

/* The cells after the name and the pid. */
static void add_work(struct table *table, enum style style, const json_t *client)
{
	double depth = number_at(client, "queue_depth");
	bool full = depth && depth >= number_at(client, "queue_capacity");
	table_add(table, style, "%s", bytes_text(memory_of(client)).text);
	table_add(table, full ? STYLE_WARNING : style, "%.0f", depth);
	add_rates(table, style, client);
	add_latency(table, client, "latency_p50_ns");
	add_latency(table, client, "latency_p99_ns");
	add_mishaps(table, STYLE_WARNING, client, "refused");
	add_mishaps(table, STYLE_BAD, client, "errors");
}

static void add_sum(struct table *table, const json_t *clients)
{
	static const char *const keys[] = { "region_bytes",   "buffer_bytes",    "queue_depth",
					    "queue_capacity", "jobs_per_second", "bytes_per_second",
					    "refused",        "errors" };
	json_t *sum = must(json_object());
	for (size_t key = 0; key < sizeof keys / sizeof *keys; key++) {
		double total = 0;
		for (size_t i = 0; i < json_array_size(clients); i++)
			total += number_at(json_array_get(clients, i), keys[key]);
		json_object_set_new(sum, keys[key], json_real(total));
	}
	table_add(table, STYLE_BOLD, "all %zu", json_array_size(clients));
	table_add(table, STYLE_PLAIN, "%s", "");
	add_work(table, STYLE_BOLD, sum);
	json_decref(sum);
}

void overview_print_clients(const json_t *clients, enum order order)
{
	static const struct column columns[] = {
		{ "CLIENT", ALIGN_LEFT_CUT | KEEP_END },
		{ "PID", ALIGN_RIGHT },
		{ "MEMORY", ALIGN_RIGHT },
		{ "DEPTH", ALIGN_RIGHT },
		{ "JOBS/S", ALIGN_RIGHT },
		{ "GB/S", ALIGN_RIGHT },
		{ "P50", SHOW_IF_ROOM },
		{ "P99", ALIGN_RIGHT },
		{ "REFUSED", SHOW_IF_ANY },
		{ "ERRORS", ALIGN_RIGHT },
		{ 0 },
	};
	size_t count = json_array_size(clients);
	if (!count) {
		puts("No clients.");
		return;
	}
	const json_t **sorted = (const json_t **)must(calloc(count, sizeof(json_t *)));
	for (size_t i = 0; i < count; i++)
		sorted[i] = json_array_get(clients, i);
	qsort_r((void *)sorted, count, sizeof(json_t *), compare_clients, &order);

	struct table table = { .columns = columns };
	for (size_t i = 0; i < count; i++) {
		table_add(&table, number_at(sorted[i], "faults") ? STYLE_BAD : STYLE_PLAIN, "%s",
			  text_at(sorted[i], "name"));
		table_add(&table, STYLE_PLAIN, "%.0f", number_at(sorted[i], "pid"));
		add_work(&table, STYLE_PLAIN, sorted[i]);
	}
	if (count > 1)
		add_sum(&table, clients);
	table_flush(&table);
	free((void *)sorted);
}
