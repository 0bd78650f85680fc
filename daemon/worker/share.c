#include "daemon/worker/share.h"

#include <stdlib.h>

#include "daemon/log.h"
#include "daemon/worker/queue.h"
#include "proto/minmax.h"

#define LATELY (200 * MILLISECOND)
#define COST_OF_STARTING MICROSECOND
/* In a crowd a client keeps the device for so long. Waking it after each short job would cost more. */
#define TURN (100 * MICROSECOND)

struct share {
	LIST_ENTRY(share) link;
	uint64_t owner;
	unsigned queues;
	uint64_t clock;
	uint64_t queue_pace; /* as `pace`, among its queues */
};

static LIST_HEAD(, share) shares;
static const struct share *incumbent;
static uint64_t turn_ends; /* on its clock */
static uint64_t pace;      /* the clock of the client that went last, as it started */

/* The two latest clients that were behind the pace or asleep, newest first. */
static struct {
	uint64_t owner, at;
} light[2];

void share_join(struct queue *queue)
{
	struct share *share;
	LIST_FOREACH(share, &shares, link)
		if (share->owner == queue->object->spec.owner)
			break;
	if (!share) {
		share = allocate(sizeof *share);
		share->owner = queue->object->spec.owner;
		share->clock = pace;
		LIST_INSERT_HEAD(&shares, share, link);
	}
	share->queues++;
	queue->share = share;
}

void share_leave(struct queue *queue)
{
	if (--queue->share->queues)
		return;
	for (unsigned i = 0; i < 2; i++)
		if (light[i].owner == queue->share->owner)
			light[i].at = 0;
	if (incumbent == queue->share)
		incumbent = NULL;
	LIST_REMOVE(queue->share, link);
	free(queue->share);
}

void share_note_light(const struct queue *queue, uint64_t now)
{
	if (light[0].owner != queue->share->owner)
		light[1] = light[0];
	light[0].owner = queue->share->owner;
	light[0].at = now;
}

void share_demand(struct queue *queue, uint64_t now)
{
	struct share *share = queue->share;
	queue->clock = MAX(queue->clock, share->queue_pace);
	if (share->clock >= pace)
		return;
	share->clock = pace;
	share_note_light(queue, now);
}

static uint64_t place_in_line(const struct share *share)
{
	return share == incumbent && share->clock < turn_ends ? 0 : share->clock + 1;
}

bool share_goes_before(const struct queue *a, const struct queue *b)
{
	if (a->share != b->share)
		return place_in_line(a->share) < place_in_line(b->share);
	return a->clock != b->clock ? a->clock < b->clock
				    : a->object->spec.priority > b->object->spec.priority;
}

void share_start(struct queue *queue)
{
	if (place_in_line(queue->share)) {
		pace = MAX(pace, queue->share->clock);
		incumbent = queue->share;
		turn_ends = share_is_crowded(queue) ? incumbent->clock + TURN : 0;
	}
	queue->share->queue_pace = MAX(queue->share->queue_pace, queue->clock);
	share_charge(queue, COST_OF_STARTING);
}

void share_charge(struct queue *queue, uint64_t ns)
{
	uint64_t weighted = ns << 2 * (1 - queue->object->spec.priority);
	queue->clock += weighted;
	queue->share->clock += weighted;
}

bool share_must_be_brief(const struct queue *queue, uint64_t now)
{
	for (unsigned i = 0; i < 2; i++)
		if (light[i].owner != queue->share->owner && light[i].at + LATELY > now)
			return true;
	return false;
}

bool share_is_crowded(const struct queue *queue)
{
	const struct share *rival = NULL;
	const struct queue *other;
	TAILQ_FOREACH(other, &awake_queues, state_link) {
		if (other->stage != STAGE_ADMITTED || other->share == queue->share || other->share == rival)
			continue;
		if (rival)
			return true;
		rival = other->share;
	}
	return false;
}
