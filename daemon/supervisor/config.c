#include "daemon/supervisor/config.h"

#include <getopt.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/supervisor/settings.h"
#include "proto/utf8.h"

#define SYSTEM_CONFIG "/etc/gpujob/gpujobd.json"

enum { EXIT_USAGE = 2, MAX_FILE_SIZE = 1 << 16 };
enum { OPTION_CONFIG = 'c', OPTION_CHECK = 'C', OPTION_HELP = 'h', OPTION_VERSION = 'V' };

/* The text of each setting that was given. */
struct values {
	char *of[MAX_SETTINGS];
};

struct config config;
static const char *file_path;
static struct values flags, file_at_start;

/* ---- the file ---- */

struct reading {
	char text[MAX_FILE_SIZE + 1];
	const char *cursor; /* at the key being read, since jansson keeps the order but not the places */
	struct values *values;
	struct error *err;
};

static unsigned advance_to_key(struct reading *reading, const char *key)
{
	char quoted[128];
	snprintf(quoted, sizeof quoted, "\"%s\"", key);
	const char *found = strstr(reading->cursor, quoted);
	reading->cursor = found ? found + 1 : reading->cursor;
	unsigned line = 1;
	for (const char *byte = reading->text; byte < reading->cursor; byte++)
		line += *byte == '\n';
	return line;
}

static int read_value(struct reading *reading, unsigned line, const char *name, const json_t *value)
{
	size_t i = 0;
	while (i < setting_count && strcmp(settings[i].name, name) != 0)
		i++;
	if (i == setting_count)
		return fail(reading->err, -EINVAL, "%s:%u: %s: is not a setting; `gpujobd --help` lists them",
			    file_path, line, name);
	if (reading->values->of[i])
		return fail(reading->err, -EINVAL, "%s:%u: %s: is set twice", file_path, line, name);

	char *text = json_is_string(value) ? strdup(json_string_value(value))
					   : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	reading->values->of[i] = text;
	const char *expected = text && (json_is_string(value) || json_is_number(value))
				       ? setting_apply(&settings[i], text)
				       : "a string or a number";
	if (expected)
		return fail(reading->err, -EINVAL, "%s:%u: %s \"%s\": expected %s", file_path, line, name,
			    text ? text : "", expected);
	return 0;
}

static bool starts_a_setting(const char *prefix)
{
	for (size_t i = 0; i < setting_count; i++)
		if (strncmp(settings[i].name, prefix, strlen(prefix)) == 0)
			return true;
	return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): the names of the settings bound the depth */
static int read_object(struct reading *reading, const char *prefix, json_t *object)
{
	const char *key;
	json_t *value;
	json_object_foreach(object, key, value) {
		char name[128];
		snprintf(name, sizeof name, "%s%s.", prefix, key);
		unsigned line = advance_to_key(reading, key);
		bool is_group = json_is_object(value) && starts_a_setting(name);
		if (!is_group)
			snprintf(name, sizeof name, "%s%s", prefix, key);
		int rc =
			is_group ? read_object(reading, name, value) : read_value(reading, line, name, value);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int read_file(struct values *values, struct error *err)
{
	struct reading reading = { .values = values, .err = err };
	FILE *file = fopen(file_path, "re");
	size_t size = file ? fread(reading.text, 1, MAX_FILE_SIZE, file) : 0;
	int rc = !file || ferror(file) ? fail(err, last_error(), "%s: cannot read it: %m", file_path) : 0;
	if (file)
		fclose(file);
	if (rc < 0)
		return rc;
	if (size == MAX_FILE_SIZE)
		return fail(err, -EFBIG, "%s: is too long for a file of settings; the limit is %d bytes",
			    file_path, MAX_FILE_SIZE);

	reading.cursor = reading.text + byte_order_mark_size(reading.text, size);
	json_error_t problem;
	json_t *json = json_loadb(reading.cursor, size - (size_t)(reading.cursor - reading.text),
				  JSON_REJECT_DUPLICATES, &problem);
	if (!json)
		return fail(err, -EINVAL,
			    "%s:%d:%d: not valid JSON, which has no comments or trailing commas: %s",
			    file_path, problem.line, problem.column, problem.text);
	rc = json_is_object(json) ? read_object(&reading, "", json)
				  : fail(err, -EINVAL, "%s: must hold a JSON object", file_path);
	json_decref(json);
	return rc;
}

/* Sets `config`, which then points into *from_file. */
static int load(struct values *from_file, struct error *err)
{
	settings_default();
	int rc = file_path ? read_file(from_file, err) : 0;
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
	struct values now = { 0 };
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
