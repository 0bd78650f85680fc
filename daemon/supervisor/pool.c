#include "daemon/supervisor/pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "daemon/backend/host.h"
#include "daemon/log.h"
#include "daemon/supervisor/events.h"
#include "daemon/supervisor/memory.h"
#include "proto/minmax.h"
#include "proto/shm.h"

/* A region takes a segment of at most this many times its size; a smaller one is quick to make anyway. */
enum { MAX_WASTE = 16, DEFAULT_SHARE_OF_SHM = 4 };

struct pool pools[MAX_POOLS];

static void refill_failed(struct pool *pool, const struct error *why)
{
	if (supervisor.stopping)
		return;
	event(EVENT_REFUSED, NO_DEVICE, NULL, "cannot fill the pool of %" PRIu64 "-byte segments: %s",
	      pool->segment_size, why->message);
	if (!supervisor.ready && config.pools_chosen)
		supervisor_stop(EXIT_FAILURE);
}

/* A pool is spread evenly over the devices, and so over their nodes. */
static uint32_t neediest_device(const struct pool *pool)
{
	unsigned segments[MAX_DEVICES] = { 0 };
	const struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		segments[object->spec.device] += object->pool == pool;
	uint32_t neediest = 0;
	for (uint32_t device = 1; device < device_count; device++)
		if (segments[device] < segments[neediest])
			neediest = device;
	return neediest;
}

static void refill(struct pool *pool)
{
	for (uint32_t missing = pool->segments - pool->existing; missing && !supervisor.stopping; missing--) {
		struct object *segment;
		struct error err;
		if (region_new_pooled(pool->segment_size, &segment, &err) < 0) {
			refill_failed(pool, &err);
			return;
		}
		segment->spec.device = neediest_device(pool);
		segment->spec.numa_node = devices[segment->spec.device].info.numa_node;
		segment->pool = pool;
		pool->existing++;
		object_announce(segment, NULL);
	}
}

/* One that could not be made is tried again when the next one comes back. */
void pool_replace(const struct object *segment)
{
	segment->pool->existing--;
	if (segment->failure.code && !segment->spec.owner)
		refill_failed(segment->pool, &segment->failure);
	else
		refill(segment->pool);
}

/* In a container /dev/shm is small, and most of it should go to regions of the sizes really asked for. */
static void shrink_to_fit(uint64_t room)
{
	for (struct pool *pool = pools; pool < pools + config.pool_count; pool++) {
		if (pool->segments > room / pool->segment_size)
			pool->segments = (uint32_t)(room / pool->segment_size);
		room -= pool->segments * pool->segment_size;
	}
}

/* Finding out by trying would first take all the memory there is. */
static void refuse_unless_fits(uint64_t room)
{
	double wanted = 0;
	for (const struct pool *pool = pools; pool < pools + config.pool_count; pool++)
		wanted += (double)pool->segments * (double)pool->segment_size;
	if (wanted <= (double)room)
		return;
	log_error("the pool needs %.0f bytes, but " SHM_FOLDER " and the host's memory have room for %" PRIu64
		  ": ask for a smaller --pool, or enlarge it (mount -o remount,size=... " SHM_FOLDER
		  ", or a container's --shm-size)",
		  wanted, room);
	supervisor_stop(EXIT_FAILURE);
}

void pool_start(void)
{
	struct statvfs shm;
	bool bounded = statvfs(SHM_FOLDER, &shm) == 0 && shm.f_blocks;
	uint64_t room = MIN(bounded ? shm.f_bavail * shm.f_frsize : UINT64_MAX, host_memory_available());
	for (unsigned i = 0; i < config.pool_count; i++)
		pools[i] = (struct pool){ config.pools[i].segment_size, config.pools[i].segments, 0, 0 };
	if (config.pools_chosen)
		refuse_unless_fits(room);
	else
		shrink_to_fit(room / DEFAULT_SHARE_OF_SHM);
	for (unsigned i = 0; i < config.pool_count; i++)
		refill(&pools[i]);
}

static bool is_ready(const struct object *object)
{
	return object->pool && !object->spec.owner && !object->awaited && !object->doomed;
}

unsigned pool_ready(const struct pool *pool)
{
	unsigned ready = 0;
	const struct object *object;
	TAILQ_FOREACH(object, &objects, link)
		ready += object->pool == pool && is_ready(object);
	return ready;
}

bool pool_is_full(void)
{
	for (unsigned i = 0; i < config.pool_count; i++)
		if (pool_ready(&pools[i]) < pools[i].existing)
			return false;
	return true;
}

struct object *pool_offer(uint64_t size, int numa_node)
{
	struct object *best = NULL;
	struct object *segment;
	TAILQ_FOREACH(segment, &objects, link) {
		uint64_t capacity = segment->spec.capacity;
		if (is_ready(segment) && segment->spec.numa_node == numa_node && size <= capacity &&
		    size >= capacity / MAX_WASTE && (!best || capacity < best->spec.capacity))
			best = segment;
	}

	return best;
}
