#include "daemon/supervisor/config.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/log.h"
#include "kernels/isa.h"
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

static const struct setting {
	const char *name, *value, *help;
	const char *(*set)(const char *value);
} settings[] = {
	{ "socket", "PATH",
	  "where to listen ($" PROTOCOL_SOCKET_VARIABLE ", else " PROTOCOL_SYSTEM_SOCKET ")", set_socket },
	{ "backend", "NAME", "cuda, cpu, or auto to take the CPU if CUDA fails (auto)", set_backend },
	{ "threads", "N", "compute threads of the CPU back end (half the cores, up to 16)", set_threads },
	{ "isa", "NAME", "baseline, avx2 or avx512 for the CPU back end (the best there is)", set_isa },
	{ "pool", "LIST", "segments to pin at start-up, or none (" DEFAULT_POOLS ")", set_pool },
};
enum { SETTING_COUNT = sizeof settings / sizeof *settings, OPTION_HELP = 'h', OPTION_VERSION = 'V' };

static _Noreturn void print_help(void)
{
	puts("Usage: gpujobd [OPTION...]\n"
	     "Owns this machine's GPUs and runs copy and kernel jobs for readout processes.\n");
	for (const struct setting *setting = settings; setting < settings + SETTING_COUNT; setting++)
		printf("  --%-7s %-4s  %s\n", setting->name, setting->value, setting->help);
	puts("  --help, --version");
	exit(EXIT_SUCCESS);
}

static void apply(const struct setting *setting, const char *value)
{
	const char *expected = setting->set(value);
	if (expected) {
		log_error("--%s \"%s\": expected %s", setting->name, value, expected);
		exit(EXIT_USAGE);
	}
}

static void set_defaults(void)
{
	/* The readout processes need cores too. */
	cpu_set_t cores;
	int core_count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
	config.threads = (unsigned)MIN(MAX(core_count / 2, 1), MAX_DEFAULT_THREADS);
	config.backend = "auto";
	config.isa = kernel_isa_best();
	set_pool(DEFAULT_POOLS);
	config.pools_chosen = false;
}

void config_read(int argc, char **argv)
{
	struct option options[SETTING_COUNT + 3] = {
		[SETTING_COUNT] = { "help", no_argument, NULL, OPTION_HELP },
		{ "version", no_argument, NULL, OPTION_VERSION },
	};
	for (int i = 0; i < SETTING_COUNT; i++)
		options[i] = (struct option){ settings[i].name, required_argument, NULL, i };

	set_defaults();
	int option;
	while ((option = getopt_long(argc, argv, "h", options, NULL)) >= 0 && option < SETTING_COUNT)
		apply(&settings[option], optarg);
	if (option == OPTION_HELP)
		print_help();
	if (option == OPTION_VERSION)
		exit(puts("gpujobd " GPUJOB_VERSION) < 0);
	if (option >= 0 || optind < argc) {
		if (option < 0)
			log_error("unexpected argument \"%s\"", argv[optind]);
		fputs("Try `gpujobd --help`.\n", stderr);
		exit(EXIT_USAGE);
	}
	const char *named = getenv(PROTOCOL_SOCKET_VARIABLE);
	if (!config.socket)
		apply(&settings[0], named && *named ? named : PROTOCOL_SYSTEM_SOCKET);
}
