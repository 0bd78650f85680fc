/* Copies and fills. */
#include "proto/ops/op.h"

static void read_side(struct fields *job, const char *key, const struct job_box *box, struct job_side *side)
{
	struct fields fields;
	fields_begin(&fields, field_any(job, key, true), key, job->err);
	side->handle = field_count(&fields, "handle");
	side->offset = field_count_or(&fields, "offset", 0);
	int rank = field_counts(&fields, "pitch", side->pitch, JOB_MAX_RANK);
	if (rank >= 0 && (uint32_t)rank != box->rank)
		fields_refuse(&fields, "pitch", "must have as many entries as the shape");
	fields_end(&fields);
	if (rank >= 0)
		return;

	uint64_t dense = box->item_size;
	for (uint32_t axis = box->rank; axis-- > 0;) {
		side->pitch[axis] = dense;
		if (__builtin_mul_overflow(dense, box->shape[axis], &dense))
			dense = UINT64_MAX; /* out of every range */
	}
}

static void read_copy(struct fields *fields, const json_t *kernels_by_name, struct job *job)
{
	struct job_box *box = &job->box;
	box->item_size = field_narrow(fields, "item_size", field_count_or(fields, "item_size", 1));
	box->rank = field_extent(fields, box->item_size, box->shape, JOB_MAX_RANK);
	read_side(fields, "to", box, &box->to);
	read_side(fields, "from", box, &box->from);
}

static void read_fill(struct fields *fields, const json_t *kernels_by_name, struct job *job)
{
	struct job_box *box = &job->box;
	box->item_size = (uint32_t)hex_decode(field_string(fields, "item"), box->item, JOB_MAX_ITEM);
	if (box->item_size == 0)
		fields_refuse(fields, "item", "must be 1 to 256 bytes, as pairs of hex digits");
	box->rank = field_extent(fields, box->item_size, box->shape, JOB_MAX_RANK);
	read_side(fields, "to", box, &box->to);
}

static void print_side(FILE *out, const char *key, const struct job_box *box, const struct job_side *side)
{
	print_key(out, key);
	print_place(out, side->handle, side->offset);
	if (box->rank != 1 || side->pitch[0] != box->item_size)
		print_counts(out, "pitch", side->pitch, box->rank);
	print_text(out, "}");
}

static void print_copy(FILE *out, const struct job *job, const json_t *kernels)
{
	const struct job_box *box = &job->box;
	print_side(out, "to", box, &box->to);
	print_side(out, "from", box, &box->from);
	if (box->rank == 1 && box->item_size == 1) {
		print_count(out, "size", box->shape[0]);
		return;
	}
	print_counts(out, "shape", box->shape, box->rank);
	print_count(out, "item_size", box->item_size);
}

static void print_fill(FILE *out, const struct job *job, const json_t *kernels)
{
	const struct job_box *box = &job->box;
	print_side(out, "to", box, &box->to);
	print_counts(out, "shape", box->shape, box->rank);
	print_key(out, "item");
	print_json(out, hex_to_json(box->item, box->item_size));
}

const struct op copy_op = { "copy", offsetof(struct job_box, from) + sizeof(struct job_side), read_copy,
			    print_copy };
const struct op fill_op = { "fill", sizeof(struct job_box), read_fill, print_fill };
