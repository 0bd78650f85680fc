#include "daemon/supervisor/config.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <jansson.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/backend/cpu/host.h"
#include "daemon/log.h"
#include "kernels/isa.h"
#include "proto/clock.h"
#include "proto/protocol.h"

enum { EXIT_USAGE = 2, MAX_THREADS = 256, MAX_DEFAULT_THREADS = 16, MAX_SEGMENTS = 1024 };

#define DEFAULT_POOLS "16x4M,4x16M,2x64M"

struct config config;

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

/* A setter returns NULL, or what the value should have been. */

static const char *set_socket(const char *value)
{
	config.socket = value;
	return *value && strlen(value) <= PROTOCOL_MAX_PATH ? NULL : "a path of 1 to 102 bytes";
}

static const char *set_backend(const char *value)
{
	config.backend = value;
	bool known = strcmp(value, "auto") == 0 || strcmp(value, "cuda") == 0 || strcmp(value, "cpu") == 0;
	return known ? NULL : "auto, cuda or cpu";
}

static const char *set_threads(const char *value)
{
	char *end;
	unsigned long threads = strtoul(value, &end, 10);
	config.threads = (unsigned)threads;
	return !*end && threads >= 1 && threads <= MAX_THREADS ? NULL : "a number from 1 to 256";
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

static const char *set_deadline(const char *value)
{
	char *end;
	double seconds = strtod(value, &end);
	if (*end || !(seconds >= 0.01 && seconds <= 1e6))
		return "seconds, from 0.01 to 1000000";
	config.deadline_ns = (uint64_t)(seconds * SECOND);
	return NULL;
}

static const char *set_max_faults(const char *value)
{
	char *end;
	unsigned long faults = strtoul(value, &end, 10);
	config.max_faults = (unsigned)faults;
	return !*end && faults >= 1 && faults <= UINT32_MAX ? NULL : "a number from 1 up";
}

static const char *set_limit(uint64_t *limit, const char *value)
{
	const char *rest = parse_size(value, limit);
	if (strcmp(value, "none") == 0)
		*limit = UINT64_MAX;
	else if (!rest || *rest)
		return "none, a number, or a size such as 512M or 2GiB";
	return NULL;
}

static const struct setting {
	const char *name, *value, *help;
	const char *(*set)(const char *value); /* or else: */
	uint64_t *limit;
} settings[] = {
	{ "socket", "PATH",
	  "where to listen ($" PROTOCOL_SOCKET_VARIABLE ", else " PROTOCOL_SYSTEM_SOCKET ")",
	  .set = set_socket },
	{ "backend", "NAME", "cuda, cpu, or auto to take the CPU if CUDA fails (auto)", .set = set_backend },
	{ "threads", "N", "compute threads of the CPU back end (half the cores, up to 16)",
	  .set = set_threads },
	{ "isa", "NAME", "baseline, avx2 or avx512 for the CPU back end (the best there is)",
	  .set = set_isa },
	{ "pool", "LIST", "segments to pin at start-up, or none (" DEFAULT_POOLS ")", .set = set_pool },
	{ "plugins", "FOLDER", "where a site's own kernels are (none)", .set = set_plugins },
	{ "deadline", "SECONDS", "how long the device may work on a job, or on a piece of a big one (10)",
	  .set = set_deadline },
	{ "max-faults", "N", "faults that a client may cause before it is cut off (3)",
	  .set = set_max_faults },
	{ "limits.client.pinned_bytes", "SIZE", "a client's regions and host copies of buffers (none)",
	  .limit = &config.client_limits.of[PINNED_BYTES] },
	{ "limits.client.device_bytes", "SIZE", "a client's buffers (none)",
	  .limit = &config.client_limits.of[DEVICE_BYTES] },
	{ "limits.client.queues", "N", "a client's queues (256)", .limit = &config.client_limits.of[QUEUES] },
	{ "limits.client.objects", "N", "all that a client has a handle for (4096)",
	  .limit = &config.client_limits.of[OBJECTS] },
	{ "limits.user.pinned_bytes", "SIZE",
	  "the same for all the clients of a user (three quarters of the host's memory)",
	  .limit = &config.user_limits.of[PINNED_BYTES] },
	{ "limits.user.device_bytes", "SIZE", "(none)", .limit = &config.user_limits.of[DEVICE_BYTES] },
	{ "limits.user.queues", "N", "(2048)", .limit = &config.user_limits.of[QUEUES] },
	{ "limits.user.objects", "N", "(16384)", .limit = &config.user_limits.of[OBJECTS] },
	{ "limits.user.clients", "N", "a user's connections (512)",
	  .limit = &config.user_limits.of[CLIENTS] },
};
enum {
	SETTING_COUNT = sizeof settings / sizeof *settings,
	OPTION_CONFIG = 'c',
	OPTION_HELP = 'h',
	OPTION_VERSION = 'V'
};

static _Noreturn void print_help(void)
{
	puts("Usage: gpujobd [--config FILE] [OPTION...]\n"
	     "Owns this machine's GPUs and runs copy and kernel jobs for readout processes.\n"
	     "FILE is a JSON object with the options as keys; a dot is a nested object.\n");
	for (const struct setting *setting = settings; setting < settings + SETTING_COUNT; setting++)
		printf("  --%s %s\n      %s\n", setting->name, setting->value, setting->help);
	puts("  --help, --version");
	exit(EXIT_SUCCESS);
}

/* `place` is "--" for a flag. */
static void apply(const char *place, const struct setting *setting, const char *value)
{
	const char *expected = setting->set ? setting->set(value) : set_limit(setting->limit, value);
	if (expected) {
		log_error("%s%s \"%s\": expected %s", place, setting->name, value, expected);
		exit(EXIT_USAGE);
	}
}

static void apply_key(const char *place, const char *name, const json_t *value)
{
	static char *texts[SETTING_COUNT]; /* settings may point into these */
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		if (strcmp(settings[i].name, name) != 0)
			continue;
		free(texts[i]);
		texts[i] = json_is_string(value)
				   ? strdup(json_string_value(value))
				   : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
		apply(place, &settings[i], texts[i] ? texts[i] : "");
		return;
	}
	log_error("%s%s: is not a setting; `gpujobd --help` lists them", place, name);
	exit(EXIT_USAGE);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth */
static void apply_object(const char *place, const char *prefix, json_t *object)
{
	const char *key;
	json_t *value;
	json_object_foreach(object, key, value) {
		char name[128];
		snprintf(name, sizeof name, "%s%s%s", prefix, key, json_is_object(value) ? "." : "");
		if (json_is_object(value))
			apply_object(place, name, value);
		else
			apply_key(place, name, value);
	}
}

static void apply_file(const char *path)
{
	json_error_t problem;
	json_t *file = json_load_file(path, JSON_REJECT_DUPLICATES, &problem);
	if (!json_is_object(file)) {
		if (file || problem.line < 1)
			log_error("%s: %s", path, file ? "must hold a JSON object" : problem.text);
		else
			log_error("%s:%d:%d: not valid JSON: %s", path, problem.line, problem.column,
				  problem.text);
		exit(EXIT_USAGE);
	}
	char place[512];
	snprintf(place, sizeof place, "%s: ", path);
	apply_object(place, "", file);
	json_decref(file);
}

static void set_defaults(void)
{
	/* The readout processes need cores too. */
	cpu_set_t cores;
	int core_count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
	config = (struct config){
		.backend = "auto",
		.threads = (unsigned)MIN(MAX(core_count / 2, 1), MAX_DEFAULT_THREADS),
		.isa = kernel_isa_best(),
		.deadline_ns = 10 * SECOND,
		.max_faults = 3,
		.client_limits.of = { [PINNED_BYTES] = UINT64_MAX,
				      [DEVICE_BYTES] = UINT64_MAX,
				      [QUEUES] = 256,
				      [OBJECTS] = 4096 },
		.user_limits.of = { [PINNED_BYTES] = host_memory_total() / 4 * 3,
				    [DEVICE_BYTES] = UINT64_MAX,
				    [QUEUES] = 2048,
				    [OBJECTS] = 16384,
				    [CLIENTS] = 512 },
	};
	set_pool(DEFAULT_POOLS);
	config.pools_chosen = false;
}

void config_read(int argc, char **argv)
{
	struct option options[SETTING_COUNT + 4] = {
		[SETTING_COUNT] = { "config", required_argument, NULL, OPTION_CONFIG },
		{ "help", no_argument, NULL, OPTION_HELP },
		{ "version", no_argument, NULL, OPTION_VERSION },
	};
	for (int i = 0; i < SETTING_COUNT; i++)
		options[i] = (struct option){ settings[i].name, required_argument, NULL, i };

	set_defaults();
	const char *flags[SETTING_COUNT] = { 0 };
	int option;
	while ((option = getopt_long(argc, argv, "h", options, NULL)) >= 0 && option != '?') {
		if (option == OPTION_HELP)
			print_help();
		if (option == OPTION_VERSION)
			exit(puts("gpujobd " GPUJOB_VERSION) < 0);
		if (option == OPTION_CONFIG)
			apply_file(optarg);
		else
			flags[option] = optarg;
	}
	if (option >= 0 || optind < argc) {
		if (option < 0)
			log_error("unexpected argument \"%s\"", argv[optind]);
		fputs("Try `gpujobd --help`.\n", stderr);
		exit(EXIT_USAGE);
	}
	for (size_t i = 0; i < SETTING_COUNT; i++)
		if (flags[i])
			apply("--", &settings[i], flags[i]);
	const char *named = getenv(PROTOCOL_SOCKET_VARIABLE);
	if (!config.socket)
		apply("--", &settings[0], named && *named ? named : PROTOCOL_SYSTEM_SOCKET);
}
