/* From what the kernels leave in a batch to results in the caller's sink. */
#include "client/formats/bitshuffle.h"
#include "client/formats/preview.h"
#include "client/jungfrau/flow.h"
#include "client/jungfrau/writer.h"
#include "proto/error.h"

#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>

enum { LEAST_THREADS = 3, MEMORY_FOR_MORE_THREADS = 1 << 30 };

struct run {
	struct jungfrau_processor *processor;
	const struct jungfrau_sink *sink;
	struct jungfrau_report *report;
	const struct writer_format *format; /* NULL without a file */
	struct writer writer;
	struct preview *preview;
	uint16_t *raw_frame;           /* for the preview of lists */
	struct jungfrau_result result; /* that frames are being added to */
	int64_t invalid;               /* words, if the processor counts */
};

static int submit(void *context, struct batch *batch, gpujob_error *err)
{
	return jobs_submit(((struct run *)context)->processor, batch, err);
}

static struct scratch *scratch_of(const struct run *run, const struct batch *batch)
{
	return &run->processor->scratch[batch - run->processor->spread.batches];
}

/* ---- packing ---- */

/* The cells between modules are never written again. */
static char *empty_images(const struct plan *plan, uint64_t count)
{
	uint64_t cells = count * plan->shape.rows * plan->shape.columns;
	void *images = calloc(cells, elements[plan->type].size);
	for (uint64_t i = 0; images && !plan->options.plain && i < cells; i++)
		if (plan->type == ELEMENT_I16)
			((int16_t *)images)[i] = INT16_MIN;
		else
			((int32_t *)images)[i] =
				plan->type == ELEMENT_I32 ? INT32_MIN : INT32_MAX; /* the kernels' NaN */
	return images;
}

static const char *piece_of(const struct batch *batch, const struct part *part, uint64_t image)
{
	return batch->data + part->out + image * part->image_bytes;
}

/* NULL if it is in pieces. */
static const char *whole_image(const struct jungfrau_processor *processor, const struct batch *batch,
			       uint64_t image)
{
	const struct plan *plan = &processor->plan;
	if (plan->route == ROUTE_ASSEMBLE)
		return batch->data + processor->assembled + image * plan_image_bytes(plan);
	return processor->spread.tile_count == 1 ? piece_of(batch, processor->spread.parts, image) : NULL;
}

static void join_image(const struct jungfrau_processor *processor, const struct batch *batch, uint64_t image,
		       char *to)
{
	const struct plan *plan = &processor->plan;
	const struct spread *spread = &processor->spread;
	size_t size = elements[plan->type].size;
	for (const struct part *part = spread->parts; part < spread->parts + spread->part_count; part++) {
		const char *piece = piece_of(batch, part, image);
		if (plan->route == ROUTE_PLAIN)
			part_scatter(spread, part, to, piece, size);
		for (uint64_t i = 0; plan->route == ROUTE_EXPAND && i < part->tile_count; i++) {
			const uint32_t *origin = plan->options.origins.place[part->first_tile + i];
			struct window module = { origin[0], origin[1], EXPANDED_ROWS, EXPANDED_COLUMNS };
			window_copy(to, window_of(plan->shape), piece + i * window_pixels(module) * size,
				    module, size);
		}
	}
}

/* Bands of rows can go to an array, or be compressed if they are whole blocks, without being joined first. */
static bool pieces_suffice(const struct run *run)
{
	const struct spread *spread = &run->processor->spread;
	bool suffice = run->processor->plan.route == ROUTE_PLAIN && !run->sink->take && !run->preview;
	for (uint64_t i = 0; run->format && i < spread->part_count; i++)
		suffice &= run->format->compressed && spread->parts[i].image_bytes % BITSHUFFLE_BLOCK == 0;
	return suffice;
}

static struct chunk compress(const struct jungfrau_processor *processor, const struct batch *batch,
			     uint64_t image, const void *whole, char *chunk)
{
	const struct spread *spread = &processor->spread;
	uint64_t bytes = plan_image_bytes(&processor->plan);
	unsigned size = elements[processor->plan.type].size;
	char *end = bitshuffle_begin(bytes, chunk);
	if (whole)
		end = bitshuffle_add(whole, bytes, size, end);
	for (const struct part *part = spread->parts; !whole && part < spread->parts + spread->part_count;
	     part++)
		end = bitshuffle_add(piece_of(batch, part, image), part->image_bytes, size, end);
	return (struct chunk){ chunk, (uint64_t)(end - chunk) };
}

