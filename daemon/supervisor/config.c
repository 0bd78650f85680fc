#include "daemon/supervisor/config.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/supervisor/config_file.h"

#define SYSTEM_CONFIG "/etc/gpujob/gpujobd.json"

enum { EXIT_USAGE = 2 };
enum { OPTION_CONFIG = 'c', OPTION_CHECK = 'C', OPTION_HELP = 'h', OPTION_VERSION = 'V' };

struct config config;
static const char *file_path;
static struct setting_texts flags, file_at_start;

/* Sets `config`, which then points into *from_file. */
static int load(struct setting_texts *from_file, struct error *err)
{
	settings_default();
	int rc = file_path ? config_file_read(file_path, from_file, err) : 0;
	const char *named = getenv(PROTOCOL_SOCKET_VARIABLE);
	for (size_t i = 0; rc == 0 && i < setting_count; i++) {
		const char *value = flags.of[i];
		if (!value && !config.socket && strcmp(settings[i].name, "socket") == 0)
			value = named && *named ? named : PROTOCOL_SYSTEM_SOCKET;
		const char *expected = value ? setting_apply(&settings[i], value) : NULL;
		if (expected)
			rc = fail(err, -EINVAL, "--%s \"%s\": expected %s", settings[i].name, value,
				  expected);
	}
	settings_complete();
	return rc;
}

int config_reload(struct error *outcome)
{
	if (!file_path)
		return fail(outcome, -ENOENT,
			    "the daemon was started without --config, so there is nothing to reload");
	struct config running = config;
	struct setting_texts now = { 0 };
	struct error mistake = { 0 };
	int rc = load(&now, &mistake);
	*outcome = mistake;
	if (rc == 0) {
		settings_keep_live(&running);
		snprintf(outcome->message, sizeof outcome->message, "reloaded %s", file_path);
	} else {
		config = running;
	}

	for (size_t i = 0; i < setting_count; i++) {
		const char *before = file_at_start.of[i];
		bool changed = before && now.of[i] ? strcmp(before, now.of[i]) != 0 : before != now.of[i];
		size_t used = strlen(outcome->message);
		if (rc == 0 && changed && !settings[i].live && !flags.of[i])
			snprintf(outcome->message + used, sizeof outcome->message - used,
				 "; %s changes only at a restart", settings[i].name);
		free(now.of[i]);
	}
	return rc;
}

/* ---- the command line ---- */

static _Noreturn void print_help(void)
{
	puts("Usage: gpujobd [OPTION...]\n"
	     "Owns this machine's GPUs and runs copy and kernel jobs for readout processes.\n\n"
	     "Options:\n"
	     "  --config FILE\n"
	     "      a JSON object with the settings as keys, and a nested object for each dot\n"
	     "  --check-config\n"
	     "      only check the file (" SYSTEM_CONFIG ") and the flags\n"
	     "  --help\n      show this\n"
	     "  --version\n      show the version\n\n"
	     "Settings (SIGHUP reloads those marked *):");
	for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
		printf("  --%s %s\n      %s", setting->name, setting->value, setting->help);
		if (setting->initial)
			printf(" (%s)", setting->initial);
		puts(setting->live ? " *" : "");
	}
	exit(EXIT_SUCCESS);
}

/* Returns whether only a check was asked for. */
static bool read_flags(int argc, char **argv)
{
	struct option options[MAX_SETTINGS + 5] = {
		{ "config", required_argument, NULL, OPTION_CONFIG },
		{ "check-config", no_argument, NULL, OPTION_CHECK },
		{ "help", no_argument, NULL, OPTION_HELP },
		{ "version", no_argument, NULL, OPTION_VERSION },
	};
	for (size_t i = 0; i < setting_count; i++)
		options[4 + i] = (struct option){ settings[i].name, required_argument, NULL, (int)i };

	bool check = false;
	int option;
	while ((option = getopt_long(argc, argv, "h", options, NULL)) >= 0 && option != '?') {
		if (option == OPTION_HELP)
			print_help();
		if (option == OPTION_VERSION)
			exit(puts("gpujobd " GPUJOB_VERSION) < 0);
		if (option == OPTION_CHECK)
			check = true;
		else if (option == OPTION_CONFIG)
			file_path = optarg;
		else
			flags.of[option] = optarg;
	}
	if (check && !file_path)
		file_path = option < 0 && optind < argc ? argv[optind++] : SYSTEM_CONFIG;
	if (option >= 0 || optind < argc) {
		if (option < 0)
			log_error("unexpected argument \"%s\"", argv[optind]);
		fputs("Try `gpujobd --help`.\n", stderr);
		exit(EXIT_USAGE);
	}
	return check;
}

void config_read(int argc, char **argv)
{
	bool check = read_flags(argc, argv);
	struct error err;
	if (load(&file_at_start, &err) < 0) {
		log_error("%s", err.message);
		exit(EXIT_USAGE);
	}
	if (config.plugins && check && access(config.plugins, R_OK | X_OK) < 0) {
		log_error("plugins \"%s\": cannot read that folder: %m", config.plugins);
		exit(EXIT_USAGE);
	}
	if (check)
		exit(printf("%s is valid\n", file_path) < 0);
}
