#include "client/formats/origins.h"

#include "client/formats/input.h"
#include "proto/error.h"
#include "proto/utf8.h"

#include <ctype.h>
#include <stdlib.h>

enum { LARGEST_FILE = 1 << 20 };

/* Returns how many numbers the line has, or -1 if it has anything else or more than two. */
static int parse_line(const char *at, const char *end, uint32_t numbers[2])
{
	int count = 0;
	while (at < end && *at != '#') {
		if (isspace((unsigned char)*at) || *at == ',' || *at == ';') {
			at++;
			continue;
		}
		if (count == 2 || !isdigit((unsigned char)*at))
			return -1;
		uint32_t value = 0;
		for (; at < end && isdigit((unsigned char)*at) && value <= ORIGIN_LARGEST; at++)
			value = 10 * value + (uint32_t)(*at - '0');
		if (value > ORIGIN_LARGEST)
			return -1;
		numbers[count++] = value;
	}
	return count;
}

int origins_parse(const void *bytes, size_t size, struct origins *out, gpujob_error *err)
{
	const char *at = bytes, *last = at + size;
	at += byte_order_mark_size(at, size);
	struct origins origins = { 0 };
	for (unsigned line = 1; at < last; line++) {
		const char *end = memchr(at, '\n', (size_t)(last - at));
		end = end ? end + 1 : last;
		uint32_t numbers[2];
		int count = parse_line(at, end, numbers);
		if (count != 0 && count != 2)
			return fail(err, -EINVAL,
				    "line %u is not a row and a column, each a whole number from 0 to %d",
				    line, ORIGIN_LARGEST);
		if (count && origins.count == ORIGINS_MAX)
			return fail(err, -EINVAL, "has more than %d modules", ORIGINS_MAX);
		if (count)
			memcpy(origins.place[origins.count++], numbers, sizeof numbers);
		at = end;
	}
	if (!origins.count)
		return fail(err, -ENODATA, "has no line with a module's row and column");
	*out = origins;
	return 0;
}

int origins_load(const char *path, struct origins *out, gpujob_error *err)
{
	struct input input;
	int rc = input_open(path, &input, err);
	if (rc < 0)
		return rc;
	void *text = NULL;
	gpujob_error cause;
	rc = input_read_all(&input, LARGEST_FILE, &text, err);
	if (rc == 0 && origins_parse(text, input.size, out, &cause) < 0)
		rc = fail(err, cause.code, "%s: %s", input.name.text, cause.message);
	free(text);
	input_close(&input);
	return rc;
}
