#include "client/lib/peer_copy.h"

#include <stdlib.h>

#include "client/lib/memory.h"
#include "client/lib/tasks.h"
#include "proto/minmax.h"

enum { BERTHS = 4, BERTH_BYTES = 2 << 20, FERRY_DEPTH = 16 };

/* Only the queue's task thread uses it. */
struct ferry {
	gpujob_memory *region;
	gpujob_queue *queues[PROTOCOL_MAX_DEVICES]; /* made when needed */
};

struct crossing {
	gpujob_queue *queue;
	gpujob_view to, from;
	gpujob_memory *to_memory, *from_memory;

	gpujob_queue *uploads, *downloads;
	uint64_t pieces;
	uint64_t berth_free_at[BERTHS]; /* a count of `uploads` */
};

static int queue_on(struct crossing *crossing, uint32_t home, gpujob_queue **out, gpujob_error *err)
{
	gpujob *client = crossing->queue->client;
	int device = (int)home - 1;
	int rc = device_resolve(client, &device, err);
	if (rc < 0)
		return rc;
	gpujob_queue **queue = &crossing->queue->ferry->queues[device];
	if (*queue && ring_closed((*queue)->ring, NULL) < 0) {
		gpujob_queue_free(*queue);
		*queue = NULL;
	}
	rc = *queue ? 0 : queue_new_hidden(client, device, FERRY_DEPTH, queue, err);
	*out = *queue;
	return rc;
}

/* Both views have the same shape, which fits a berth. */
static int ship(struct crossing *crossing, const gpujob_view *to, const gpujob_view *from, gpujob_error *err)
{
	uint64_t berth = crossing->pieces++ % BERTHS;
	gpujob_view dense = *to;
	dense.handle = gpujob_view_of(crossing->queue->ferry->region).handle;
	dense.home = 0;
	dense.offset = berth * BERTH_BYTES;
	uint64_t pitch = dense.item_size;
	for (uint32_t axis = dense.rank; axis-- > 0; pitch *= dense.shape[axis])
		dense.pitch[axis] = pitch;

	/* Waiting here rather than in the queue keeps a failed download from being uploaded. */
	int rc = queue_await(crossing->uploads, crossing->berth_free_at[berth], NEVER, err);
	if (rc == 0)
		rc = gpujob_copy_view(crossing->downloads, 0, &dense, from, err);
	if (rc == 0)
		rc = gpujob_queue_wait(crossing->downloads, GPUJOB_FOREVER, err);
	if (rc == 0)
		rc = gpujob_copy_view(crossing->uploads, 0, to, &dense, err);
	crossing->berth_free_at[berth] = crossing->uploads->submitted;
	return rc;
}

/* Walks the box in pieces that are single steps along the axes before `cut`, and many along that. */
static int ship_all(struct crossing *crossing, gpujob_error *err)
{
	const gpujob_view *whole = &crossing->to;
	uint32_t cut = whole->rank - 1;
	uint64_t step_bytes = whole->item_size;
	for (; cut > 0 && whole->shape[cut] <= BERTH_BYTES / step_bytes; cut--)
		step_bytes *= whole->shape[cut];

	uint64_t first[GPUJOB_MAX_RANK] = { 0 };
	int rc = 0;
	while (rc == 0 && first[0] < whole->shape[0]) {
		uint64_t shape[GPUJOB_MAX_RANK];
		for (uint32_t axis = 0; axis < GPUJOB_MAX_RANK; axis++)
			shape[axis] = axis < cut ? 1 : whole->shape[axis];
		shape[cut] = MIN(BERTH_BYTES / step_bytes, whole->shape[cut] - first[cut]);
		gpujob_view to;
		gpujob_view from;
		gpujob_subview(whole, first, shape, &to, NULL);
		gpujob_subview(&crossing->from, first, shape, &from, NULL);
		rc = ship(crossing, &to, &from, err);

		first[cut] += shape[cut];
		for (uint32_t axis = cut; axis > 0 && first[axis] == whole->shape[axis]; axis--) {
			first[axis] = 0;
			first[axis - 1]++;
		}
	}
	return rc;
}

static int check_range(const gpujob_view *view, const gpujob_memory *memory, const char *field,
		       gpujob_error *err)
{
	if (!memory)
		return fail(err, -ENOENT, "%s: the handle is unknown, or was freed", field);
	if (view->offset > memory->size || gpujob_span(view).size > memory->size - view->offset)
		return fail(err, -ERANGE, "%s: its offset and size reach outside the buffer", field);
	return 0;
}

