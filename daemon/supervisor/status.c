#include "daemon/supervisor/status.h"

#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/supervisor/pool.h"
#include "daemon/supervisor/publish.h"
#include "daemon/supervisor/queues.h"
#include "proto/fields.h"
#include "proto/minmax.h"
#include "proto/ring.h"
#include "proto/shm.h"

/* The sum over the objects of a client or a device. */
struct usage {
	uint64_t count[OBJECT_KIND_COUNT], bytes[OBJECT_KIND_COUNT];
	uint64_t queue_depth, queue_capacity;
	struct job_totals totals;
	double jobs_per_second, bytes_per_second;
	uint64_t latency[LATENCY_BUCKETS];
};

static void add_queue(struct usage *usage, const struct object *queue, uint64_t now)
{
	const struct ledger_queue *ledger = queue_ledger(queue);
	uint64_t committed = ledger_get(ledger->committed);
	usage->queue_depth += MIN(ledger_get(queue->ring->submitted) - committed, queue->spec.depth);
	usage->queue_capacity += queue->spec.depth;
	queue_add_totals(queue, &usage->totals);

	uint64_t last_second = now / SECOND - 1;
	double seconds = (double)(now - MAX(last_second * SECOND, queue->created_ns) + 1) / SECOND;
	for (const struct ledger_window *window = ledger->windows; window < ledger->windows + 2; window++) {
		for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
			usage->latency[i] += ledger_get(window->latency[i]);
		if (ledger_get(window->second) >= last_second) {
			usage->jobs_per_second += (double)ledger_get(window->jobs) / seconds;
			usage->bytes_per_second += (double)ledger_get(window->bytes) / seconds;
		}
	}
}

static void add_object(struct usage *usage, const struct object *object, uint64_t now)
{
	usage->count[object->spec.kind]++;
	usage->bytes[object->spec.kind] += !object->spec.established ? 0 : object->spec.size;
	if (object->spec.kind == OBJECT_QUEUE)
		add_queue(usage, object, now);
}

static json_t *latency_percentile(const struct usage *usage, unsigned percent)
{
	uint64_t total = 0;
	for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
		total += usage->latency[i];
	uint64_t below = 0;
	for (unsigned i = 0; total && i < LATENCY_BUCKETS; i++) {
		below += usage->latency[i];
		if (below * 100 >= total * percent)
			return json_integer((json_int_t)latency_bucket_middle(i));
	}
	return json_null();
}

static void put(json_t *json, const char *key, uint64_t count)
{
	json_object_set_new(json, key, json_integer((json_int_t)count));
}

static void put_work(json_t *json, const struct usage *usage)
{
	put(json, "buffer_bytes", usage->bytes[OBJECT_BUFFER]);
	put(json, "queues", usage->count[OBJECT_QUEUE]);
	put(json, "jobs", usage->totals.jobs);
	put(json, "errors", usage->totals.errors);
	json_object_set_new(json, "jobs_per_second", json_real(usage->jobs_per_second));
	json_object_set_new(json, "bytes_per_second", json_real(usage->bytes_per_second));
}

static json_t *client_to_json(const struct client *client, uint64_t now)
{
	struct usage usage = { .totals = client->past };
	const struct object *object;
	TAILQ_FOREACH(object, &client->objects, client_link)
		add_object(&usage, object, now);

	json_t *json =
		json_pack("{s:I, s:s, s:i, s:I}", "client", (json_int_t)client->number, "name", client->name,
			  "pid", client->credentials.pid, "uid", (json_int_t)client->credentials.uid);
	put(json, "regions", usage.count[OBJECT_REGION]);
	put(json, "region_bytes", usage.bytes[OBJECT_REGION]);
	put(json, "buffers", usage.count[OBJECT_BUFFER]);
	put_work(json, &usage);
	put(json, "queue_depth", usage.queue_depth);
	put(json, "queue_capacity", usage.queue_capacity);
	put(json, "refused", usage.totals.refused);
	put(json, "faults", client->faults);
	json_object_set_new(json, "latency_p50_ns", latency_percentile(&usage, 50));
	json_object_set_new(json, "latency_p99_ns", latency_percentile(&usage, 99));
	return json;
}

static json_t *axes_to_json(const uint32_t axes[3])
{
	return counts_to_json((uint64_t[]){ axes[0], axes[1], axes[2] }, 3);
}

static json_t *properties_to_json(const struct device_info *info)
{
	json_t *json = json_pack("{s:i}", "native_handle", info->native_handle);
	json_object_set_new(json, "numa_node",
			    info->numa_node < 0 ? json_null() : json_integer(info->numa_node));
	put(json, "multiprocessors", info->multiprocessors);
	put(json, "warp_size", info->warp_size);
	put(json, "shared_memory_per_block", info->shared_memory_per_block);
	put(json, "max_threads", info->max_threads);
	json_object_set_new(json, "max_threads_per_axis", axes_to_json(info->max_threads_per_axis));
	put(json, "max_blocks", info->max_blocks);
	json_object_set_new(json, "max_blocks_per_axis", axes_to_json(info->max_blocks_per_axis));
	put(json, "vector_bytes", info->vector_bytes);
	put(json, "pipelines", info->pipelines);
	put(json, "row_alignment", info->row_alignment);
	return json;
}