static int pack_images(const struct run *run, const struct batch *batch, struct scratch *scratch,
		       gpujob_error *err)
{
	const struct jungfrau_processor *processor = run->processor;
	const struct plan *plan = &processor->plan;
	uint64_t bytes = plan_image_bytes(plan), count = jobs_images(plan, batch),
		 first = batch->first_frame / plan->options.sum;
	bool joins = !whole_image(processor, batch, 0) && !pieces_suffice(run);
	bool compresses = run->format && run->format->compressed;
	if (joins && !scratch->joined)
		scratch->joined = empty_images(plan, processor->images);
	if (compresses && !scratch->chunks)
		scratch->chunks = malloc(processor->images * bitshuffle_bound(bytes));
	if ((joins && !scratch->joined) || (compresses && !scratch->chunks))
		return fail(err, -ENOMEM, "no memory for a batch of images");
	if (run->sink->images && first + count > run->sink->image_count)
		return fail(err, -ENOBUFS,
			    "there are more images than the %" PRIu64 " that the array has room for",
			    run->sink->image_count);

	char *chunk = scratch->chunks;
	for (uint64_t i = 0; i < count; i++) {
		struct item *item = &scratch->items[i];
		*item = (struct item){ .data = joins ? scratch->joined + i * bytes
						     : whole_image(processor, batch, i) };
		if (joins)
			join_image(processor, batch, i, scratch->joined + i * bytes);
		char *row = run->sink->images ? (char *)run->sink->images + (first + i) * bytes : NULL;
		if (processor->spread.images_at.kind)
			item->data = row;
		if (compresses) {
			item->chunk = compress(processor, batch, i, item->data, chunk);
			chunk += item->chunk.size;
		}
		if (row && item->data && item->data != row)
			memcpy(row, item->data, bytes);
		else if (row && !item->data)
			join_image(processor, batch, i, row);
	}
	return 0;
}

/* A frame's list in one part, without its data. */
static struct item list_of(const struct plan *plan, const struct batch *batch, const struct part *part,
			   uint64_t frame)
{
	const uint32_t *counts = (const uint32_t *)(batch->data + part->counts);
	if (plan->options.product == JUNGFRAU_CLUSTERS)
		return (struct item){ .rows = counts[frame] };
	uint32_t lit = counts[2 * frame], kept = counts[2 * frame + 1];
	return (struct item){ .rows = kept ? lit : 0, .lit = lit, .vetoed = !kept };
}

/* From the coordinates of a part to those of the frame. */
static void shift_rows(const struct jungfrau_processor *processor, const struct part *part, char *rows,
		       uint64_t count)
{
	const struct plan *plan = &processor->plan;
	struct window frame = processor->spread.window, tile = *part->tiles;
	uint64_t shift = plan->options.product == JUNGFRAU_SPARSE
				 ? window_offset(frame, tile)
				 : (tile.top - frame.top) << 16 | (tile.left - frame.left);
	for (uint64_t i = 0; shift && i < count; i++)
		*(uint32_t *)(rows + i * plan->row_bytes) += (uint32_t)shift;
}

/* Copies each part's lists, which follow one another, to the ends of the frames' lists. */
static int join_lists(const struct jungfrau_processor *processor, const struct batch *batch,
		      struct scratch *scratch, uint64_t bytes, gpujob_error *err)
{
	const struct spread *spread = &processor->spread;
	uint64_t row_bytes = processor->plan.row_bytes;
	if (bytes >= scratch->joined_size) {
		free(scratch->joined);
		scratch->joined = malloc(2 * bytes + 1);
		scratch->joined_size = scratch->joined ? 2 * bytes + 1 : 0;
	}
	if (!scratch->joined)
		return fail(err, -ENOMEM, "no memory for a batch of lists");
	char *next = scratch->joined;
	for (struct item *item = scratch->items; item < scratch->items + batch->frames; item++) {
		item->data = next;
		next += item->rows * row_bytes;
		item->rows = 0;
	}
	for (const struct part *part = spread->parts; part < spread->parts + spread->part_count; part++) {
		const char *from = batch->data + part->out;
		for (uint64_t frame = 0; frame < batch->frames; frame++) {
			struct item *item = &scratch->items[frame];
			uint64_t rows = list_of(&processor->plan, batch, part, frame).rows;
			char *to = (char *)item->data + item->rows * row_bytes;
			memcpy(to, from, rows * row_bytes);
			shift_rows(processor, part, to, rows);
			from += rows * row_bytes;
			item->rows += rows;
		}
	}
	return 0;
}

