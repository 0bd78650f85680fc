/* One line per event: to the journal, with fields, if that is where standard error goes. Control characters
 * become '?', so a client's text stays text. */
#pragma once

#include <stddef.h>
#include <syslog.h>

enum { LOG_MAX_FIELDS = 8 };

/* `fields` are "NAME=value", and end with NULL. Only the journal gets them, and LOG_DEBUG. */
void log_write(int priority, const char *message, const char *const *fields);

__attribute__((format(printf, 1, 2))) void log_info(const char *format, ...);
__attribute__((format(printf, 1, 2))) void log_error(const char *format, ...);

/* For what the process cannot go on without, such as memory for its own small structures. */
__attribute__((format(printf, 1, 2))) _Noreturn void log_fatal(const char *format, ...);

/* Zeroed memory, or log_fatal(). */
__attribute__((returns_nonnull, malloc)) void *allocate(size_t size);
