/* Errors are a negative errno and a sentence that names the cause and, where there is one, the cure. */
#pragma once

#include <errno.h>
#include <stdio.h>

enum { ERROR_MESSAGE_SIZE = 248 };

struct error {
	int code;
	char message[ERROR_MESSAGE_SIZE];
};

/* `return fail(err, -EINVAL, "format", ...)` fills in *err, unless it is NULL, and gives the code back.
 * A macro, so that it serves the public gpujob_error too. */
#define fail(err, status, ...)                                                      \
	__extension__({                                                             \
		int status_ = (status);                                             \
		__typeof__(err) err_ = (err);                                       \
		if (err_) {                                                         \
			snprintf(err_->message, sizeof err_->message, __VA_ARGS__); \
			err_->code = status_;                                       \
		}                                                                   \
		status_;                                                            \
	})

/* -errno, for use straight after a call that failed. Never 0, which the analyser cannot know of errno. */
static inline int last_error(void)
{
	int code = -errno;
	return code < 0 ? code : -EIO;
}

/* "EINVAL" for -EINVAL, and back. What has no name is EIO. */
const char *error_name(int code);
int error_from_name(const char *name);
