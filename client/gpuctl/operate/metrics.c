/* gpuctl metrics: the status in Prometheus's text format. */
#include "client/formats/output.h"
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum { OPTION_OUTPUT };
static const struct command_option options[] = {
	[OPTION_OUTPUT] = { "output", "FILE",
			    "replace this file in one step, for node_exporter's textfile collector",
			    .letter = 'o' },
	{ 0 },
};

/* A counter if the name ends in _total, else a gauge. There is no sample where the status has null. */
struct metric {
	const char *name, *key, *help;
	double per_unit;  /* of the status's figure; 0 means 1 */
	const char *word; /* the value is whether the status has this text */
};

struct label {
	const char *name, *key;
};

#define METRIC(name_, key_, ...)                                    \
	{                                                           \
		.name = (name_), .key = (key_), .help = __VA_ARGS__ \
	}

#define WORK_METRICS                                                                 \
	METRIC("jobs_total", "jobs", "Jobs completed, failed ones included."),       \
		METRIC("errors_total", "errors", "Jobs that failed."),               \
		METRIC("bytes_per_second", "bytes_per_second",                       \
		       "Bytes that jobs read and wrote, over the last 1 to 2 s."),   \
		METRIC("buffer_bytes", "buffer_bytes", "Device memory in buffers."), \
		METRIC("queues", "queues", "Open queues.")

static const struct metric daemon_metrics[] = {
	METRIC("healthy", "healthy", "Whether the daemon is serving and every device is up."),
	METRIC("uptime_seconds", "uptime_seconds", "Time since the daemon started."),
	METRIC("clients", "clients", "Connected clients."),
	METRIC("region_bytes", "region_bytes", "Shared memory in the regions of all clients."),
	METRIC("shm_size_bytes", "shm_total", "The size of /dev/shm."),
	METRIC("shm_free_bytes", "shm_free", "Free space in /dev/shm."),
	{ 0 },
};

static const struct metric device_metrics[] = {
	METRIC("up", "state", "Whether the device takes jobs.", .word = "up"),
	METRIC("restarts_total", "restarts", "Workers that were replaced."),
	WORK_METRICS,
	METRIC("memory_size_bytes", "memory_total", "The device's memory."),
	METRIC("memory_free_bytes", "memory_free", "Free memory, as of the last buffer made or freed."),
	METRIC("temperature_celsius", "celsius", "The GPU's temperature."),
	METRIC("pcie_generation", "pcie_generation", "The generation that the PCIe link runs at."),
	METRIC("pcie_max_generation", "pcie_max_generation", "The best generation that the link can run at."),
	METRIC("pcie_lanes", "pcie_width", "The lanes that the PCIe link uses."),
	METRIC("pcie_max_lanes", "pcie_max_width", "The lanes that the link can use."),
	METRIC("xid_errors_total", "xid_errors", "Xid errors that the driver reported."),
	METRIC("last_xid", "last_xid", "The code of the latest Xid error."),
	{ 0 },
};

static const struct metric pool_metrics[] = {
	METRIC("segments", "segments", "Segments that the pool aims to have, lent ones included."),
	METRIC("ready_segments", "ready", "Segments that are ready to be handed out."),
	METRIC("taken_total", "taken", "Segments that were handed out."),
	{ 0 },
};

static const struct metric published_metrics[] = {
	METRIC("writers", "writers", "Subscribers that see every job."),
	METRIC("viewers", "viewers", "Subscribers that may skip jobs."),
	METRIC("awaits_writer", "awaits_writer", "Whether results are held for a writer that has not come."),
	{ 0 },
};

static const struct metric client_metrics[] = {
	WORK_METRICS,
	METRIC("refused_total", "refused", "Submissions that met a full queue."),
	METRIC("faults_total", "faults", "Faults of a device that its jobs were blamed for."),
	METRIC("region_bytes", "region_bytes", "Shared memory in regions."),
	METRIC("queued_jobs", "queue_depth", "Jobs submitted and not yet completed."),
	METRIC("queue_slots", "queue_capacity", "Jobs that its queues have room for."),
	METRIC("latency_p50_seconds", "latency_p50_ns", "Median time from submission to completion.",
	       .per_unit = 1e9),
	METRIC("latency_p99_seconds", "latency_p99_ns", "The 99th percentile of that time.", .per_unit = 1e9),
	{ 0 },
};

