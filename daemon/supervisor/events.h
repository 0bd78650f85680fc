/* What an operator would want to know happened. Each event goes to the log, within a rate limit, and to a
 * short history that `gpuctl events` follows. */
#pragma once

#include "daemon/supervisor/clients.h"

enum event_kind {
	EVENT_JOINED,
	EVENT_LEFT,
	EVENT_REFUSED,
	EVENT_FAULT,
	EVENT_BLAMED,
	EVENT_CUT_OFF,
	EVENT_RECOVERED,
	EVENT_DOWN,
	EVENT_XID,
	EVENT_KICKED,
	EVENT_RELOADED,
	EVENT_LOADED,
	EVENT_STOPPING,
	EVENT_KIND_COUNT,
};

enum { NO_DEVICE = -1 };

/* The message is told with the device and the client, either of which may be absent, in front. */
__attribute__((format(printf, 4, 5))) void event(enum event_kind kind, int device,
						 const struct client *client, const char *format, ...);

/* An event only if the refusal is for want of something, rather than for a mistake in the request. */
void event_refusal(const struct client *client, const struct error *why);

/* It is leaving, so it no longer waits for events. */
void events_forget(struct client *client);

/* Before an exit: whether to keep serving, for half a second at most, until every follower has heard all. */
bool events_last_call(void);

/* Logs how many events the rate limit still holds back. */
void events_stop(void);
