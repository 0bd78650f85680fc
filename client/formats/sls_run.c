/* A run that slsReceiver wrote: NAME_master_I.json, and NAME_dPORT_fFILE_I.raw beside it.
 *
 * Each port drops frames by itself, so ports are matched by frame number. */
#include "client/formats/reader.h"
#include "client/formats/sls.h"
#include "proto/error.h"

#include <ctype.h>
#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

struct record_header {
	uint64_t number;
	uint32_t exposure, packets;
	uint64_t bunch_id, timestamp;
	uint16_t module, row, column, reserved;
	uint32_t daq_info;
	uint16_t round_robin;
	uint8_t detector_type, version;
	uint8_t caught[64]; /* a bit for each packet */
};
_Static_assert(sizeof(struct record_header) == 112, "as in the files");

struct data_file {
	uint64_t port, index, size;
	uint64_t first, records; /* among those of its port */
};

struct port {
	struct window place, stored; /* in the detector: the port, and what the ROI leaves of it */
	const struct data_file *files, *open;
	uint64_t records;
	struct input input;

	uint64_t at; /* the record of the current frame or else of a later one; `records` if there is none */
	struct record_header header;
	bool present; /* it is of the current frame */
};

struct run {
	struct reader reader;
	struct sls_master master;
	struct notes *notes;
	struct path_label name;
	char folder[PATH_MAX], stem[NAME_MAX + 1], tail[NAME_MAX + 1]; /* "dir/", "NAME" and "_I.raw" */
	struct data_file *files;
	size_t file_count, file_room;

	/* Frames that no port has are given too, wholly lost, unless the numbers leap further than the
	 * acquisition can have gone. */
	bool dense;
	uint64_t first_number, last_number, taken;
	uint64_t port_count;
	struct port ports[];
};

static uint64_t record_bytes(const struct port *port)
{
	return sizeof(struct record_header) + window_pixels(port->stored) * sizeof(uint16_t);
}

static struct data_path {
	char text[PATH_MAX + 2 * NAME_MAX + 64];
} data_path(const struct run *run, uint64_t port, uint64_t index)
{
	struct data_path path;
	snprintf(path.text, sizeof path.text, "%s%s_d%" PRIu64 "_f%" PRIu64 "%s", run->folder, run->stem,
		 port, index, run->tail);
	return path;
}

/* ---- finding the files ---- */

static int split_name(struct run *run, const char *path, gpujob_error *err)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *mark = NULL;
	for (const char *at = name; (at = strstr(at, "_master_")); at++)
		mark = at;
	const char *index = mark ? mark + strlen("_master_") : "";
	size_t digits = strspn(index, "0123456789");
	if (!digits || index + digits != strrchr(name, '.'))
		return fail(
			err, -EINVAL,
			"%s: its data files cannot be found unless it keeps its name, NAME_master_INDEX.json",
			run->name.text);
	snprintf(run->folder, sizeof run->folder, "%.*s", (int)(name - path), path);
	snprintf(run->stem, sizeof run->stem, "%.*s", (int)(mark - name), name);
	snprintf(run->tail, sizeof run->tail, "_%.*s.raw", (int)digits, index);
	return 0;
}

/* Reads `prefix` and a number. Returns what follows, or NULL. */
static const char *after_number(const char *text, const char *prefix, uint64_t *number)
{
	size_t length = strlen(prefix);
	if (!text || strncmp(text, prefix, length) != 0 || !isdigit((unsigned char)text[length]))
		return NULL;
	char *end;
	*number = strtoull(text + length, &end, 10);
	return end;
}

