/* gpuctl trace: the workers' tasks in the Trace Event format, with a process for each device and a thread
 * for each of its lanes. */
#include "client/formats/output.h"
#include "client/formats/path.h"
#include "client/gpuctl/command.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"
#include "proto/clock.h"
#include "proto/fields.h"
#include "proto/minmax.h"
#include "proto/protocol.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPTION_OUTPUT, OPTION_SECONDS, OPTION_FORCE };
static const struct command_option options[] = {
	[OPTION_OUTPUT] = { "output", "FILE.json", "where to write the trace", .letter = 'o',
			    .required = true },
	[OPTION_SECONDS] = { "seconds", "SECONDS", "how long to record (default: 2)", .letter = 's' },
	[OPTION_FORCE] = { "force", NULL, "replace the file if it exists", .letter = 'f' },
	{ 0 },
};

enum { BUSY_PAUSE_US = 2000, IDLE_PAUSE_US = 20000, MAX_LANES = 64 };

struct trace {
	gpujob *client;
	struct output *output;
	FILE *pending; /* events that are not yet in the output */
	char *text;
	size_t size;

	uint64_t begin, end;
	json_t *next;  /* where the daemon is to go on from */
	json_t *names; /* of the clients as JSON text, by number */
	uint64_t lanes_named[PROTOCOL_MAX_DEVICES];
	uint64_t tasks, missed;
};

/* The caller frees it. */
static char *quoted(const char *text)
{
	json_t *string = json_string(text);
	char *json = must(json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));
	json_decref(string);
	return json;
}

static void remember_client(struct trace *trace, uint64_t number, const char *name)
{
	char key[24], *json = quoted(name);
	snprintf(key, sizeof key, "%" PRIu64, number);
	json_object_set_new(trace->names, key, json_string(json));
	free(json);
}

static void remember_clients(struct trace *trace, const json_t *status)
{
	size_t i;
	const json_t *client;
	json_array_foreach(json_object_get(status, "clients"), i, client)
		remember_client(trace, count_at(client, "client"), text_at(client, "name"));
}

static const char *client_name(struct trace *trace, uint64_t number)
{
	char key[24];
	snprintf(key, sizeof key, "%" PRIu64, number);
	if (!json_object_get(trace->names, key)) {
		json_t *status = NULL;
		remember_client(trace, number, key); /* in case it has left already */
		if (ask(trace->client, json_pack("{s:s}", "request", "status"), &status, NULL) == 0)
			remember_clients(trace, status);
		json_decref(status);
	}
	return text_at(trace->names, key);
}

static void name_devices(struct trace *trace, const json_t *devices)
{
	size_t i;
	const json_t *device;
	json_array_foreach(devices, i, device) {
		char label[512];
		snprintf(label, sizeof label, "device %zu: %s", i, text_at(device, "name"));
		char *name = quoted(label);
		fprintf(trace->pending,
			"%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%zu,\"args\":{\"name\":%s}}",
			i ? "," : "", i + 1, name);
		free(name);
	}
}

/* Viewers take 0 for the idle process and a thread's id as unique on the machine. */
struct track {
	uint64_t pid, tid;
};

static struct track track_of(struct trace *trace, const json_t *task)
{
	uint64_t device = count_at(task, "device") % PROTOCOL_MAX_DEVICES,
		 lane = count_at(task, "lane") % MAX_LANES;
	struct track track = { device + 1, 100 * (device + 1) + lane };
	if (!(trace->lanes_named[device] >> lane & 1))
		fprintf(trace->pending,
			",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64
			",\"args\":{\"name\":\"lane %" PRIu64 "\"}}",
			track.pid, track.tid, lane);
	trace->lanes_named[device] |= UINT64_C(1) << lane;
	return track;
}

/* Leaves the event open for more members. Its times are microseconds. */
static void begin_slice(struct trace *trace, struct track track, const char *name, uint64_t from, uint64_t to)
{
	fprintf(trace->pending,
		",\n{\"ph\":\"X\",\"name\":%s,\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"ts\":%" PRIu64
		".%03" PRIu64 ",\"dur\":%" PRIu64 ".%03" PRIu64,
		name, track.pid, track.tid, (from - trace->begin) / 1000, (from - trace->begin) % 1000,
		(to - from) / 1000, (to - from) % 1000);
}

static bool is_kernel(const char *name)
{
	return strcmp(name, "copy") != 0 && strcmp(name, "fill") != 0 && strcmp(name, "save") != 0;
}

/* The device tells how long each stage took but not when, so they are laid back from the task's end. */
static void add_stages(struct trace *trace, struct track track, const json_t *task)
{
	uint64_t upload = count_at(task, "upload_ns"), download = count_at(task, "download_ns");
	uint64_t work = MAX(count_at(task, "device_ns"), upload + download) - upload - download;
	const struct {
		const char *name;
		uint64_t ns;
	} stages[] = {
		{ "\"upload\"", upload },
		{ is_kernel(text_at(task, "name")) ? "\"kernel\"" : "\"transfer\"", work },
		{ "\"download\"", download },
	};
	uint64_t end = count_at(task, "finished_ns");
	uint64_t at = end - MIN(upload + work + download, end - count_at(task, "started_ns"));
	for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
		uint64_t until = MIN(at + stages[i].ns, end);
		if (until > at) {
			begin_slice(trace, track, stages[i].name, at, until);
			fputc('}', trace->pending);
		}
		at = until;
	}
}

