#include "tests/system/harness/harness.h"

#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

/* Not under $TMPDIR, which may be too long for a socket's address. */
static char folder[] = "/tmp/gpujob-XXXXXX";
static pid_t test_thread;

static struct text {
	struct text *next;
	char *chars;
} * texts;

static char *keep(char *chars)
{
	struct text *text = malloc(sizeof *text);
	require(text);
	*text = (struct text){ texts, chars };
	texts = text;
	return chars;
}

char *format(const char *format, ...)
{
	char *chars;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&chars, format, args);
	va_end(args);
	require(length >= 0);
	return keep(chars);
}

const char *setting(const char *name, const char *fallback)
{
	const char *value = getenv(name);
	return value && *value ? value : fallback;
}

const char *temporary(const char *name)
{
	return format("%s/%s", folder, name);
}

const char *built(const char *path)
{
	char self[PATH_MAX] = "";
	require(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
	return format("%s/%s", setting("GPUJOB_TEST_BUILD", dirname(dirname(self))), path);
}

int program_run(const char *const *argv)
{
	unlink(temporary("output"));
	return child_wait(program_start(argv, temporary("output")));
}

const char *output(void)
{
	return keep(read_file("%s", temporary("output")));
}

void skip_unless(bool condition, const char *reason)
{
	if (condition)
		return;
	harness_clean_up(); /* Criterion runs no finalizer after a skip. */
	cr_skip_test("%s", reason);
}

static void show_file(const char *name)
{
	char path[64], line[1024];
	snprintf(path, sizeof path, "%s/%s", folder, name);
	FILE *file = fopen(path, "re");
	if (!file)
		return;
	while (fgets(line, sizeof line, file))
		fprintf(stderr, "    %s | %s", name, line);
	fclose(file);
}

void test_failed(struct place place, const char *format, ...)
{
	char message[2048];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof message, format, args);
	va_end(args);

	fprintf(stderr, "%s:%d: %s\n", place.file, place.line, message);
	show_file("log");
	show_file("output");
	/* Only the test's own thread can tell Criterion. It notices an exit, and a parent its child's. */
	if (gettid() == test_thread)
		cr_assert_fail("%s:%d: %s", place.file, place.line, message);
	_exit(1);
}

void harness_run(void (*body)(void))
{
	test_thread = gettid();
	require(mkdtemp(folder));
	setenv("GPUJOB_SOCKET", temporary("socket"), true);
	unsetenv("NOTIFY_SOCKET");
	body();
	client_close_all();
	daemon_stop();
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
	(void)file, (void)kind, (void)walk;
	return remove(path);
}

void harness_clean_up(void)
{
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
