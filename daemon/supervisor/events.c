#include "daemon/supervisor/events.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/supervisor/requests.h"
#include "daemon/supervisor/service.h"
#include "proto/clock.h"
#include "proto/minmax.h"

enum { HISTORY = 1024, EVENTS_PER_REPLY = 256, LOG_BURST = 20 };
#define LOG_INTERVAL (10 * SECOND)
#define LAST_CALL (500 * MILLISECOND)

static const struct {
	const char *name;
	int priority;
} kinds[EVENT_KIND_COUNT] = {
	[EVENT_JOINED] = { "joined", LOG_DEBUG },
	[EVENT_LEFT] = { "left", LOG_DEBUG },
	[EVENT_REFUSED] = { "refused", LOG_WARNING },
	[EVENT_FAULT] = { "fault", LOG_ERR },
	[EVENT_BLAMED] = { "blamed", LOG_ERR },
	[EVENT_CUT_OFF] = { "cut_off", LOG_ERR },
	[EVENT_RECOVERED] = { "recovered", LOG_NOTICE },
	[EVENT_DOWN] = { "down", LOG_CRIT },
	[EVENT_XID] = { "xid", LOG_ERR },
	[EVENT_KICKED] = { "kicked", LOG_NOTICE },
	[EVENT_RELOADED] = { "reloaded", LOG_INFO },
	[EVENT_LOADED] = { "loaded", LOG_INFO },
	[EVENT_STOPPING] = { "stopping", LOG_INFO },
};

struct record {
	enum event_kind kind;
	int device;
	double time;     /* since 1970 */
	uint64_t client; /* or 0 */
	struct ucred credentials;
	char name[PROTOCOL_NAME_SIZE];
	char message[ERROR_MESSAGE_SIZE + 200];
};

/* A client that has waited for events, and may be waiting for the one numbered `from`. */
struct follower {
	LIST_ENTRY(follower) link;
	const struct client *client;
	struct return_address address;
	uint64_t from;
	bool waiting;
};

static struct record history[HISTORY];
static uint64_t event_count;
static LIST_HEAD(, follower) followers;

/* ---- the log ---- */

static struct allowance {
	uint64_t since;
	unsigned logged, left_out;
} allowances[EVENT_KIND_COUNT];

static void tell_left_out(struct allowance *allowance)
{
	if (!allowance->left_out)
		return;
	char message[128];
	snprintf(message, sizeof message,
		 "%u more \"%s\" events were not logged; `gpuctl events` has the latest", allowance->left_out,
		 kinds[allowance - allowances].name);
	log_write(kinds[allowance - allowances].priority, message, NULL);
	allowance->left_out = 0;
}

static int on_interval_end(sd_event_source *timer, uint64_t time, void *allowance)
{
	tell_left_out(allowance);
	return 0;
}

void events_stop(void)
{
	for (size_t kind = 0; kind < EVENT_KIND_COUNT; kind++)
		tell_left_out(&allowances[kind]);
}

static bool may_log(enum event_kind kind)
{
	struct allowance *allowance = &allowances[kind];
	uint64_t now = clock_now();
	if (!allowance->logged || now - allowance->since >= LOG_INTERVAL) {
		allowance->since = now;
		allowance->logged = 0;
	}
	if (allowance->logged++ < LOG_BURST)
		return true;
	if (allowance->left_out++ == 0)
		supervisor_after(NULL, allowance->since + LOG_INTERVAL - now, on_interval_end, allowance);
	return false;
}

static void log_record(const struct record *record)
{
	char texts[6][PROTOCOL_NAME_SIZE + 32];
	const char *fields[7] = { 0 };
	size_t count = 0;
#define ADD_FIELD(...) \
	(snprintf(texts[count], sizeof texts[count], __VA_ARGS__), fields[count] = texts[count], count++)
	ADD_FIELD("GPUJOB_EVENT=%s", kinds[record->kind].name);
	if (record->device != NO_DEVICE)
		ADD_FIELD("GPUJOB_DEVICE=%d", record->device);
	if (record->client) {
		ADD_FIELD("GPUJOB_CLIENT=%" PRIu64, record->client);
		ADD_FIELD("GPUJOB_CLIENT_NAME=%s", record->name);
		ADD_FIELD("GPUJOB_CLIENT_PID=%d", record->credentials.pid);
		ADD_FIELD("GPUJOB_CLIENT_UID=%u", record->credentials.uid);
	}
#undef ADD_FIELD
	log_write(kinds[record->kind].priority, record->message, fields);
}

/* ---- followers ---- */

