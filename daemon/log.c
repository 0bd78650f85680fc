#include "daemon/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

enum { LINE_SIZE = 1024 };

/* The length of the character at `byte` if it can move the cursor, end the line or turn its direction. */
static size_t control_length(const unsigned char *byte)
{
	if (byte[0] == 0xc2) /* the C1 controls */
		return byte[1] >= 0x80 && byte[1] < 0xa0 ? 2 : 0;
	if (byte[0] == 0xe2 && byte[1] == 0x80) /* U+200E, U+200F and U+2028 to U+202E */
		return byte[2] == 0x8e || byte[2] == 0x8f || (byte[2] >= 0xa8 && byte[2] <= 0xae) ? 3 : 0;
	if (byte[0] == 0xe2 && byte[1] == 0x81) /* U+2066 to U+2069 */
		return byte[2] >= 0xa6 && byte[2] <= 0xa9 ? 3 : 0;
	return byte[0] < ' ' || byte[0] == 0x7f;
}

static struct iovec plain_text(char line[LINE_SIZE], const char *prefix, const char *text)
{
	snprintf(line, LINE_SIZE, "%s%s", prefix, text);
	for (unsigned char *byte = (unsigned char *)line; *byte; byte++)
		memset(byte, '?', control_length(byte));
	return (struct iovec){ line, strlen(line) };
}

static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat file;
	char ours[48];
	if (!stream || fstat(STDERR_FILENO, &file) < 0)
		return false;
	snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
	return strcmp(stream, ours) == 0;
}

void log_write(int priority, const char *message, const char *const *fields)
{
	char lines[LOG_MAX_FIELDS + 3][LINE_SIZE];
	if (!stderr_is_journal()) {
		plain_text(lines[0], priority <= LOG_ERR ? "error: " : "", message);
		if (priority < LOG_DEBUG)
			fprintf(stderr, "gpujobd: %s\n", lines[0]);
		return;
	}
	struct iovec entry[LOG_MAX_FIELDS + 3] = {
		plain_text(lines[0], "MESSAGE=", message),
		plain_text(lines[1], "PRIORITY=", (char[]){ (char)('0' + priority), '\0' }),
		plain_text(lines[2], "SYSLOG_IDENTIFIER=", "gpujobd"),
	};
	int count = 3;
	for (; fields && *fields && count < LOG_MAX_FIELDS + 3; count++)
		entry[count] = plain_text(lines[count], "", *fields++);
	sd_journal_sendv(entry, count);
}

#define LOG_ARGUMENTS(priority)                           \
	char message[LINE_SIZE];                          \
	va_list args;                                     \
	va_start(args, format);                           \
	vsnprintf(message, sizeof message, format, args); \
	va_end(args);                                     \
	log_write(priority, message, NULL)

void log_info(const char *format, ...)
{
	LOG_ARGUMENTS(LOG_INFO);
}

void log_error(const char *format, ...)
{
	LOG_ARGUMENTS(LOG_ERR);
}

void log_fatal(const char *format, ...)
{
	LOG_ARGUMENTS(LOG_CRIT);
	_exit(EXIT_FAILURE);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);
	if (!memory)
		log_fatal("out of memory");
	return memory;
}
