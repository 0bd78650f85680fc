#include "client/gpuctl/transfer.h"

#include "client/gpuctl/await.h"
#include "client/gpuctl/text.h"
#include "proto/error.h"
#include "proto/minmax.h"

#include <limits.h>

enum { PIECE_BYTES = 8 << 20 };

/* Two slots, so that the device copies one while the file is read or written through the other. */
struct shuttle {
	gpujob_queue *queue;
	gpujob_memory *region;
	uint64_t slot_size;
};

static int shuttle_open(struct shuttle *shuttle, gpujob *client, const gpujob_view *buffer, uint64_t size,
			gpujob_error *err)
{
	shuttle->slot_size = MIN(size, PIECE_BYTES);
	int rc = gpujob_region_new(client, 2 * shuttle->slot_size, &shuttle->region, err);
	return rc < 0 ? rc : gpujob_queue_new(client, (int)buffer->home - 1, NULL, &shuttle->queue, err);
}

static void shuttle_close(struct shuttle *shuttle)
{
	gpujob_queue_free(shuttle->queue);
	gpujob_memory_free(shuttle->region);
}

static void *slot_data(const struct shuttle *shuttle, unsigned slot)
{
	return (char *)gpujob_data(shuttle->region) + slot * shuttle->slot_size;
}

int buffer_for_layout(gpujob *client, int device, enum gpujob_memory_kind kind, const struct layout *layout,
		      gpujob_memory **out, gpujob_error *err)
{
	if (layout->rank > GPUJOB_MAX_RANK)
		return fail(err, -EINVAL, "%s has %u axes, and a buffer at most %d; reshape it",
			    layout_text(layout).text, layout->rank, GPUJOB_MAX_RANK);
	gpujob_memory_options options = { kind, elements[layout->type].name, .rank = layout->rank };
	memcpy(options.shape, layout->shape, layout->rank * sizeof *layout->shape);
	return gpujob_memory_new(client, device, &options, out, err);
}

void layout_set_type(struct layout *layout, const char *type, uint32_t item_size)
{
	layout->type = element_named(type ? type : "");
	if (layout->type != ELEMENT_COUNT)
		return;
	layout->type = ELEMENT_U8;
	if (item_size > 1)
		layout->shape[layout->rank++] = item_size;
}

struct layout layout_of_buffer(const gpujob_memory *buffer)
{
	gpujob_view view = gpujob_view_of(buffer);
	struct layout layout = { .rank = view.rank };
	memcpy(layout.shape, view.shape, view.rank * sizeof *view.shape);
	layout_set_type(&layout, gpujob_type(buffer), view.item_size);
	return layout;
}

int buffer_name_check(gpujob *client, const char *name, bool replace, gpujob_error *err)
{
	gpujob_memory *existing;
	int rc = gpujob_buffer_open(client, name, &existing, err);
	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	gpujob_memory_free(existing);
	if (replace)
		return 0;
	return fail(err, -EEXIST, "buffer %s already exists; choose another name, or replace it with --force",
		    name);
}

int upload_npy(gpujob *client, struct npy_reader *from, gpujob_memory *to, gpujob_error *err)
{
	__attribute__((cleanup(shuttle_close))) struct shuttle shuttle = { 0 };
	gpujob_view view = gpujob_view_of(to);
	uint64_t total = gpujob_size(to), item = elements[from->header.layout.type].size;
	int rc = total ? shuttle_open(&shuttle, client, &view, total, err) : 0;
	unsigned slot = 0;
	for (uint64_t at = 0; at < total && rc == 0; at += shuttle.slot_size, slot ^= 1) {
		uint64_t size = MIN(shuttle.slot_size, total - at);
		rc = npy_read(from, at / item, size / item, slot_data(&shuttle, slot), err);
		if (rc == 0)
			rc = gpujob_copy(shuttle.queue, 0, gpujob_slice(to, at, size),
					 gpujob_slice(shuttle.region, slot * shuttle.slot_size, size), err);
		if (rc == 0 && at > 0)
			rc = await_job(shuttle.queue, err);
	}
	return rc == 0 && total ? await_job(shuttle.queue, err) : rc;
}

/* The box of bytes that starts at `first`: whole rows if any fit in `room`, or else part of one. */
static gpujob_view piece_at(const gpujob_view *from, uint64_t first, uint64_t room)
{
	gpujob_view piece = { from->handle,         from->offset + first, .item_size = 1,    .rank = 2,
			      .shape = { 1, room }, .pitch = { room, 1 }, .home = from->home };
	if (from->rank < 2)
		return piece;
	uint64_t width = from->shape[from->rank - 1] * from->item_size, pitch = from->pitch[from->rank - 2];
	if (pitch == width)
		return piece;
	uint64_t column = first % width;
	piece.offset = from->offset + first / width * pitch + column;
	piece.shape[1] = MIN(room, width - column);
	piece.shape[0] = column || room < width ? 1 : room / width;
	piece.pitch[0] = pitch;
	return piece;
}

static int fetch(const struct shuttle *shuttle, unsigned slot, const gpujob_view *piece, gpujob_error *err)
{
	gpujob_view to = *piece;
	to.handle = gpujob_view_of(shuttle->region).handle;
	to.home = 0;
	to.offset = slot * shuttle->slot_size;
	to.pitch[0] = piece->shape[1];
	return gpujob_copy_view(shuttle->queue, 0, &to, piece, err);
}

int download(gpujob *client, const gpujob_view *from, uint64_t first, uint64_t size, byte_sink *sink,
	     void *context, gpujob_error *err)
{
	__attribute__((cleanup(shuttle_close))) struct shuttle shuttle = { 0 };
	int rc = size ? shuttle_open(&shuttle, client, from, size, err) : 0;
	uint64_t asked = 0, pending = 0; /* bytes; the pending ones are on their way to the other slot */
	for (unsigned slot = 0; rc == 0 && (asked < size || pending); slot ^= 1) {
		uint64_t next = 0;
		if (asked < size) {
			gpujob_view piece =
				piece_at(from, first + asked, MIN(shuttle.slot_size, size - asked));
			next = piece.shape[0] * piece.shape[1];
			rc = fetch(&shuttle, slot, &piece, err);
		}
		if (rc == 0 && pending)
			rc = await_job(shuttle.queue, err);
		if (rc == 0 && pending)
			rc = sink(context, slot_data(&shuttle, slot ^ 1), pending, err);
		asked += next;
		pending = next;
	}
	return rc;
}

static int append(void *output, const void *data, uint64_t size, gpujob_error *err)
{
	return output_write(output, data, size, err);
}

int download_npy(gpujob *client, const gpujob_view *from, const struct layout *layout, struct output *to,
		 gpujob_error *err)
{
	int rc = npy_write_header(to, layout, err);
	if (rc == 0)
		rc = download(client, from, 0, layout_bytes(layout), append, to, err);
	return rc < 0 ? rc : output_commit(to, err);
}

void print_saved(const char *name, const struct layout *layout, const char *remark)
{
	print_plain(stdout, name, INT_MAX);
	printf(": %s%s\n", layout_text(layout).text, remark);
}
