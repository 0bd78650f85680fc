#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void log_line(const char *level, const char *format, va_list args)
{
	char line[1024];
	vsnprintf(line, sizeof line, format, args);
	for (unsigned char *byte = (unsigned char *)line; *byte; byte++) {
		if (byte[0] == 0xc2 && byte[1] >= 0x80 && byte[1] < 0xa0) /* the C1 controls, in UTF-8 */
			byte[0] = byte[1] = '?';
		else if (*byte < ' ' || *byte == 0x7f)
			*byte = '?';
	}
	fprintf(stderr, "gpujobd: %s%s\n", level, line);
}

#define LOG_ARGUMENTS(level)           \
	va_list args;                  \
	va_start(args, format);        \
	log_line(level, format, args); \
	va_end(args)

void log_info(const char *format, ...)
{
	LOG_ARGUMENTS("");
}

void log_error(const char *format, ...)
{
	LOG_ARGUMENTS("error: ");
}

void log_fatal(const char *format, ...)
{
	LOG_ARGUMENTS("error: ");
	_exit(EXIT_FAILURE);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);
	if (!memory)
		log_fatal("out of memory");
	return memory;
}
