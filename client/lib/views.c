/* What can be asked of memory, and the operands made from it. None of this involves the daemon. */
#include <inttypes.h>
#include <string.h>

#include "client/lib/memory.h"
#include "proto/job.h"

void *gpujob_data(const gpujob_memory *memory)
{
	return memory->data;
}

uint64_t gpujob_size(const gpujob_memory *memory)
{
	return memory->size;
}

const char *gpujob_type(const gpujob_memory *memory)
{
	return memory->type[0] ? memory->type : NULL;
}

int gpujob_memory_device(const gpujob_memory *memory)
{
	return memory->view.home ? (int)memory->view.home - 1 : GPUJOB_HOST;
}

bool gpujob_accessible(const gpujob_memory *memory, int device)
{
	if (device == GPUJOB_ANY_DEVICE && device_resolve(memory->client, &device, NULL) < 0)
		return false;
	if (device == gpujob_memory_device(memory))
		return true;
	const json_t *described = device < 0 ? NULL : json_array_get(memory->client->devices, (size_t)device);
	return described && !memory->view.home &&
	       (memory->mapped || strcmp(reply_string(described, "backend"), "cpu") == 0);
}

gpujob_arg gpujob_slice(const gpujob_memory *memory, uint64_t offset, uint64_t size)
{
	const gpujob_view *whole = &memory->view;
	return (gpujob_arg){ GPUJOB_SLICE, .home = whole->home, .handle = whole->handle, .offset = offset,
			     .size = size };
}

gpujob_arg gpujob_all(const gpujob_memory *memory)
{
	return gpujob_slice(memory, 0, memory->size);
}

gpujob_arg gpujob_integer(int64_t value)
{
	return (gpujob_arg){ GPUJOB_INTEGER, .integer = value };
}

gpujob_arg gpujob_real(double value)
{
	return (gpujob_arg){ GPUJOB_REAL, .real = value };
}

gpujob_arg gpujob_none(void)
{
	return (gpujob_arg){ .kind = GPUJOB_NONE };
}

gpujob_view gpujob_view_of(const gpujob_memory *memory)
{
	return memory->view;
}

int gpujob_subview(const gpujob_view *view, const uint64_t *first, const uint64_t *shape, gpujob_view *out,
		   gpujob_error *err)
{
	gpujob_view part = *view;
	bool empty = false;
	for (uint32_t axis = 0; axis < view->rank && axis < GPUJOB_MAX_RANK; axis++) {
		if (first[axis] > view->shape[axis] || shape[axis] > view->shape[axis] - first[axis])
			return fail(err, -ERANGE,
				    "axis %u: %" PRIu64 " elements from %" PRIu64
				    " on do not fit in %" PRIu64,
				    axis, shape[axis], first[axis], view->shape[axis]);
		part.offset += first[axis] * view->pitch[axis];
		part.shape[axis] = shape[axis];
		empty |= shape[axis] == 0;
	}
	if (empty) /* its own corner may lie past the end of the memory */
		part.offset = view->offset;
	*out = part;
	return 0;
}

gpujob_arg gpujob_span(const gpujob_view *view)
{
	uint64_t size = view->rank > JOB_MAX_RANK
				? UINT64_MAX
				: box_span(view->item_size, view->rank, view->shape, view->pitch);
	return (gpujob_arg){ GPUJOB_SLICE, .home = view->home, .handle = view->handle, .offset = view->offset,
			     .size = size };
}
