/* The one header of a system test. docs/testing.md shows how to write one. */
#pragma once

#include "tests/system/harness/client.h"
#include "tests/system/harness/daemon.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A test with a temporary folder. After its body, its clients are closed and its daemon must stop cleanly.
 * All have one timeout, because in a parallel run Criterion lets an earlier deadline erase later ones. */
#define SystemTest(suite, name)                                     \
	static void suite##_##name(void);                           \
	Test(suite, name, .fini = harness_clean_up, .timeout = 120) \
	{                                                           \
		harness_run(suite##_##name);                        \
	}                                                           \
	static void suite##_##name(void)

void harness_run(void (*body)(void));
void harness_clean_up(void);

void skip_unless(bool condition, const char *reason);

/* An environment variable, or `fallback` if it is unset or empty. */
const char *setting(const char *name, const char *fallback);

/* These strings last until the test ends. */
char *format(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *temporary(const char *name); /* a path in the test's folder */
const char *built(const char *path);     /* a path in the build, such as "bin/gpuctl" */

/* Runs a program to its end and returns its exit status: `program(built("bin/gpuctl"), "status")`. */
#define program(...) program_run((const char *const[]){ __VA_ARGS__, NULL })
int program_run(const char *const *argv);

/* What the last program() or daemon_attempt() printed. */
const char *output(void);