static void put_sensors(json_t *json, const struct device *device)
{
	/* Only a worker reads them, so without one they would be stale. */
	const struct device_sensors sensors =
		device->state == DEVICE_UP ? device->sensors : (struct device_sensors){ 0 };
	const struct {
		const char *key;
		unsigned value;
	} readings[] = {
		{ "celsius", sensors.celsius },
		{ "pcie_generation", sensors.pcie_generation },
		{ "pcie_width", sensors.pcie_width },
		{ "pcie_max_generation", sensors.pcie_max_generation },
		{ "pcie_max_width", sensors.pcie_max_width },
		{ "last_xid", device->last_xid },
	};
	for (size_t i = 0; i < sizeof readings / sizeof *readings; i++)
		json_object_set_new(json, readings[i].key,
				    readings[i].value ? json_integer(readings[i].value) : json_null());
	put(json, "xid_errors", device->xid_count);
}

static json_t *device_to_json(const struct device *device, uint64_t now)
{
	static const char *const states[] = {
		[DEVICE_DOWN] = "down", [DEVICE_STARTING] = "starting", [DEVICE_UP] = "up"
	};
	struct usage usage = { .totals = device->past };
	const struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		if (object->spec.kind != OBJECT_REGION && object->spec.device == device->index)
			add_object(&usage, object, now);

	json_t *json = json_pack("{s:i, s:s, s:o, s:o, s:s, s:o?, s:i, s:i}", "index", device->index,
				 "backend", devices_backend, "name", text_to_json(device->info.name),
				 "detail", text_to_json(device->info.detail), "state", states[device->state],
				 "reason", device->reason.code ? text_to_json(device->reason.message) : NULL,
				 "worker_pid", device->pid, "restarts", device->restarts);
	json_object_set_new(json, "last_fault",
			    device->last_fault.code ? text_to_json(device->last_fault.message) : json_null());
	put_sensors(json, device);
	put(json, "memory_total", device->info.memory_total);
	put(json, "memory_free", device->memory_free);
	put_work(json, &usage);
	json_object_set_new(json, "properties", properties_to_json(&device->info));
	return json;
}

json_t *devices_to_json(void)
{
	json_t *list = json_array();
	for (unsigned i = 0; i < device_count; i++)
		json_array_append_new(list, device_to_json(&devices[i], clock_now()));
	return list;
}

static json_t *pools_to_json(void)
{
	json_t *list = json_array();
	for (const struct pool *pool = pools; pool < pools + config.pool_count && pool->segment_size;
	     pool++) {
		json_t *json = json_object();
		put(json, "segment_size", pool->segment_size);
		put(json, "segments", pool->segments);
		put(json, "ready", pool_ready(pool));
		put(json, "taken", pool->taken);
		json_array_append_new(list, json);
	}
	return list;
}

/* As the daemon meets them, which may be in another container and under other limits than who asks. */
static void put_host(json_t *json)
{
	struct statvfs shm = { 0 };
	struct rlimit locked;
	statvfs(SHM_FOLDER, &shm);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	put(json, "shm_total", shm.f_blocks * shm.f_frsize);
	put(json, "shm_free", shm.f_bavail * shm.f_frsize);
	json_object_set_new(json, "memlock_limit",
			    locked.rlim_cur > INT64_MAX ? json_null()
							: json_integer((json_int_t)locked.rlim_cur));
}

json_t *status_to_json(void)
{
	uint64_t now = clock_now();
	json_t *client_list = json_array();
	const struct client *client;
	TAILQ_FOREACH(client, &clients, link)
		json_array_append_new(client_list, client_to_json(client, now));

	uint64_t region_bytes = 0;
	const struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		region_bytes +=
			object->spec.kind == OBJECT_REGION && !object->requested ? object->spec.size : 0;

	json_t *json =
		json_pack("{s:s, s:i, s:f, s:b, s:o?, s:o, s:I, s:o, s:o, s:o}", "version", GPUJOB_VERSION,
			  "pid", getpid(), "uptime_seconds", (double)(now - supervisor.started_ns) / SECOND,
			  "healthy", supervisor.ready && !supervisor.stopping && devices_all_up(), "note",
			  devices_note ? text_to_json(devices_note) : NULL, "devices", devices_to_json(),
			  "region_bytes", (json_int_t)region_bytes, "pools", pools_to_json(), "published",
			  publications_to_json(), "clients", client_list);
	json_object_set_new(json, "stopping", json_boolean(supervisor.stopping));
	put_host(json);
	return json;
}

void status_line(char *line, size_t size, bool with_rate)
{
	unsigned up = 0;
	unsigned client_count = 0;
	const struct device *troubled = NULL;
	for (const struct device *device = devices; device < devices + device_count; device++) {
		up += device->state == DEVICE_UP;
		troubled = device->reason.code ? device : troubled;
	}
	const struct client *client;
	TAILQ_FOREACH(client, &clients, link)
		client_count++;
	struct usage usage = { 0 };
	const struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		if (with_rate)
			add_object(&usage, object, clock_now());

	size_t used =
		(size_t)snprintf(line, size, "%s%u of %u %s device%s up, %u client%s",
				 supervisor.stopping ? "stopping: " : "", up, device_count, devices_backend,
				 device_count == 1 ? "" : "s", client_count, client_count == 1 ? "" : "s");
	if (with_rate)
		used += (size_t)snprintf(line + used, size - used, ", %.0f jobs/s", usage.jobs_per_second);
	if (troubled)
		snprintf(line + used, size - used, "; device %u: %s", troubled->index,
			 troubled->reason.message);
}