static json_t *record_to_json(uint64_t number)
{
	const struct record *record = &history[number % HISTORY];
	json_t *json = json_pack("{s:I, s:f, s:s, s:o}", "number", (json_int_t)number, "time", record->time,
				 "kind", kinds[record->kind].name, "message", text_to_json(record->message));
	if (record->device != NO_DEVICE)
		json_object_set_new(json, "device", json_integer(record->device));
	if (record->client)
		json_object_update_new(json,
				       json_pack("{s:I, s:s, s:i, s:I}", "client", (json_int_t)record->client,
						 "name", record->name, "pid", record->credentials.pid, "uid",
						 (json_int_t)record->credentials.uid));
	return json;
}

static json_t *events_from(uint64_t from)
{
	uint64_t first = MIN(MAX(from, event_count < HISTORY ? 0 : event_count - HISTORY), event_count);
	uint64_t next = MIN(event_count, first + EVENTS_PER_REPLY);
	json_t *list = json_array();
	for (uint64_t number = first; number < next; number++)
		json_array_append_new(list, record_to_json(number));
	return json_pack("{s:o, s:I}", "events", list, "next", (json_int_t)next);
}

static void answer(struct follower *follower)
{
	if (follower->waiting)
		router_reply(&follower->address, events_from(follower->from));
	follower->waiting = false;
}

static struct follower *follower_of(const struct client *client)
{
	struct follower *follower;
	LIST_FOREACH(follower, &followers, link)
		if (follower->client == client)
			break;
	return follower;
}

void events_forget(struct client *client)
{
	struct follower *follower = follower_of(client);
	if (!follower)
		return;
	answer(follower);
	LIST_REMOVE(follower, link);
	free(follower);
}

static int end_last_call(sd_event_source *timer, uint64_t time, void *over)
{
	*(bool *)over = true;
	return 0;
}

bool events_last_call(void)
{
	static bool begun, over;
	if (!begun)
		supervisor_after(NULL, LAST_CALL, end_last_call, &over);
	begun = true;
	const struct follower *follower;
	LIST_FOREACH(follower, &followers, link)
		if (!follower->waiting)
			return !over;
	return false;
}

int handle_events(struct request *request)
{
	uint64_t from = field_count_or(&request->fields, "from", 0);
	bool wait = field_flag(&request->fields, "wait");
	if (fields_end(&request->fields) < 0)
		return request->error.code;
	if (!wait) {
		request->reply = events_from(from);
		return 0;
	}
	struct follower *follower = follower_of(request->client);
	if (!follower) {
		follower = allocate(sizeof *follower);
		follower->client = request->client;
		LIST_INSERT_HEAD(&followers, follower, link);
	}
	answer(follower); /* so that a client has one request waiting at most */
	follower->address = request->from;
	follower->from = from;
	follower->waiting = true;
	if (from < event_count)
		answer(follower);
	return 0;
}

/* ---- telling ---- */

void event(enum event_kind kind, int device, const struct client *client, const char *format, ...)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	struct record *record = &history[event_count++ % HISTORY];
	*record = (struct record){ .kind = kind,
				   .device = device,
				   .time = (double)now.tv_sec + (double)now.tv_nsec / SECOND };

	size_t used = 0;
	if (device != NO_DEVICE)
		used += (size_t)snprintf(record->message, sizeof record->message, "device %d: ", device);
	if (client) {
		record->client = client->number;
		record->credentials = client->credentials;
		memcpy(record->name, client->name, sizeof record->name);
		used += (size_t)snprintf(record->message + used, sizeof record->message - used,
					 "client %s (pid %d) ", client->name, client->credentials.pid);
	}
	va_list args;
	va_start(args, format);
	vsnprintf(record->message + used, sizeof record->message - used, format, args);
	va_end(args);

	if (may_log(kind))
		log_record(record);
	struct follower *follower;
	LIST_FOREACH(follower, &followers, link)
		if (follower->from < event_count)
			answer(follower);
	service_changed();
}

void event_refusal(const struct client *client, const struct error *why)
{
	/* A flood of them must not push a fault out of the history. */
	static uint64_t paid_until;
	const uint64_t price = 100 * MILLISECOND;
	int code = -why->code;
	uint64_t now = clock_now();
	if ((code != EDQUOT && code != ENOSPC && code != ENOMEM && code != EPERM && code != EBUSY &&
	     code != EAGAIN) ||
	    paid_until > now + 10 * SECOND)
		return;
	paid_until = MAX(paid_until, now) + price;
	event(EVENT_REFUSED, NO_DEVICE, client, "%s refused: %s", client ? "was" : "a request was",
	      why->message);
}