static void add_task(struct trace *trace, const json_t *task)
{
	struct track track = track_of(trace, task);
	uint64_t started = count_at(task, "started_ns"), submitted = count_at(task, "submitted_ns");
	char *name = quoted(text_at(task, "name"));
	begin_slice(trace, track, name, started, count_at(task, "finished_ns"));
	free(name);
	fprintf(trace->pending,
		",\"args\":{\"client\":%s,\"tag\":%" PRId64 ",\"jobs\":%" PRIu64 ",\"bytes\":%" PRIu64
		",\"queued_us\":%.3f}}",
		client_name(trace, count_at(task, "client")), (int64_t)count_at(task, "tag"),
		count_at(task, "jobs"), count_at(task, "bytes"),
		(double)(started - MIN(submitted, started)) / MICROSECOND);
	add_stages(trace, track, task);
	trace->tasks++;
}

static int flush(struct trace *trace, gpujob_error *err)
{
	fflush(trace->pending);
	int rc = output_write(trace->output, trace->text, trace->size, err);
	rewind(trace->pending);
	return rc;
}

/* Returns how many of the tasks that it got finished before the end of the trace. */
static int fetch(struct trace *trace, gpujob_error *err)
{
	json_t *reply;
	int rc = ask(trace->client, json_pack("{s:s, s:O?}", "request", "trace", "from", trace->next), &reply,
		     err);
	if (rc < 0)
		return rc;
	json_decref(trace->next);
	trace->next = json_incref(json_object_get(reply, "next"));
	trace->missed += count_at(reply, "missed");

	int count = 0;
	size_t i;
	const json_t *task;
	json_array_foreach(json_object_get(reply, "tasks"), i, task) {
		bool in_time = count_at(task, "finished_ns") <= trace->end;
		count += in_time;
		if (in_time && count_at(task, "started_ns") >= trace->begin)
			add_task(trace, task);
	}
	json_decref(reply);
	rc = flush(trace, err);
	return rc < 0 ? rc : count;
}

static int record(struct trace *trace, double seconds, gpujob_error *err)
{
	json_t *status;
	int rc = ask(trace->client, json_pack("{s:s}", "request", "status"), &status, err);
	if (rc < 0)
		return rc;
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", trace->pending);
	name_devices(trace, json_object_get(status, "devices"));
	remember_clients(trace, status);
	json_decref(status);

	trace->begin = clock_now();
	trace->end = trace->begin + (uint64_t)(seconds * SECOND);
	for (bool over = false; !over;) {
		over = clock_now() > trace->end;
		int count = fetch(trace, err);
		rc = count < 0 ? count : interrupt_check(err);
		if (rc < 0)
			return rc;
		over &= count == 0;
		usleep(count ? BUSY_PAUSE_US : IDLE_PAUSE_US);
	}
	fputs("\n]}\n", trace->pending);
	rc = flush(trace, err);
	return rc < 0 ? rc : output_commit(trace->output, err);
}

static void report(const struct trace *trace, const char *path, double seconds)
{
	printf("Wrote %" PRIu64 " tasks of %g s to ", trace->tasks, seconds);
	print_plain(stdout, path, INT_MAX);
	puts("; open it in Perfetto (ui.perfetto.dev).");
	if (trace->missed)
		say("%" PRIu64
		    " tasks were missed, as they came faster than they could be fetched; the trace has gaps",
		    trace->missed);
}

static int run(const struct call *call)
{
	double seconds = 2;
	const char *path = call_text(call, OPTION_OUTPUT);
	if (call_real(call, OPTION_SECONDS, 0.01, 60, &seconds))
		return EXIT_USAGE;
	if (!path_ends_with(path, ".json"))
		return usage_error(call->command, "the trace is JSON, so its name must end in .json");

	gpujob_error err;
	struct trace trace = { .names = must(json_object()) };
	trace.pending = must(open_memstream(&trace.text, &trace.size));
	interrupt_catch();
	int rc = output_new(path, &(struct output_options){ .replace = call_text(call, OPTION_FORCE) },
			    &trace.output, &err);
	if (rc == 0)
		rc = gpujob_connect(call->socket, "gpuctl trace", &trace.client, &err);
	if (rc == 0)
		rc = record(&trace, seconds, &err);
	if (rc == 0)
		report(&trace, path, seconds);
	gpujob_close(trace.client);
	output_free(trace.output);
	fclose(trace.pending);
	free(trace.text);
	json_decref(trace.names);
	json_decref(trace.next);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

const struct command trace_command = {
	.name = "trace",
	.summary = "record a timeline of the jobs, for Perfetto",
	.details = "Records what every device does for a few seconds. Each task (a job, a piece of one, or "
		   "several merged) shows its client and tag and, on a GPU, its upload, kernel and download. "
		   "Only root and the daemon's own user may do this.",
	.options = options,
	.run = run,
};