/* A copy from no memory fails in the destination's worker, which then knows that those bytes are lost. */
static void poison_destination(const struct crossing *crossing)
{
	gpujob_view nothing = crossing->to;
	nothing.handle = 0;
	gpujob_copy_view(crossing->uploads, 0, &crossing->to, &nothing, NULL);
}

static int cross(void *argument, gpujob_error *err)
{
	struct crossing *crossing = argument;
	gpujob_queue *queue = crossing->queue;
	uint32_t to_home = crossing->to.home ? crossing->to.home : crossing->from.home;
	uint32_t from_home = crossing->from.home ? crossing->from.home : to_home;
	if (!queue->ferry)
		queue->ferry = calloc(1, sizeof *queue->ferry);
	int rc = queue->ferry ? queue_on(crossing, to_home, &crossing->uploads, err)
			      : fail(err, -ENOMEM, "no memory for a copy");
	if (rc < 0)
		return rc;

	if (to_home == from_home) { /* one device can do it all */
		rc = gpujob_copy_view(crossing->uploads, 0, &crossing->to, &crossing->from, err);
	} else if ((rc = check_range(&crossing->to, crossing->to_memory, "to", err)) == 0 &&
		   (rc = check_range(&crossing->from, crossing->from_memory, "from", err)) == 0 &&
		   gpujob_span(&crossing->to).size) {
		rc = queue_on(crossing, from_home, &crossing->downloads, err);
		if (rc == 0 && !queue->ferry->region)
			rc = gpujob_region_new(queue->client, BERTHS * BERTH_BYTES, &queue->ferry->region,
					       err);
		if (rc == 0)
			rc = ship_all(crossing, err);
	}
	if (rc < 0)
		poison_destination(crossing);
	int uploaded = gpujob_queue_wait(crossing->uploads, GPUJOB_FOREVER, rc < 0 ? NULL : err);
	return rc < 0 ? rc : uploaded;
}

static void drop_crossing(void *argument)
{
	struct crossing *crossing = argument;
	gpujob_memory_free(crossing->to_memory);
	gpujob_memory_free(crossing->from_memory);
	free(crossing);
}

/* So that there is an axis to cut, and a step along it fits a berth. */
static void make_cuttable(gpujob_view *view)
{
	if ((view->rank == 0 || view->item_size > BERTH_BYTES) && view->rank < GPUJOB_MAX_RANK) {
		view->shape[view->rank] = view->item_size;
		view->pitch[view->rank++] = view->item_size = 1;
	}
}

int peer_copy(gpujob_queue *queue, uint64_t tag, const gpujob_view *to, const gpujob_view *from,
	      gpujob_error *err)
{
	struct crossing plan = { .queue = queue, .to = *to, .from = *from };
	for (uint32_t axis = 0; axis < to->rank; axis++)
		plan.from.shape[axis] = to->shape[axis];
	make_cuttable(&plan.to);
	make_cuttable(&plan.from);
	if (to->item_size == 0 || plan.to.item_size > BERTH_BYTES)
		return fail(err, -EINVAL, "item_size: must be from 1 to %d for five axes between devices",
			    BERTH_BYTES);
	if (queue->published && to->handle == queue->published)
		return fail(err, -EXDEV,
			    "to: subscribers would miss a copy from another device to the published region; "
			    "copy to a buffer on the queue's device first");
	int rc = client_check(queue->client, err);
	if (rc < 0)
		return rc;

	struct crossing *crossing = malloc(sizeof *crossing);
	if (!crossing)
		return fail(err, -ENOMEM, "no memory for a copy");
	*crossing = plan;
	crossing->to_memory = memory_retain_handle(queue->client, to->handle);
	crossing->from_memory = memory_retain_handle(queue->client, from->handle);
	return tasks_submit(queue, tag, (struct task_kind){ .run = cross, .drop = drop_crossing }, crossing,
			    err);
}

void ferry_unload(struct ferry *ferry)
{
	if (!ferry)
		return;
	for (size_t i = 0; i < PROTOCOL_MAX_DEVICES; i++)
		gpujob_queue_free(ferry->queues[i]);
	gpujob_memory_free(ferry->region);
}
