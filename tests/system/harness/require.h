/* Assertions. Unlike Criterion's own, they also work in a test's threads and child processes. */
#pragma once

#include <gpujob.h>

#include <stdbool.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define HERE ((struct place){ __FILE__, __LINE__ })

struct place {
	const char *file;
	int line;
};

/* Ends the test. Each program that uses these assertions defines it. */
_Noreturn void test_failed(struct place place, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define require_that(condition, ...) ((condition) ? (void)0 : test_failed(HERE, __VA_ARGS__))
#define require(condition) require_that(condition, "%s is false", #condition)
#define require_eq(actual, expected) require_eq_at(HERE, #actual, (int64_t)(actual), (int64_t)(expected))
#define require_text(text, part) require_text_at(HERE, text, part)

/* A gpujob_error has this code, and its message contains `part`. */
#define require_error(error, code, part) require_error_at(HERE, error, code, part)

/* These declare the `err` of a library call: `int count = ok(gpujob_reap(queue, done, 8, 0, &err))`. */
#define ok(call)                                                                 \
	__extension__({                                                          \
		gpujob_error err = { 0 };                                        \
		int result_ = (call);                                            \
		require_that(result_ >= 0, "%s failed: %s", #call, err.message); \
		result_;                                                         \
	})
#define refused(call, code, part)                \
	__extension__({                          \
		gpujob_error err = { 0 };        \
		require_eq(call, code);          \
		require_error(&err, code, part); \
	})

/* How long anything may take. Only a failing test waits this long. */
enum { PATIENCE_MS = 30000 };

/* Waits for something that another process is about to do. */
#define eventually(condition)                                                       \
	for (int64_t deadline_ = now_ms() + PATIENCE_MS; !(condition); sleep_ms(5)) \
	require_that(now_ms() < deadline_, "%s never became true", #condition)

int64_t now_ms(void);
void sleep_ms(int ms);

void require_eq_at(struct place place, const char *what, int64_t actual, int64_t expected);
void require_text_at(struct place place, const char *text, const char *part);
void require_error_at(struct place place, const gpujob_error *error, int code, const char *part);