static int pack_lists(const struct jungfrau_processor *processor, const struct batch *batch,
		      struct scratch *scratch, gpujob_error *err)
{
	const struct spread *spread = &processor->spread;
	uint64_t bytes = 0;
	for (uint64_t frame = 0; frame < batch->frames; frame++) {
		struct item *item = &scratch->items[frame];
		*item = list_of(&processor->plan, batch, spread->parts, frame);
		item->data = batch->data + spread->parts->out + bytes;
		for (uint64_t i = 1; i < spread->part_count; i++) {
			struct item more = list_of(&processor->plan, batch, &spread->parts[i], frame);
			item->rows += more.rows;
			item->lit += more.lit;
		}
		bytes += item->rows * processor->plan.row_bytes;
	}
	return spread->part_count > 1 ? join_lists(processor, batch, scratch, bytes, err) : 0;
}

static int pack(void *context, struct batch *batch, gpujob_error *err)
{
	const struct run *run = context;
	struct scratch *scratch = scratch_of(run, batch);
	if (!scratch->items)
		scratch->items = calloc(run->processor->images, sizeof *scratch->items);
	if (!scratch->items)
		return fail(err, -ENOMEM, "no memory for a batch of results");
	return run->processor->plan.lists ? pack_lists(run->processor, batch, scratch, err)
					  : pack_images(run, batch, scratch, err);
}

/* ---- delivering ---- */

static void add_frame(struct run *run, const struct batch *batch, uint64_t frame)
{
	const struct spread *spread = &run->processor->spread;
	struct jungfrau_result *result = &run->result;
	if (result->frames++ == 0) {
		result->tag = batch->tags[frame];
		result->statistics = (struct jungfrau_statistics){ .maximum = -INFINITY };
	} else {
		result->tag.missing_packets += batch->tags[frame].missing_packets;
	}
	_Static_assert(sizeof result->statistics == STATISTICS_BYTES, "as the kernels write them");
	for (uint64_t i = 0; run->processor->counts && i < spread->part_count; i++) {
		struct jungfrau_statistics own, *all = &result->statistics;
		memcpy(&own, batch->data + spread->parts[i].statistics + frame * sizeof own, sizeof own);
		all->g1 += own.g1;
		all->g2 += own.g2;
		all->saturated += own.saturated;
		all->invalid += own.invalid;
		all->total += own.total;
		all->maximum = fmaxf(all->maximum, own.maximum);
	}
}

static void show(const struct run *run, const struct batch *batch, uint64_t frame)
{
	const struct spread *spread = &run->processor->spread;
	if (!run->raw_frame) {
		preview_send(run->preview, &run->result.tag, run->processor->plan.type, run->result.data);
		return;
	}
	for (const struct part *part = spread->parts; part < spread->parts + spread->part_count; part++)
		part_scatter(spread, part, run->raw_frame,
			     (const uint16_t *)(batch->data + part->raw) + frame * part->pixels,
			     sizeof(uint16_t));
	preview_send(run->preview, &run->result.tag, ELEMENT_U16, run->raw_frame);
}

static int deliver(void *context, struct batch *batch, gpujob_error *err)
{
	struct run *run = context;
	struct jungfrau_result *result = &run->result;
	const struct item *item = scratch_of(run, batch)->items;
	uint32_t sum = run->processor->plan.options.sum;
	for (uint64_t frame = 0; frame < batch->frames; frame++) {
		add_frame(run, batch, frame);
		if (result->frames < sum && !(batch->last && frame + 1 == batch->frames))
			continue;
		result->data = item->data;
		result->rows = item->rows;
		result->lit = item->lit;
		result->vetoed = item->vetoed;
		int rc = run->format ? run->format->add(&run->writer, result, item->chunk, err) : 0;
		if (rc == 0 && run->sink->take)
			rc = run->sink->take(run->sink->context, result, err);
		if (rc < 0)
			return rc;
		if (run->preview && preview_is_due(run->preview))
			show(run, batch, frame);
		if (result->frames < sum)
			notes_add(&run->report->notes,
				  "the last sum has only %" PRIu32 " of %" PRIu32 " frames", result->frames,
				  sum);
		run->report->results += !result->vetoed;
		run->report->entries += result->rows;
		run->invalid += result->statistics.invalid;
		result->frames = 0;
		item++;
	}
	return 0;
}

/* ---- a run ---- */

/* One for each of the steps that take turns, and more only where packing is work. */
static unsigned default_threads(const struct run *run)
{
	cpu_set_t cores;
	bool packs = !run->processor->plan.lists &&
		     ((run->sink->images && !run->processor->spread.images_at.kind) ||
		      (run->format && run->format->compressed));
	uint64_t wanted = packs && sched_getaffinity(0, sizeof cores, &cores) == 0
				  ? (uint64_t)CPU_COUNT(&cores) + 1
				  : 0;
	return (unsigned)MAX(LEAST_THREADS,
			     MIN(wanted, MEMORY_FOR_MORE_THREADS / run->processor->spread.batch_bytes));
}

