/* The jobs that a batch of frames needs. */
#include "client/jungfrau/processor.h"

/* The places of the kernels' parameters. */
enum { TABLE, RAW, OUT, PLAIN, SATURATED, TRACK, RMS, SIGMAS, WINDOW, STATISTICS, STAGES, CONVERSION_ARGS };
enum { COUNT = CONVERSION_ARGS, START, GAPS, IMAGE_ARGS };
enum { SPARSE_COUNTS = CONVERSION_ARGS, THRESHOLD, VETO, VETO_SWITCHED, SPARSE_ARGS };
enum { GAINS = PLAIN, CLUSTER_COUNTS = STATISTICS, COLUMNS, RECORD, CLUSTER_ARGS };
enum { MOST_ARGS = SPARSE_ARGS };

/* Some frames of a batch, in one part. */
struct job {
	const struct jungfrau_processor *processor;
	const struct part *part;
	gpujob_arg args[MOST_ARGS];
};

static struct job job_for(const struct jungfrau_processor *processor, const struct batch *batch,
			  const struct part *part, uint64_t first, uint64_t frames)
{
	static const uint16_t saturated[] = { [JUNGFRAU_FIXED_G0] = 0x3FFF, [JUNGFRAU_FIXED_G1] = 0x4000 };
	const struct jungfrau_options *options = &processor->plan.options;
	struct job job = { processor, part,
			   .args = {
				   [TABLE] = gpujob_all(part->table),
				   [RAW] = part_raw(&processor->spread, part, batch, first, frames),
				   [PLAIN] = gpujob_integer(options->plain),
				   [SATURATED] = options->fixed ? gpujob_integer(saturated[options->fixed])
								: gpujob_none(),
			   } };
	if (options->track) {
		job.args[TRACK] = gpujob_all(part->track);
		job.args[RMS] = gpujob_all(part->rms);
		job.args[SIGMAS] = gpujob_real(options->sigmas);
		job.args[WINDOW] = gpujob_integer(options->window);
	}
	if (processor->counts)
		job.args[STATISTICS] =
			gpujob_slice(batch->region, part->statistics + first * STATISTICS_BYTES,
				     frames * STATISTICS_BYTES);
	return job;
}

static int run(const struct job *job, const char *name, size_t count, gpujob_error *err)
{
	return part_run(&job->processor->spread, job->part, name, job->args, count, err);
}

uint64_t jobs_list_rows(const struct plan *plan, const struct part *part)
{
	if (plan->options.product == JUNGFRAU_SPARSE)
		return part->pixels;
	uint64_t apart = (plan->options.cluster_size + 1) / 2;
	return howmany(part->tiles->rows, apart) * howmany(part->tiles->columns, apart);
}

static int submit_list(const struct jungfrau_processor *processor, const struct batch *batch,
		       const struct part *part, gpujob_error *err)
{
	const struct plan *plan = &processor->plan;
	const struct jungfrau_options *options = &plan->options;
	struct job job = job_for(processor, batch, part, 0, batch->frames);
	job.args[OUT] = gpujob_slice(batch->region, part->out,
				     batch->frames * jobs_list_rows(plan, part) * plan->row_bytes);
	if (options->product == JUNGFRAU_SPARSE) {
		job.args[SPARSE_COUNTS] =
			gpujob_slice(batch->region, part->counts, batch->frames * 2 * sizeof(uint32_t));
		job.args[THRESHOLD] = gpujob_integer(options->threshold);
		job.args[VETO] = gpujob_integer(options->veto);
		job.args[VETO_SWITCHED] = gpujob_integer(options->veto_switched);
		return run(&job, "sparse", SPARSE_ARGS, err);
	}
	job.args[GAINS] = gpujob_integer(processor->has_gain);
	job.args[CLUSTER_COUNTS] =
		gpujob_slice(batch->region, part->counts, batch->frames * sizeof(uint32_t));
	job.args[COLUMNS] = gpujob_integer((int64_t)part->tiles->columns);
	job.args[RECORD] = gpujob_integer((int64_t)(plan->row_bytes / sizeof(int32_t)));
	return run(&job, "clusters", CLUSTER_ARGS, err);
}

/* Makes `images` images of `count` frames each, from the batch's image number `first` on. With no images, it
 * adds `count` frames to the sum that a later batch will complete. */
