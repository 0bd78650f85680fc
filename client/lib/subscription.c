/* Publishing a queue, and following one. proto/ring.h describes a subscription's ring. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/lib/memory.h"
#include "client/lib/queue.h"
#include "proto/minmax.h"

enum { RING_FD, REGION_FD, BELL_FD };

struct gpujob_subscription {
	LIST_ENTRY(gpujob_subscription) link;
	gpujob *client;
	uint64_t handle;
	enum gpujob_role role;
	uint32_t depth;
	struct ring *ring;
	struct waiter waiter;
	_Atomic bool left;
	void *region;
	uint64_t region_size;

	pthread_mutex_t lock;
	_Atomic uint64_t next; /* the first job not yet seen */
};

int gpujob_publish(gpujob_queue *queue, const char *name, gpujob_memory *region, unsigned flags,
		   gpujob_error *err)
{
	json_t *fields = json_pack("{s:I, s:s, s:I, s:b, s:b}", "queue", (json_int_t)queue->handle, "name",
				   name, "region", (json_int_t)region->view.handle, "shared",
				   flags & GPUJOB_SHARED, "await_writer", flags & GPUJOB_AWAIT_WRITER);
	int rc = client_request(queue->client, "publish", fields, NULL, err);
	if (rc == 0)
		queue->published = region->view.handle;
	return rc;
}

static void unmap(gpujob_subscription *subscription)
{
	if (subscription->ring)
		munmap(subscription->ring, ring_size(subscription->depth));
	if (subscription->region)
		munmap(subscription->region, subscription->region_size);
}

int gpujob_subscribe(gpujob *client, const char *name, enum gpujob_role role, gpujob_subscription **out,
		     gpujob_error *err)
{
	struct exchange made = { .wants_fds = true };
	json_t *fields =
		json_pack("{s:s, s:s}", "name", name, "role", role == GPUJOB_WRITER ? "writer" : "viewer");
	int rc = client_request(client, "subscribe", fields, &made, err);
	if (rc < 0)
		return rc;

	gpujob_subscription mapped = {
		.client = client,
		.handle = count_at(made.reply, "handle"),
		.role = role,
		.depth = (uint32_t)count_at(made.reply, "depth"),
		.region_size = count_at(made.reply, "size"),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	void *ring = NULL;
	gpujob_subscription *subscription = malloc(sizeof *subscription);
	rc = subscription ? region_map(made.fds.fd[RING_FD], ring_size(mapped.depth), PROT_READ | PROT_WRITE,
				       &ring, err)
			  : fail(err, -ENOMEM, "no memory for a subscription");
	mapped.ring = ring;
	if (rc == 0)
		rc = region_map(made.fds.fd[REGION_FD], mapped.region_size, PROT_READ, &mapped.region, err);
	if (rc == 0) {
		*subscription = mapped;
		subscription->next = mapped.ring->released;
		waiter_init(&subscription->waiter, mapped.ring, made.fds.fd[BELL_FD]);
		made.fds.count = BELL_FD;
		client_adopt(client, subscriptions, subscription);
		*out = subscription;
	} else {
		unmap(&mapped);
		free(subscription);
		client_free_handle(client, mapped.handle);
	}
	exchange_end(&made);
	return rc;
}

static void discard(gpujob_subscription *subscription)
{
	client_forget(subscription);
	close(subscription->waiter.bell);
	unmap(subscription);
	free(subscription);
}

void subscriptions_hang_up(gpujob *client)
{
	gpujob_subscription *subscription;
	LIST_FOREACH(subscription, &client->subscriptions, link)
		shutdown(subscription->waiter.bell, SHUT_RDWR);
}

void subscriptions_discard(gpujob *client)
{
	for (gpujob_subscription *subscription = LIST_FIRST(&client->subscriptions), *next; subscription;
	     subscription = next) {
		next = LIST_NEXT(subscription, link);
		discard(subscription);
	}
}

void gpujob_leave(gpujob_subscription *subscription)
{
	if (!subscription->client->inherited && !atomic_exchange(&subscription->left, true))
		client_free_handle(subscription->client, subscription->handle);
}

void gpujob_unsubscribe(gpujob_subscription *subscription)
{
	if (!subscription || subscription->client->inherited)
		return;
	gpujob_leave(subscription);
	discard(subscription);
}

/* As with a sequence lock: what was read before this call is whole if it returns true. */
static bool is_intact(const gpujob_subscription *subscription, uint64_t number)
{
	ring_fence();
	return subscription->role == GPUJOB_WRITER || subscription->ring->intact <= number;
}

static bool read_frame(const gpujob_subscription *subscription, uint64_t number, gpujob_frame *frame)
{
	const struct slot *slot = ring_slot(subscription->ring, subscription->depth, number);
	struct job_output output = slot->job.output;
	slot_read(slot, &frame->job);
	frame->number = number;
	frame->size = frame->job.error.code ? 0 : output.size;
	frame->data = frame->size ? (const char *)subscription->region + output.offset : NULL;
	return is_intact(subscription, number);
}

static bool take_frame(gpujob_subscription *subscription, gpujob_frame *frame)
{
	uint64_t completed = subscription->ring->completed;
	uint64_t first = subscription->next;
	if (subscription->role == GPUJOB_WRITER)
		return first < completed && read_frame(subscription, subscription->next++, frame);

	subscription->next = completed;
	for (uint64_t number = completed; number-- > first && read_frame(subscription, number, frame);)
		if (frame->data)
			return true;
	return false;
}

int gpujob_next(gpujob_subscription *subscription, gpujob_frame *frame, int timeout_ms, gpujob_error *err)
{
	int rc = client_check(subscription->client, err);
	if (rc < 0)
		return rc;
	uint64_t deadline = deadline_after(timeout_ms);
	while ((rc = waiter_await(&subscription->waiter, subscription->next + 1, deadline, true)) == 0) {
		gpujob_frame found;
		pthread_mutex_lock(&subscription->lock);
		bool taken = take_frame(subscription, &found);
		pthread_mutex_unlock(&subscription->lock);
		if (taken) {
			*frame = found;
			return 1;
		}
	}
	if (rc == -ETIMEDOUT)
		return 0;
	struct error why = { -ECONNRESET, DAEMON_GONE };
	ring_closed(subscription->ring, &why);
	return pass_on(err, why);
}

int gpujob_release(gpujob_subscription *subscription, const gpujob_frame *frame, gpujob_error *err)
{
	int rc = client_check(subscription->client, err);
	if (rc < 0)
		return rc;
	if (!is_intact(subscription, frame->number))
		return fail(err, -ESTALE,
			    "the frame was overwritten while it was being read; take the next one");

	struct ring *ring = subscription->ring;
	pthread_mutex_lock(&subscription->lock);
	if (subscription->role == GPUJOB_WRITER && frame->number >= ring->released)
		ring_advance(&ring->released, MIN(frame->number + 1, subscription->next),
			     &ring->worker_asleep, subscription->waiter.bell);
	pthread_mutex_unlock(&subscription->lock);
	return 0;
}

int gpujob_subscription_fd(gpujob_subscription *subscription)
{
	subscription->waiter.polled = true;
	return subscription->waiter.bell;
}
