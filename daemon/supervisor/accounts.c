#include "daemon/supervisor/accounts.h"

#include <inttypes.h>

#include "daemon/log.h"
#include "daemon/supervisor/config.h"

static const char *const resource_names[RESOURCE_COUNT] = { "pinned_bytes", "device_bytes", "queues",
							    "objects", "clients" };
static struct user *users;

struct user *user_with_uid(uint32_t uid)
{
	struct user *user = users;
	while (user && user->uid != uid)
		user = user->next;
	if (!user) {
		user = allocate(sizeof *user);
		*user = (struct user){ .next = users, .uid = uid };
		users = user;
	}
	return user;
}

static int check(const char *scope, enum resource resource, uint64_t held, uint64_t cost, uint64_t limit,
		 struct error *err)
{
	if (cost == 0 || (held <= limit && cost <= limit - held))
		return 0;
	return fail(err, -EDQUOT,
		    "this %s has %" PRIu64 " %s in use and asks for %" PRIu64
		    " more, but the limit is %" PRIu64 ": free some, or raise limits.%s.%s",
		    scope, held, resource_names[resource], cost, limit, scope, resource_names[resource]);
}

int account_admit(const struct user *user, const struct amounts *client_held, const struct amounts *cost,
		  struct error *err)
{
	int rc = 0;
	for (enum resource resource = 0; rc == 0 && resource < RESOURCE_COUNT; resource++) {
		/* What was just freed does not count, or freeing would not make room at once. That lasts only
		 * until it alone fills the limit, so stalled jobs cannot hoard memory. */
		uint64_t limit = config.user_limits.of[resource];
		uint64_t lingering = user->lingering.of[resource];
		uint64_t held = user->held.of[resource] + (lingering > limit ? lingering - limit : 0);
		if (client_held)
			rc = check("client", resource, client_held->of[resource], cost->of[resource],
				   config.client_limits.of[resource], err);
		if (rc == 0)
			rc = check("user", resource, held, cost->of[resource], limit, err);
	}
	return rc;
}

void amounts_add(struct amounts *to, const struct amounts *cost)
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		to->of[resource] += cost->of[resource];
}

void amounts_subtract(struct amounts *from, const struct amounts *cost)
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		from->of[resource] -= cost->of[resource];
}
