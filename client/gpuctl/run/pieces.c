#include "client/gpuctl/run/pieces.h"

#include "client/gpuctl/await.h"
#include "client/gpuctl/interrupt.h"

#include <sys/param.h>

enum { PIECE_BYTES = 1 << 20, ALIGNMENT = 256 };

/* A file that is cut has two slots, so that the device works on one while the other is written and read. */
struct pieces {
	const struct binding *binding;
	struct operand *operands;
	uint64_t units, units_in_piece, count;
	struct place {
		uint64_t offset, slot_size;
		uint64_t unit_bytes; /* 0 if the file is held whole */
	} places[JOB_MAX_ARGS];
	gpujob_memory *region;
};

static bool is_batched(const struct binding *binding, const struct parameter *param)
{
	return binding->batch != SHAPE_NO_DIM && param->shape.rank &&
	       param->shape.axes[0].dim == binding->batch;
}

/* A buffer gets all of a run or none of it, and a slot would keep what an earlier piece left unwritten. */
static bool may_cut(const struct binding *binding)
{
	for (const struct parameter *param = binding->params; param < binding->params + binding->count;
	     param++) {
		bool batched = is_batched(binding, param);
		if (param->value && (param->is_file ? batched && param->variable : batched || param->writes))
			return false;
	}
	return binding->batch != SHAPE_NO_DIM && binding->dims.value[binding->batch] > 1;
}

/* Returns the size of the region. Every job reads the files that are held whole, so a piece is no smaller. */
static uint64_t lay_out(struct pieces *pieces)
{
	const struct binding *binding = pieces->binding;
	pieces->units = may_cut(binding) ? binding->dims.value[binding->batch] : 1;
	uint64_t whole = 0, unit = 0, size = 0;
	for (unsigned i = 0; i < binding->count; i++) {
		const struct parameter *param = &binding->params[i];
		struct place *place = &pieces->places[i];
		place->slot_size = param->is_file ? layout_bytes(&param->layout) : 0;
		if (pieces->units > 1 && is_batched(binding, param))
			unit += place->unit_bytes = place->slot_size / pieces->units;
		else
			whole += place->slot_size;
	}
	uint64_t fitting = unit ? MAX(MAX(whole, PIECE_BYTES) / unit, 1) : pieces->units;
	pieces->units_in_piece = MIN(fitting, pieces->units);
	pieces->count = howmany(pieces->units, pieces->units_in_piece);
	for (struct place *place = pieces->places; place < pieces->places + binding->count; place++) {
		if (place->unit_bytes)
			place->slot_size = roundup(place->unit_bytes * pieces->units_in_piece, ALIGNMENT);
		place->offset = size;
		uint64_t room =
			place->unit_bytes ? MIN(pieces->count, 2) * place->slot_size : place->slot_size;
		if (__builtin_add_overflow(size, roundup(room, ALIGNMENT), &size))
			return UINT64_MAX;
	}
	return size;
}

/* Where a file's part of a piece lies in the region. */
static gpujob_arg slice_of(const struct pieces *pieces, unsigned param, uint64_t piece)
{
	const struct place *place = &pieces->places[param];
	if (!place->unit_bytes)
		return gpujob_slice(pieces->region, place->offset, place->slot_size);
	uint64_t units = MIN(pieces->units_in_piece, pieces->units - piece * pieces->units_in_piece);
	return gpujob_slice(pieces->region, place->offset + piece % 2 * place->slot_size,
			    units * place->unit_bytes);
}

static int read_piece(const struct pieces *pieces, uint64_t piece, gpujob_arg *args, gpujob_error *err)
{
	int rc = 0;
	for (unsigned i = 0; i < pieces->binding->count && rc == 0; i++) {
		const struct parameter *param = &pieces->binding->params[i];
		struct operand *operand = &pieces->operands[i];
		args[i] = param->is_file    ? slice_of(pieces, i, piece)
			  : operand->buffer ? gpujob_all(operand->buffer)
					    : param->arg;
		uint64_t first = piece * pieces->units_in_piece * pieces->places[i].unit_bytes;
		uint64_t item = elements[param->type].size;
		if (operand->reader.input && (piece == 0 || first))
			rc = npy_read(&operand->reader, first / item, args[i].size / item,
				      (char *)gpujob_data(pieces->region) + args[i].offset, err);
	}
	return rc;
}

static int write_piece(const struct pieces *pieces, uint64_t piece, gpujob_error *err)
{
	int rc = 0;
	for (unsigned i = 0; i < pieces->binding->count && rc == 0; i++) {
		struct output *output = pieces->operands[i].output;
		if (!output || (!pieces->places[i].unit_bytes && piece + 1 < pieces->count))
			continue;
		gpujob_arg slice = slice_of(pieces, i, piece);
		rc = output_write(output, (char *)gpujob_data(pieces->region) + slice.offset, slice.size,
				  err);
	}
	return rc < 0 ? rc : interrupt_check(err);
}

int run_in_pieces(gpujob *client, int device, const gpujob_kernel *kernel, const struct binding *binding,
		  struct operand *operands, uint64_t results[GPUJOB_MAX_RESULTS], gpujob_error *err)
{
	struct pieces pieces = { .binding = binding, .operands = operands };
	gpujob_queue *queue = NULL;
	int rc = gpujob_region_new(client, lay_out(&pieces), &pieces.region, err);
	if (rc == 0)
		rc = gpujob_queue_new(client, device, &(gpujob_queue_options){ .depth = 2 }, &queue, err);
	for (uint64_t next = 0; next <= pieces.count && rc == 0; next++) {
		gpujob_arg args[JOB_MAX_ARGS];
		if (next < pieces.count && (rc = read_piece(&pieces, next, args, err)) == 0)
			rc = gpujob_run(queue, next, kernel, args, binding->count, err);
		gpujob_completion done = { 0 };
		if (rc == 0 && next > 0 && (rc = await_completion(queue, &done, err)) == 0)
			rc = write_piece(&pieces, next - 1, err);
		for (unsigned i = 0; i < GPUJOB_MAX_RESULTS; i++)
			results[i] += done.results[i];
	}
	return rc;
}