static int submit_images(const struct jungfrau_processor *processor, const struct batch *batch,
			 const struct part *part, uint64_t first, uint64_t images, uint64_t count,
			 gpujob_error *err)
{
	const struct plan *plan = &processor->plan;
	uint64_t sum = plan->options.sum, bytes = part->image_bytes;
	struct job job = job_for(processor, batch, part, first * sum, MAX(images, 1) * count);
	job.args[COUNT] = gpujob_integer((int64_t)count);
	if (batch->first_frame % sum)
		job.args[START] = gpujob_all(part->sums[(batch->index + 1) % 2]);
	if (!images) {
		job.args[OUT] = gpujob_all(part->sums[batch->index % 2]);
		return run(&job, "sum_f32", GAPS, err);
	}

	char name[16];
	bool expands = plan->route == ROUTE_EXPAND;
	snprintf(name, sizeof name, "%s_%s",
		 expands   ? "image"
		 : sum > 1 ? "sum"
			   : "convert",
		 elements[plan->route == ROUTE_ASSEMBLE ? ELEMENT_F32 : plan->type].name);
	job.args[OUT] = gpujob_slice(batch->region, part->out + first * bytes, images * bytes);
	if (processor->spread.images_at.kind)
		job.args[OUT] = slice_within(processor->spread.images_at,
					     (batch->first_frame / sum + first) * bytes, images * bytes);
	if (plan->options.stage_map) {
		job.args[STAGES] = job.args[OUT];
		job.args[OUT] =
			gpujob_slice(batch->region, part->unwanted, images * part->pixels * sizeof(int16_t));
		return run(&job, "convert_i16", CONVERSION_ARGS, err);
	}
	job.args[GAPS] = gpujob_integer(plan->options.gaps);
	return run(&job, name, expands ? IMAGE_ARGS : sum > 1 ? GAPS : CONVERSION_ARGS, err);
}

uint64_t jobs_images(const struct plan *plan, const struct batch *batch)
{
	uint64_t sum = plan->options.sum, frames = batch->first_frame % sum + batch->frames;
	return batch->last ? howmany(frames, sum) : frames / sum;
}

int jobs_assemble(const struct jungfrau_processor *processor, enum element type, gpujob_arg in,
		  gpujob_arg values, gpujob_arg out, enum jungfrau_gaps gaps, bool plain, gpujob_error *err)
{
	const struct plan *plan = &processor->plan;
	const gpujob_arg args[] = {
		in,
		values,
		gpujob_all(processor->origins),
		out,
		gpujob_integer((int64_t)plan->shape.rows),
		gpujob_integer((int64_t)plan->shape.columns),
		gpujob_integer(gaps),
		gpujob_integer(plan->options.turns),
		gpujob_integer(plain),
	};
	char name[16];
	snprintf(name, sizeof name, "assemble_%s", elements[type].name);
	return part_run(&processor->spread, processor->spread.parts, name, args, sizeof args / sizeof *args,
			err);
}

static int submit_assembly(const struct jungfrau_processor *processor, struct batch *batch, uint64_t images,
			   gpujob_error *err)
{
	const struct plan *plan = &processor->plan;
	const struct spread *spread = &processor->spread;
	for (uint64_t i = 1; i < spread->part_count; i++, batch->extra_jobs++) {
		gpujob_event_record(processor->converted, spread->parts[i].queue);
		int rc = gpujob_wait_for(spread->parts->queue, 0, processor->converted, err);
		if (rc < 0)
			return rc;
	}
	batch->extra_jobs++;
	const struct part *last = &spread->parts[spread->part_count - 1];
	gpujob_arg in = gpujob_slice(batch->region, spread->parts->out,
				     last->out + images * last->image_bytes - spread->parts->out);
	gpujob_arg out = gpujob_slice(batch->region, processor->assembled, images * plan_image_bytes(plan));
	if (plan->options.product == JUNGFRAU_RAW)
		return jobs_assemble(processor, ELEMENT_I16, in, gpujob_none(), out, plan->options.gaps, true,
				     err);
	return jobs_assemble(processor, plan->type, gpujob_none(), in, out, plan->options.gaps,
			     plan->options.plain, err);
}

int jobs_submit(const struct jungfrau_processor *processor, struct batch *batch, gpujob_error *err)
{
	const struct plan *plan = &processor->plan;
	const struct spread *spread = &processor->spread;
	uint64_t sum = plan->options.sum, images = jobs_images(plan, batch);
	uint64_t whole = batch->frames / sum, rest = batch->frames % sum;
	batch->jobs = plan->options.product == JUNGFRAU_RAW ? 0 : (whole > 0) + (rest > 0);
	int rc = 0;
	for (const struct part *part = spread->parts;
	     batch->jobs && part < spread->parts + spread->part_count && rc == 0; part++) {
		if (plan->lists)
			rc = submit_list(processor, batch, part, err);
		else if (whole)
			rc = submit_images(processor, batch, part, 0, whole, sum, err);
		if (rc == 0 && rest)
			rc = submit_images(processor, batch, part, whole, images - whole, rest, err);
	}
	return rc == 0 && images && plan->route == ROUTE_ASSEMBLE
		       ? submit_assembly(processor, batch, images, err)
		       : rc;
}
