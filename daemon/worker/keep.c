#include "daemon/worker/keep.h"

#include <stdlib.h>

#include "daemon/log.h"
#include "daemon/mirror.h"
#include "daemon/worker/segment.h"
#include "daemon/worker/worker.h"
#include "proto/minmax.h"

static_assert(sizeof(struct mirror_header) <= MIRROR_HEADER_SIZE, "the copies come after the header");

enum { MAX_BATCH_JOBS = 64 };

struct kept {
	struct object mirror; /* never in the table: tasks name it as they would a region */
	struct object *buffer;
	struct range stale[2]; /* where each copy is behind the device */
	struct queue *writer;  /* whose batch it is in */
	SLIST_ENTRY(kept) link;
};

static struct mirror_header *header_of(const struct kept *kept)
{
	return kept->mirror.memory.host;
}

int keep_open(struct object *buffer, struct error *err)
{
	const struct object_spec *spec = &buffer->spec;
	struct kept *kept = allocate(sizeof *kept);
	kept->buffer = buffer;
	kept->mirror.spec.handle = spec->handle;
	kept->mirror.memory.size = mirror_size(spec);
	int rc = segment_open(&kept->mirror.memory, buffer->fds.fd[0], spec, err);
	if (rc < 0) {
		free(kept);
		return rc;
	}
	buffer->kept = kept;

	const struct mirror_header *header = header_of(kept);
	uint32_t current = header->state.current;
	const char *contents = NULL;
	if (spec->established) {
		contents = (const char *)header + mirror_offset(spec, current);
		buffer->poison = header->poison[current];
		if (spec->keep == KEEP_DURABLE)
			kept->stale[!current] = (struct range){ 0, spec->size };
	}
	return worker.backend->allocate(&buffer->memory, contents, err);
}

void keep_close(struct object *buffer)
{
	segment_close(&buffer->kept->mirror.memory, &buffer->spec);
	free(buffer->kept);
}

bool keep_is_taken(const struct object *buffer, const struct queue *queue)
{
	return buffer->kept->writer && buffer->kept->writer != queue;
}

void keep_note_write(struct object *buffer, struct queue *queue, uint64_t number, struct range range)
{
	struct kept *kept = buffer->kept;
	for (unsigned copy = 0; copy < 2; copy++)
		kept->stale[copy] = range_join(kept->stale[copy], range);
	if (kept->writer)
		return;
	/* With only one copy, no later job may change it before this one is committed. */
	queue->save_now |= buffer->spec.keep == KEEP_CONSTANT;
	if (SLIST_EMPTY(&queue->unsaved))
		queue->unsaved_from = number;
	kept->writer = queue;

	SLIST_INSERT_HEAD(&queue->unsaved, kept, link);
}

bool keep_batch_is_full(const struct queue *queue)
{
	/* Half the ring at most, so that the client can fill the other half meanwhile. */
	return !SLIST_EMPTY(&queue->unsaved) &&
	       (queue->save_now ||
		queue->taken - queue->unsaved_from >= MIN(queue->depth / 2, MAX_BATCH_JOBS));
}

bool keep_plan_save(struct queue *queue)
{
	struct kept *kept;
	queue->save_now = true;
	SLIST_FOREACH(kept, &queue->unsaved, link) {
		struct mirror_header *header = header_of(kept);
		const struct object_spec *spec = &kept->buffer->spec;
		uint32_t spare = !header->state.current;
		struct range stale = kept->stale[spare];
		if (stale.begin == stale.end)
			continue;

		kept->stale[spare] = (struct range){ 0 };
		if (spec->keep == KEEP_CONSTANT) { /* its one copy is torn until the commit */
			poison_add(&header->poison[!spare], stale, POISON_RESTART);
			kept->stale[!spare] = (struct range){ 0 };
		}
		uint64_t size = stale.end - stale.begin;
		plan_own_copy(&queue->plan,
			      (struct operand){ &kept->mirror.memory,
						mirror_offset(spec, spare) + stale.begin, size,
						KERNEL_WRITE },
			      (struct operand){ &kept->buffer->memory, stale.begin, size, KERNEL_READ });
		return true;
	}
	return false;
}

void keep_before_commit(struct queue *queue, uint64_t count)
{
	struct kept *kept;
	SLIST_FOREACH(kept, &queue->unsaved, link) {
		struct mirror_header *header = header_of(kept);
		header->state.spare = !header->state.current;
		header->state.ledger_entry = queue->object->spec.ledger_entry;
		header->poison[header->state.spare] = kept->buffer->poison;
		header->state.pending = count;
	}
}

void keep_after_commit(struct queue *queue)
{
	struct kept *kept;
	SLIST_FOREACH(kept, &queue->unsaved, link) {
		mirror_settle(&header_of(kept)->state, worker.ledger);
		kept->writer = NULL;
	}
	SLIST_INIT(&queue->unsaved);
	queue->save_now = false;
}
