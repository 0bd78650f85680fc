#include "daemon/supervisor/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "daemon/backend/backend.h"
#include "daemon/backend/host.h"
#include "kernels/isa.h"
#include "proto/clock.h"
#include "proto/minmax.h"

enum { MAX_THREADS = 256, MAX_DEFAULT_THREADS = 16, MAX_SEGMENTS = 1024 };

#define DEFAULT_POOLS "16x4M,4x16M,2x64M"

/* Reads "512", "512M" or "2GiB", and returns what follows; NULL if it is not a size. */
static const char *parse_size(const char *text, uint64_t *size)
{
	static const char units[] = "KMGT";
	char *end;
	errno = 0;
	*size = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || errno)
		return NULL;
	const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (!unit)
		return end;
	if (__builtin_mul_overflow(*size, UINT64_C(1) << 10 * (unit - units + 1), size))
		return NULL;
	return end + (strncmp(end + 1, "iB", 2) == 0 ? 3 : 1);
}

/* ---- kinds of number ---- */

static const char *parse_count(const char *value, uint64_t *count)
{
	char *end;
	*count = strtoull(value, &end, 10);
	return !*end && *count >= 1 && *count <= UINT32_MAX ? NULL : "a number from 1 up";
}

static const char *parse_seconds(const char *value, uint64_t *ns)
{
	char *end;
	double seconds = strtod(value, &end);
	if (*end || !(seconds >= 0.01 && seconds <= 1e6))
		return "seconds, from 0.01 to 1000000";
	*ns = (uint64_t)(seconds * SECOND);
	return NULL;
}

static const char *parse_limit(const char *value, uint64_t *limit)
{
	const char *rest = parse_size(value, limit);
	if (strcmp(value, "none") == 0)
		*limit = UINT64_MAX;
	else if (!rest || *rest)
		return "none, a number, or a size such as 512M or 2GiB";
	return NULL;
}

/* ---- settings of their own kind ---- */

static const char *set_socket(const char *value)
{
	config.socket = value;
	return *value && strlen(value) <= PROTOCOL_MAX_PATH ? NULL : "a path of 1 to 102 bytes";
}

static const char *set_backend(const char *value)
{
	config.backend = value;
	bool known = strcmp(value, "auto") == 0 || backend_named(value);
	return known ? NULL : "auto|" BACKEND_NAMES;
}

static const char *set_threads(const char *value)
{
	uint64_t threads;
	if (parse_count(value, &threads) || threads > MAX_THREADS)
		return "a number from 1 to 256";
	config.threads = (unsigned)threads;
	return NULL;
}

static const char *set_isa(const char *value)
{
	for (config.isa = 0; config.isa < KERNEL_ISA_COUNT; config.isa++)
		if (strcmp(kernel_isa_names[config.isa], value) == 0)
			return config.isa <= kernel_isa_best() ? NULL : "one that this processor has";
	return "baseline, avx2 or avx512";
}

static const char *set_pool(const char *value)
{
	config.pools_chosen = true;
	config.pool_count = 0;
	if (strcmp(value, "none") == 0)
		return NULL;
	while (config.pool_count < MAX_POOLS) {
		struct pool_config *pool = &config.pools[config.pool_count++];
		char *times;
		unsigned long segments = strtoul(value, &times, 10);
		pool->segments = (uint32_t)segments;
		value = *times == 'x' ? parse_size(times + 1, &pool->segment_size) : NULL;
		if (!value || segments == 0 || segments > MAX_SEGMENTS || pool->segment_size == 0 ||
		    pool->segment_size > INT64_MAX / MAX_SEGMENTS || (*value && *value != ','))
			break;
		if (!*value++)
			return NULL;
	}
	return "none, or up to 8 of COUNTxSIZE with counts from 1 to 1024, such as " DEFAULT_POOLS;
}

static const char *set_plugins(const char *value)
{
	config.plugins = *value ? value : NULL;
	return NULL;
}

static const char *set_cores(const char *value)
{
	memset(config.core_sets, 0, sizeof config.core_sets);
	config.core_set_count = 0;
	if (strcmp(value, "any") == 0)
		return NULL;
	for (char *end; isdigit((unsigned char)*value) && config.core_set_count < PROTOCOL_MAX_DEVICES;
	     value = end + 1) {
		unsigned long first = strtoul(value, &end, 10);
		unsigned long last =
			*end == '-' && isdigit((unsigned char)end[1]) ? strtoul(end + 1, &end, 10) : first;
		if (last < first || last >= CPU_SETSIZE || (*end && *end != ',' && *end != ':'))
			break;
		if (last >= (unsigned long)get_nprocs_conf())
			return "cores that this machine has, as `lscpu` lists them";
		for (unsigned long core = first; core <= last; core++)
			CPU_SET(core, &config.core_sets[config.core_set_count]);
		config.core_set_count += *end != ',';
		if (!*end)
			return NULL;
	}
	return "any, or cores and ranges such as 2-5,8, with a colon between the lists of several devices";
}