static const struct group {
	const char *prefix, *list; /* the status itself has no list */
	const struct metric *metrics;
	struct label labels[4];
} groups[] = {
	{ "", NULL, daemon_metrics, { { 0 } } },
	{ "device_",
	  "devices",
	  device_metrics,
	  { { "device", "index" }, { "backend", "backend" }, { "name", "name" } } },
	{ "pool_", "pools", pool_metrics, { { "pool", "index" }, { "segment_bytes", "segment_size" } } },
	{ "published_", "published", published_metrics, { { "name", "name" }, { "client", "client" } } },
	{ "client_",
	  "clients",
	  client_metrics,
	  { { "client", "client" }, { "name", "name" }, { "uid", "uid" } } },
};

/* The format would let control characters through, so the text is first made plain as for a terminal. */
static void print_label_text(FILE *to, const char *text)
{
	char *plain;
	size_t size;
	FILE *stream = must(open_memstream(&plain, &size));
	print_plain(stream, text, INT_MAX);
	fclose(stream);
	for (size_t i = 0; i < size; i++) {
		if (plain[i] == '"' || plain[i] == '\\')
			fputc('\\', to);
		fputc(plain[i], to);
	}
	free(plain);
}

static void print_labels(FILE *to, const struct label *labels, const json_t *row, size_t index)
{
	for (const struct label *label = labels; label->name; label++) {
		const json_t *value = json_object_get(row, label->key);
		fprintf(to, "%c%s=\"", label == labels ? '{' : ',', label->name);
		if (json_is_string(value))
			print_label_text(to, json_string_value(value));
		else
			fprintf(to, "%.0f",
				strcmp(label->key, "index") == 0 ? (double)index : json_number_value(value));
		fputs(label[1].name ? "\"" : "\"}", to);
	}
}

static double sample_of(const struct metric *metric, const json_t *value)
{
	if (json_is_string(value))
		return metric->word && strcmp(json_string_value(value), metric->word) == 0;
	if (json_is_array(value))
		return (double)json_array_size(value);
	return json_is_true(value) ? 1 : json_number_value(value) / (metric->per_unit ? metric->per_unit : 1);
}

static void print_heading(FILE *to, const char *name, const char *help)
{
	bool counter = strcmp(strrchr(name, '_'), "_total") == 0;
	fprintf(to, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, counter ? "counter" : "gauge");
}

static void print_metric(FILE *to, const struct group *group, const struct metric *metric,
			 const json_t *status)
{
	char name[80];
	snprintf(name, sizeof name, "gpujob_%s%s", group->prefix, metric->name);
	const json_t *list = group->list ? json_object_get(status, group->list) : NULL;
	bool begun = false;
	for (size_t i = 0; i < (group->list ? json_array_size(list) : 1); i++) {
		const json_t *row = group->list ? json_array_get(list, i) : status;
		const json_t *value = json_object_get(row, metric->key);
		if (!value || json_is_null(value))
			continue;
		if (!begun)
			print_heading(to, name, metric->help);
		begun = true;
		fputs(name, to);
		print_labels(to, group->labels, row, i);
		fprintf(to, " %.15g\n", sample_of(metric, value));
	}
}

/* `status` is NULL if the daemon does not answer. */
static void print_metrics(FILE *to, const json_t *status)
{
	print_heading(to, "gpujob_up", "Whether the daemon answers.");
	fprintf(to, "gpujob_up %d\n", status != NULL);
	for (const struct group *group = groups; group < groups + sizeof groups / sizeof *groups; group++)
		for (const struct metric *metric = group->metrics; metric->name; metric++)
			print_metric(to, group, metric, status);
}

static int save_metrics(const char *path, const json_t *status, gpujob_error *err)
{
	char *text;
	size_t size;
	FILE *stream = must(open_memstream(&text, &size));
	print_metrics(stream, status);
	fclose(stream);

	struct output *output = NULL;
	int rc = output_new(path, &(struct output_options){ .replace = true }, &output, err);
	if (rc == 0)
		rc = output_write(output, text, size, err);
	if (rc == 0)
		rc = output_commit(output, err);
	output_free(output);
	free(text);
	return rc;
}

static int run(const struct call *call)
{
	setlocale(LC_CTYPE, "C.UTF-8"); /* a series must have one name, whoever asks */
	gpujob_error err;
	json_t *status = NULL;
	int exit_status = query(call->socket, "status", &status, &err) < 0 ? failure(&err) : EXIT_SUCCESS;
	const char *path = call_text(call, OPTION_OUTPUT);
	if (!path)
		print_metrics(stdout, status);
	else if (save_metrics(path, status, &err) < 0)
		exit_status = failure(&err);
	json_decref(status);
	return exit_status;
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "print the status as Prometheus metrics",
	.details = "Prints the figures of the daemon and of each device, pool, published queue and client in "
		   "Prometheus's text format. If the daemon does not answer, the only metric is gpujob_up 0, "
		   "and the exit status is 1.",
	.options = options,
	.run = run,
};
