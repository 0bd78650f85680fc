/* gpuctl events */
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { OPTION_LAST, OPTION_ONCE, OPTION_JSON };
static const struct command_option options[] = {
	[OPTION_LAST] = { "last", "N", "start with this many past events (default: 20)", .letter = 'n' },
	[OPTION_ONCE] = { "once", NULL, "show the past events and do not wait for more" },
	[OPTION_JSON] = { "json", NULL, "print a line of JSON for each, for scripts" },
	{ 0 },
};

/* Keeps a storm of events within the daemon's limit on requests. */
enum { PAUSE_US = 5000 };

struct feed {
	gpujob *client;
	double self; /* our own number as a client */
	json_int_t next;
	bool json, stopping;
};

static enum style style_of(const char *kind)
{
	if (strstr("fault blamed cut_off down xid", kind))
		return STYLE_BAD;
	if (strstr("refused kicked stopping", kind))
		return STYLE_WARNING;
	return strcmp(kind, "recovered") == 0 ? STYLE_GOOD : STYLE_PLAIN;
}

/* One line however long, for grep. */
static void print_event(const json_t *event)
{
	double when = number_at(event, "time");
	time_t seconds = (time_t)when;
	char stamp[32] = "";
	struct tm local;
	if (localtime_r(&seconds, &local))
		strftime(stamp, sizeof stamp, "%b %d %T", &local);
	printf("%s.%03d ", stamp, (int)((when - (double)seconds) * 1000));
	set_style(style_of(text_at(event, "kind")));
	int used = print_plain(stdout, text_at(event, "kind"), 9);
	set_style(STYLE_PLAIN);
	printf("%*s", 10 - used, "");
	print_plain(stdout, text_at(event, "message"), INT_MAX);
}

/* Prints the last `most` of the events, and empties the list. */
static void print_events(struct feed *feed, json_t *events, uint64_t most)
{
	size_t count = json_array_size(events);
	for (size_t i = count > most ? count - most : 0; i < count; i++) {
		const json_t *event = json_array_get(events, i);
		if (feed->json)
			json_dumpf(event, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		else
			print_event(event);
		putchar('\n');
	}
	json_array_clear(events);
	fflush(stdout);
}

/* Appends the next events to the list. Returns how many the daemon sent. */
static int fetch(struct feed *feed, bool wait, json_t *events, gpujob_error *err)
{
	json_t *reply, *event;
	int rc = ask(feed->client,
		     json_pack("{s:s, s:I, s:b}", "request", "events", "from", feed->next, "wait", wait),
		     &reply, err);
	if (rc < 0)
		return rc;
	size_t count;
	json_array_foreach(json_object_get(reply, "events"), count, event) {
		feed->stopping |= strcmp(text_at(event, "kind"), "stopping") == 0;
		if (number_at(event, "client") != feed->self || strcmp(text_at(event, "kind"), "joined") != 0)
			json_array_append(events, event);
	}
	json_int_t next = json_integer_value(json_object_get(reply, "next"));
	json_int_t missed = next - feed->next - (json_int_t)count;
	if (wait && missed > 0)
		say("%lld events were missed, as they came faster than they were read", missed);
	feed->next = next;
	json_decref(reply);
	return (int)count;
}

static int follow(struct feed *feed, uint64_t last, bool once, gpujob_error *err)
{
	json_t *hello, *events = must(json_array());
	int rc = ask(feed->client, json_pack("{s:s}", "request", "hello"), &hello, err);
	if (rc == 0) {
		feed->self = number_at(hello, "client");
		json_decref(hello);
		/* Not until a reply is empty, which on a busy daemon may be never. */
		for (int i = 0; i < 8 && (rc = fetch(feed, false, events, err)) > 0; i++)
			continue;
		print_events(feed, events, last);
	}
	while (rc >= 0 && !once && !ferror(stdout)) {
		rc = fetch(feed, true, events, err);
		print_events(feed, events, UINT64_MAX);
		usleep(PAUSE_US);
	}
	json_decref(events);
	return rc == -ECONNRESET && feed->stopping ? 0 : rc;
}

static int run(const struct call *call)
{
	uint64_t last = 20;
	if (call_integer(call, OPTION_LAST, 0, 1000000, &last))
		return EXIT_USAGE;
	gpujob_error err;
	struct feed feed = { .json = call_text(call, OPTION_JSON) };
	int rc = gpujob_connect(call->socket, "gpuctl events", &feed.client, &err);
	if (rc == 0)
		rc = follow(&feed, last, call_text(call, OPTION_ONCE), &err);
	gpujob_close(feed.client);
	return rc < 0 ? failure(&err) : EXIT_SUCCESS;
}

const struct command events_command = {
	.name = "events",
	.summary = "follow joins, refusals, faults and recoveries",
	.details =
		"Prints what has happened lately, and then each event as it happens: clients that join, "
		"leave or are refused or kicked, faults and who is to blame, recoveries, Xid errors and "
		"reloads. It ends when the daemon does, with exit status 1 if that was not an orderly stop.",
	.options = options,
	.run = run,
};