/* ---- the table ---- */

const struct setting settings[] = {
	{ "socket", "PATH",
	  "where to listen ($" PROTOCOL_SOCKET_VARIABLE ", else " PROTOCOL_SYSTEM_SOCKET ")",
	  .set = set_socket },
	{ "backend", "auto|" BACKEND_NAMES, "auto takes the CPU if CUDA fails", "auto", .set = set_backend },
	{ "threads", "N", "threads of the CPU back end (half the cores or all --cores, up to 16)",
	  .set = set_threads },
	{ "isa", "baseline|avx2|avx512", "instructions of the CPU back end (the best there is)",
	  .set = set_isa },
	{ "pool", "LIST", "segments to pin at start-up, or none", DEFAULT_POOLS, .set = set_pool },
	{ "cores", "LIST", "bind the workers: 2-5, or 2,3:6,7 for each device in turn", "any",
	  .set = set_cores },
	{ "plugins", "FOLDER", "where a site's own kernels are (none)", .set = set_plugins },
	{ "deadline", "SECONDS", "how long the device may work on a job, or on a piece of a big one", "10",
	  parse_seconds, &config.deadline_ns, .live = true },
	{ "start-timeout", "SECONDS", "how long a worker may take to open its device", "120", parse_seconds,
	  &config.start_timeout_ns, .live = false },
	{ "max-faults", "N", "faults that a client may cause before it is cut off", "3", parse_count,
	  &config.max_faults, .live = true },
	{ "limits.client.pinned_bytes", "SIZE", "a client's regions and host copies of buffers", "none",
	  parse_limit, &config.client_limits.of[PINNED_BYTES], .live = true },
	{ "limits.client.device_bytes", "SIZE", "a client's buffers", "none", parse_limit,
	  &config.client_limits.of[DEVICE_BYTES], .live = true },
	{ "limits.client.queues", "N", "a client's queues", "256", parse_limit,
	  &config.client_limits.of[QUEUES], .live = true },
	{ "limits.client.objects", "N", "all that a client has a handle for", "4096", parse_limit,
	  &config.client_limits.of[OBJECTS], .live = true },
	{ "limits.user.pinned_bytes", "SIZE",
	  "the same for all the clients of a user (3/4 of the host's memory)", NULL, parse_limit,
	  &config.user_limits.of[PINNED_BYTES], .live = true },
	{ "limits.user.device_bytes", "SIZE", "a user's buffers", "none", parse_limit,
	  &config.user_limits.of[DEVICE_BYTES], .live = true },
	{ "limits.user.queues", "N", "a user's queues", "2048", parse_limit, &config.user_limits.of[QUEUES],
	  .live = true },
	{ "limits.user.objects", "N", "all that a user's clients have handles for", "16384", parse_limit,
	  &config.user_limits.of[OBJECTS], .live = true },
	{ "limits.user.clients", "N", "a user's connections", "512", parse_limit,
	  &config.user_limits.of[CLIENTS], .live = true },
};
const size_t setting_count = sizeof settings / sizeof *settings;
_Static_assert(sizeof settings / sizeof *settings <= MAX_SETTINGS, "raise MAX_SETTINGS");

const char *setting_apply(const struct setting *setting, const char *value)
{
	return setting->set ? setting->set(value) : setting->parse(value, setting->number);
}

void settings_default(void)
{
	/* The defaults that depend on the machine. */
	config = (struct config){ .isa = kernel_isa_best(),
				  .user_limits.of[PINNED_BYTES] = host_memory_total() / 4 * 3 };
	for (const struct setting *setting = settings; setting < settings + setting_count; setting++)
		if (setting->initial && setting_apply(setting, setting->initial))
			abort(); /* a mistake in the table */
	config.pools_chosen = false;
}

void settings_keep_live(const struct config *running)
{
	uint64_t numbers[MAX_SETTINGS];
	for (size_t i = 0; i < setting_count; i++)
		numbers[i] = settings[i].live ? *settings[i].number : 0;
	config = *running;
	for (size_t i = 0; i < setting_count; i++)
		if (settings[i].live)
			*settings[i].number = numbers[i];
}

void settings_complete(void)
{
	/* The readout processes need cores too, unless some were set aside for the worker. */
	cpu_set_t all;
	int cores = sched_getaffinity(0, sizeof all, &all) == 0 ? CPU_COUNT(&all) / 2 : 1;
	if (config.core_set_count)
		cores = CPU_COUNT(&config.core_sets[0]);
	if (!config.threads)
		config.threads = (unsigned)MIN(MAX(cores, 1), MAX_DEFAULT_THREADS);
}