static int consider(struct run *run, const char *name, gpujob_error *err)
{
	struct data_file file = { 0 };
	size_t stem = strlen(run->stem), tail = strlen(run->tail);
	const char *rest = strncmp(name, run->stem, stem) == 0 ? name + stem : NULL;
	rest = after_number(after_number(rest, "_d", &file.port), "_f", &file.index);
	if (!rest || strncmp(rest, run->tail, tail) != 0 || (rest[tail] && strcmp(rest + tail, ".gz") != 0))
		return 0;

	struct data_path path = data_path(run, file.port, file.index);
	struct stat status;
	if (stat(path.text, &status) < 0)
		return fail(err, last_error(), "%s: %s", path_label(path.text).text,
			    rest[tail] ? "is compressed with gzip; unpack the run first with gunzip -k"
				       : strerror(errno));
	if (rest[tail] || status.st_size == 0)
		return 0;
	if (file.port >= run->port_count || !run->ports[file.port].stored.rows)
		return fail(err, -EINVAL, "%s: its master file has no such port", path_label(path.text).text);
	if (run->file_count == run->file_room) {
		run->file_room = 2 * run->file_room + 16;
		struct data_file *files = reallocarray(run->files, run->file_room, sizeof *files);
		if (!files)
			return fail(err, -ENOMEM, "no memory for the list of a run's files");
		run->files = files;
	}
	file.size = (uint64_t)status.st_size;
	run->files[run->file_count++] = file;
	return 0;
}