static void warn_of_stages(const struct run *run)
{
	const struct jungfrau_processor *processor = run->processor;
	const char *stages =
		(const char *[]){ NULL, "G1", "G2", "G1 and G2" }[processor->stages_lacking >> 1];
	if (processor->stages_lacking & 1)
		notes_add(&run->report->notes, "the pedestals are all 0, so nothing is subtracted");
	if (stages && run->invalid)
		notes_add(
			&run->report->notes,
			"there are no darks or pedestals for %s, so words there are %s; the run has %" PRId64
			" invalid word%s",
			stages, processor->plan.options.plain ? "given as 0" : "marked as invalid",
			run->invalid, plural(run->invalid));
	else if (stages && !processor->counts && processor->has_gain)
		notes_add(&run->report->notes,
			  "there are no darks or pedestals for %s, so clusters leave out words there",
			  stages);
}

static int open_sink(struct run *run, const struct frames_info *info, gpujob_error *err)
{
	const struct plan *plan = &run->processor->plan;
	const struct jungfrau_sink *sink = run->sink;
	if (sink->images && plan->lists)
		return fail(err, -EINVAL, "lists do not fit an array of images");
	int rc =
		sink->file ? writer_format_of(output_name(sink->file), &plan->options, &run->format, err) : 0;
	if (rc == 0 && sink->preview)
		rc = preview_open(sink->preview, plan->shape, info->moench, &run->preview, err);
	if (rc == 0 && sink->preview && plan->lists &&
	    !(run->raw_frame = malloc(window_pixels(info->window) * sizeof(uint16_t))))
		rc = fail(err, -ENOMEM, "no memory for the preview");
	return rc == 0 && run->format && run->format->open ? run->format->open(&run->writer, err) : rc;
}

static int close_file(struct run *run, gpujob_error *err)
{
	int rc = run->format->finish ? run->format->finish(&run->writer, run->report, err) : 0;
	return rc < 0 ? rc : output_commit(run->sink->file, err);
}

/* Only what lies as the kernels have it can be used in place. */
static void choose_places(struct jungfrau_processor *processor, const struct frames_info *info,
			  const struct jungfrau_sink *sink, const struct jungfrau_control *control)
{
	const struct plan *plan = &processor->plan;
	struct spread *spread = &processor->spread;
	spread->frames_at = spread->images_at = gpujob_none();
	if (!control || plan->options.product == JUNGFRAU_RAW || info->live || spread->tile_count > 1)
		return;
	if (!sink->preview &&
	    control->frames_at.size == info->count * window_pixels(info->window) * sizeof(uint16_t))
		spread->frames_at = control->frames_at;
	if (plan->route != ROUTE_ASSEMBLE && sink->images &&
	    control->images_at.size == sink->image_count * plan_image_bytes(plan))
		spread->images_at = control->images_at;
}

int jungfrau_process(struct jungfrau_processor *processor, struct frames *frames,
		     const struct jungfrau_sink *sink, const struct jungfrau_control *control,
		     struct jungfrau_report *report, gpujob_error *err)
{
	const struct frames_info *info = frames_info(frames);
	*report = (struct jungfrau_report){ 0 };
	if (memcmp(&info->window, &processor->spread.window, sizeof info->window) != 0)
		return fail(err, -EINVAL,
			    "these frames show other pixels than those that the constants were prepared for");
	choose_places(processor, info, sink, control);

	struct run run = { processor, sink, report, .writer = { processor, info, sink, NULL } };
	int rc = frames_rewind(frames, err);
	if (rc == 0)
		rc = open_sink(&run, info, err);
	if (rc == 0) {
		const struct flow flow = { &processor->spread,
					   frames,
					   processor->plan.options.sum,
					   default_threads(&run),
					   &run,
					   submit,
					   pack,
					   deliver,
					   .only_loads = processor->spread.images_at.kind && !run.format,
					   .any_cells = processor->plan.options.product == JUNGFRAU_RAW };
		rc = flow_run(&flow, control, report, err);
		warn_of_stages(&run);
	}
	bool stopped = rc == -EINTR && report->frames && !run.result.frames;
	if (run.format && (rc == 0 || stopped))
		rc = close_file(&run, err);
	if (stopped && rc == 0)
		rc = fail(err, -EINTR, "interrupted; %s has the %" PRIu64 " frame%s so far",
			  output_name(sink->file), report->frames, plural(report->frames));
	if (run.format)
		run.format->free(run.writer.state);
	preview_close(run.preview);
	free(run.raw_frame);
	return rc;
}