static int compare_files(const void *left, const void *right)
{
	const struct data_file *a = left, *b = right;
	if (a->port != b->port)
		return a->port < b->port ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

static void share_out_files(struct run *run)
{
	qsort(run->files, run->file_count, sizeof *run->files, compare_files);
	for (struct data_file *file = run->files; file < run->files + run->file_count; file++) {
		struct port *port = &run->ports[file->port];
		uint64_t expected = port->files ? file[-1].index + 1 : 0;
		if (file->index != expected)
			notes_add(run->notes, "%s: is missing or empty",
				  path_label(data_path(run, file->port, expected).text).text);
		if (file->size % record_bytes(port))
			notes_add(run->notes, "%s: its last frame is cut off, and was left out",
				  path_label(data_path(run, file->port, file->index).text).text);
		port->files = port->files ? port->files : file;
		file->first = port->records;
		file->records = file->size / record_bytes(port);
		port->records += file->records;
	}
}

static int find_files(struct run *run, gpujob_error *err)
{
	DIR *folder = opendir(*run->folder ? run->folder : ".");
	if (!folder)
		return fail(err, last_error(), "%s: its folder cannot be read: %s", run->name.text,
			    strerror(errno));
	int rc = 0;
	for (const struct dirent *entry; rc == 0 && (entry = readdir(folder));)
		rc = consider(run, entry->d_name, err);
	closedir(folder);
	if (rc == 0 && run->file_count)
		share_out_files(run);
	return rc;
}

/* ---- following a port ---- */

static int seek_record(const struct run *run, struct port *port, uint64_t record, gpujob_error *err)
{
	port->at = record;
	port->present = false;
	if (record == port->records)
		return 0;
	const struct data_file *file = port->open && port->open->first <= record ? port->open : port->files;
	while (record >= file->first + file->records)
		file++;
	if (file != port->open) {
		input_close(&port->input);
		port->open = NULL;
		int rc = input_open(data_path(run, file->port, file->index).text, &port->input, err);
		if (rc < 0)
			return rc;
		port->open = file;
	}
	int rc = input_read(&port->input, (record - file->first) * record_bytes(port), &port->header,
			    sizeof port->header, err);
	if (rc == 0 && port->header.packets && port->header.version != 2)
		return fail(err, -EINVAL,
			    "%s: is damaged, or does not fit its master file: record %" PRIu64
			    " has no header",
			    port->input.name.text, record - file->first);
	return rc;
}

static int out_of_order(const struct port *port, gpujob_error *err)
{
	return fail(err, -EINVAL, "%s: is damaged: frame number %" PRIu64 " is out of order",
		    port->input.name.text, port->header.number);
}

static int advance(const struct run *run, struct port *port, gpujob_error *err)
{
	uint64_t before = port->header.number;
	int rc = seek_record(run, port, port->at + 1, err);
	if (rc < 0 || port->at == port->records)
		return rc;
	return port->header.number <= before || port->header.number > run->last_number
		       ? out_of_order(port, err)
		       : 0;
}

/* Goes to the first record whose number is at least `number`. */
static int seek_number(const struct run *run, struct port *port, uint64_t number, gpujob_error *err)
{
	uint64_t low = 0, high = number > run->first_number ? port->records : 0;
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		int rc = seek_record(run, port, middle, err);
		if (rc < 0)
			return rc;
		if (port->header.number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return seek_record(run, port, low, err);
}

static bool has_packet(const struct port *port, uint64_t packet)
{
	return port->present && port->header.caught[packet / 8] >> packet % 8 & 1;
}

/* Counts the port's packets that `part` lacks. If there is a `to`, marks their rows in it. */
static uint64_t lost_packets(const struct run *run, const struct port *port, struct window part, uint16_t *to)
{
	const struct sls_detector *detector = &run->master.detector;
	struct window both = window_overlap(port->stored, part);
	uint64_t rows = sls_packet_rows(detector), top = both.top - port->place.top, lost = 0;
	for (uint64_t packet = top / rows; both.rows && packet * rows < top + both.rows; packet++) {
		if (has_packet(port, packet))
			continue;
		lost++;
		if (to)
			window_fill(to, part, sls_packet(detector, port->place, packet), LOST_WORD & 0xFF,
				    sizeof *to);
	}
	return lost;
}

/* ---- the reader ---- */

static int run_next(struct reader *reader, struct window window, struct frame_tag *tag, gpujob_error *err)
{
	struct run *run = (struct run *)reader;
	struct port *const end = run->ports + run->port_count;
	uint64_t least = UINT64_MAX;
	bool more = false;
	for (struct port *port = run->ports; port < end; port++) {
		int rc = port->present ? advance(run, port, err) : 0;
		if (rc < 0)
			return rc;
		if (port->at < port->records) {
			least = MIN(least, port->header.number);
			more = true;
		}
	}
	if (!more)
		return 0;

	*tag = (struct frame_tag){ .number = run->dense ? run->first_number + run->taken : least };
	run->taken++;
	for (struct port *port = run->ports; port < end; port++) {
		if (port->at < port->records && port->header.number < tag->number)
			return out_of_order(port, err);
		port->present = port->at < port->records && port->header.number == tag->number;
		if (port->present && port->header.packets) {
			tag->bunch_id = port->header.bunch_id;
			tag->cell = sls_cell(&run->master.detector, port->header.daq_info);
		}
		tag->missing_packets += lost_packets(run, port, window, NULL);
	}
	return 1;
}

static int run_copy(struct reader *reader, struct window part, uint16_t *to, gpujob_error *err)
{
	const struct run *run = (struct run *)reader;
	for (const struct port *port = run->ports; port < run->ports + run->port_count; port++) {
		if (port->present) {
			uint64_t record = (port->at - port->open->first) * record_bytes(port);
			int rc = input_read_window(&port->input, record + sizeof port->header, port->stored,
						   to, part, err);
			if (rc < 0)
				return rc;
		}
		lost_packets(run, port, part, to);
	}
	return 0;
}

static int run_skip(struct reader *reader, uint64_t count, gpujob_error *err)
{
	struct run *run = (struct run *)reader;
	int rc = 0;
	run->taken = count;
	for (uint64_t i = 0; i < run->port_count && rc == 0; i++)
		rc = seek_number(run, &run->ports[i], run->first_number + count, err);
	return rc;
}

static void run_close(struct reader *reader)
{
	struct run *run = (struct run *)reader;
	for (uint64_t i = 0; i < run->port_count; i++)
		input_close(&run->ports[i].input);
	free(run->files);
	free(run);
}

static int find_ends(struct run *run, gpujob_error *err)
{
	bool any = false;
	run->first_number = UINT64_MAX;
	for (struct port *port = run->ports; port < run->ports + run->port_count; port++) {
		if (!port->records) {
			if (port->stored.rows)
				notes_add(run->notes, "%s: port %td has no frames, so its pixels are masked",
					  run->name.text, port - run->ports);
			continue;
		}
		int rc = seek_record(run, port, port->records - 1, err);
		uint64_t last = port->header.number;
		if (rc == 0)
			rc = seek_record(run, port, 0, err);
		if (rc == 0 && (last < port->header.number || last - port->header.number < port->records - 1))
			rc = out_of_order(port, err);
		if (rc < 0)
			return rc;
		run->first_number = MIN(run->first_number, port->header.number);
		run->last_number = MAX(run->last_number, last);
		run->reader.info.hg0 |= !run->master.detector.moench && port->header.daq_info & SLS_DAQ_HG0;
		/* The detector's simulator leaves the DAQ info 0. */
		if (!run->reader.info.cell && port->header.daq_info)
			run->reader.info.cell = sls_cell(&run->master.detector, port->header.daq_info);
		any = true;
	}
	if (!any)
		return fail(err, -ENODATA, "%s: has no frames: data files such as %s are missing or empty",
			    run->name.text, path_label(data_path(run, 0, 0).text + strlen(run->folder)).text);
	return 0;
}

static int count_frames(struct run *run, gpujob_error *err)
{
	const struct sls_master *master = &run->master;
	uint64_t *count = &run->reader.info.count, span = run->last_number - run->first_number;
	int rc = 0;
	run->dense = span < MIN(master->total_frames, UINT32_MAX);
	if (run->dense) {
		*count = span + 1;
		run->reader.skip = run_skip;
	} else {
		struct frame_tag tag;
		while ((rc = run_next(&run->reader, (struct window){ 0 }, &tag, err)) > 0)
			++*count;
	}
	if (*count < master->total_frames)
		notes_add(run->notes,
			  "%s: %" PRIu64 " frames were asked of the detector, but the files have %" PRIu64,
			  run->name.text, master->total_frames, *count);
	if (master->module_rows && master->module_rows < MODULE_ROWS && !master->detector.moench)
		notes_add(run->notes,
			  "%s: only %" PRIu64 " rows of a module were read out; the others count as lost",
			  run->name.text, master->module_rows);
	return rc < 0 ? rc : run_skip(&run->reader, 0, err);
}

static int read_master(const struct reader_request *request, struct sls_master *master, gpujob_error *err)
{
	const struct input *input = request->input;
	if (path_ends_with(request->path, ".raw") && !strstr(basename(request->path), "_master_"))
		return fail(err, -EINVAL,
			    "%s: name the master file of this run instead, NAME_master_INDEX.json",
			    input->name.text);
	void *text = NULL;
	gpujob_error cause;
	int rc = input_read_all(input, SLS_MASTER_MAX_BYTES, &text, err);
	if (rc == 0 && (rc = sls_master_parse(text, input->size, master, &cause)) < 0)
		fail(err, rc, "%s: %s", input->name.text, cause.message);
	free(text);
	return rc;
}

int sls_run_open(const struct reader_request *request, struct reader **out, gpujob_error *err)
{
	struct sls_master master;
	int rc = read_master(request, &master, err);
	if (rc != 0)
		return rc;
	const struct sls_detector *detector = &master.detector;
	struct run *run = calloc(1, sizeof *run + sls_ports(detector) * sizeof *run->ports);
	if (!run)
		return fail(err, -ENOMEM, "no memory for a frame source");
	run->reader = (struct reader){
		.info = { .detector = detector->whole,
			  .window = master.window,
			  .moench = detector->moench,
			  .exposure = master.exposure },
		.numbered = true,
		.next = run_next,
		.copy = run_copy,
		.close = run_close,
	};
	run->master = master;
	run->notes = request->notes;
	run->name = request->input->name;
	run->port_count = sls_ports(detector);
	for (uint64_t i = 0; i < run->port_count; i++) {
		struct window place = grid_cell(detector->whole, detector->port, i);
		run->ports[i] = (struct port){ place, window_overlap(place, master.window), .input.fd = -1 };
	}
	*out = &run->reader;

	rc = split_name(run, request->path, err);
	if (rc == 0)
		rc = find_files(run, err);
	if (rc == 0)
		rc = find_ends(run, err);
	return rc < 0 ? rc : count_frames(run, err);
}
