#include "client/formats/sls.h"

#include "proto/error.h"
#include "proto/utf8.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { TYPE_JUNGFRAU = 3, TYPE_MOENCH = 5, MASK_PACKETS = 512, LARGEST_SIDE = 65535 };

/* Numbers are read as reals, since some of slsReceiver's are beyond jansson's integers. */
static json_t *load(const char *text, size_t size, json_error_t *error)
{
	return json_loadb(text, size, JSON_DECODE_INT_AS_REAL, error);
}

/* Unless `value` is a whole number from 0 to 2^53, gives `otherwise`. */
static uint64_t count_or(const json_t *value, uint64_t otherwise)
{
	double number = json_number_value(value);
	bool whole = json_is_number(value) && number >= 0 && number <= 0x1p53 && number == floor(number);
	return whole ? (uint64_t)number : otherwise;
}

static uint64_t count_at(const json_t *object, const char *key, uint64_t otherwise)
{
	return count_or(json_object_get(object, key), otherwise);
}

/* {"x": columns, "y": rows} or [columns, rows] */
static int read_pair(const json_t *object, const char *key, struct frame_shape *out, gpujob_error *err)
{
	const json_t *pair = json_object_get(object, key);
	if (json_array_size(pair) == 2)
		*out = (struct frame_shape){ count_or(json_array_get(pair, 1), 0),
					     count_or(json_array_get(pair, 0), 0) };
	else
		*out = (struct frame_shape){ count_at(pair, "y", 0), count_at(pair, "x", 0) };
	if (!out->rows || !out->columns || out->rows > LARGEST_SIDE || out->columns > LARGEST_SIDE)
		return fail(err, -EINVAL, "\"%s\" is missing, or is not two numbers from 1 to %d", key,
			    LARGEST_SIDE);
	return 0;
}

static int read_detector(const json_t *object, const char *grid_key, const char *port_key,
			 struct sls_detector *detector, gpujob_error *err)
{
	struct frame_shape grid, *port = &detector->port;
	int rc = read_pair(object, grid_key, &grid, err);
	if (rc == 0)
		rc = read_pair(object, port_key, port, err);
	if (rc < 0)
		return rc;
	uint64_t packet_rows = sls_packet_rows(detector);
	if (grid.rows * grid.columns > SLS_MAX_PORTS)
		return fail(err, -EINVAL, "\"%s\" has more than %d ports", grid_key, SLS_MAX_PORTS);
	if (port->rows % packet_rows || port->rows / packet_rows > MASK_PACKETS)
		return fail(err, -EINVAL,
			    "\"%s\" has %" PRIu64 " rows, which are not 1 to %d packets of %" PRIu64,
			    port_key, port->rows, MASK_PACKETS, packet_rows);
	detector->whole = (struct frame_shape){ grid.rows * port->rows, grid.columns * port->columns };
	return frame_shape_check(detector->whole, err);
}

static int check_size(uint64_t bytes, struct frame_shape port, gpujob_error *err)
{
	if (bytes != port.rows * port.columns * sizeof(uint16_t))
		return fail(err, -EINVAL,
			    "an image of %" PRIu64 " bytes is not %" PRIu64 "x%" PRIu64 " pixels of 16 bits",
			    bytes, port.rows, port.columns);
	return 0;
}

/* ---- the master file ---- */

static void trim(const char **start, const char **end)
{
	while (*start < *end && isspace((unsigned char)**start))
		++*start;
	while (*start < *end && isspace((unsigned char)(*end)[-1]))
		--*end;
}

/* Turns lines of "key : value" into the object that a later version would have written. */
static json_t *load_lines(const char *text, size_t size)
{
	json_t *object = json_object();
	for (const char *line = text, *last = text + size, *end; line < last; line = end + (end < last)) {
		end = memchr(line, '\n', (size_t)(last - line));
		end = end ? end : last;
		const char *key_end = memchr(line, ':', (size_t)(end - line));
		if (!key_end)
			continue;
		const char *value = key_end + 1, *value_end = end;
		trim(&line, &key_end);
		trim(&value, &value_end);
		size_t length = (size_t)(value_end - value);
		if (length > strlen(" bytes") &&
		    memcmp(value_end - strlen(" bytes"), " bytes", strlen(" bytes")) == 0)
			length -= strlen(" bytes");
		char key[64];
		snprintf(key, sizeof key, "%.*s", (int)(key_end - line), line);
		if (json_object_get(object, key))
			continue; /* the list of a frame header's fields has a "Detector Type" too */
		json_t *parsed = json_loadb(value, length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
		json_object_set_new(object, key, parsed ? parsed : json_stringn(value, length));
	}
	return object;
}

/* Narrows one axis to the inclusive range that the ROI gives for it, if it gives one. */
static bool read_range(const json_t *roi, const char *min_key, const char *max_key, uint64_t *start,
		       uint64_t *length)
{
	const json_t *min = json_object_get(roi, min_key), *max = json_object_get(roi, max_key);
	if (json_number_value(min) == -1 || json_number_value(min) == UINT32_MAX)
		return true;
	uint64_t first = count_or(min, UINT64_MAX), last = count_or(max, UINT64_MAX);
	if (first > last || last >= *length)
		return false;
	*start = first;
	*length = last - first + 1;
	return true;
}

static int read_roi(const json_t *object, struct sls_master *master, gpujob_error *err)
{
	const json_t *list = json_object_get(object, "Receiver Rois");
	const json_t *roi =
		json_is_array(list) ? json_array_get(list, 0) : json_object_get(object, "Receiver Roi");
	struct window *window = &master->window;
	*window = window_of(master->detector.whole);
	if (json_array_size(list) > 1)
		return fail(err, -ENOTSUP, "has %zu regions of interest; only runs with one can be read",
			    json_array_size(list));
	if (roi && !(read_range(roi, "xmin", "xmax", &window->left, &window->columns) &&
		     read_range(roi, "ymin", "ymax", &window->top, &window->rows)))
		return fail(err, -EINVAL, "its region of interest is not a rectangle within the detector");
	return 0;
}

/* Such as "10us". 0 for anything else. */
static double seconds(const char *text)
{
	static const char *const units[] = { "s", "ms", "us", "ns" };
	char *unit;
	double value = strtod(text ? text : "", &unit);
	for (int i = 0; value > 0 && isfinite(value) && i < 4; i++)
		if (strcmp(unit, units[i]) == 0)
			return value / pow(1000, i);
	return 0;
}

static int read_master(const json_t *object, struct sls_master *master, gpujob_error *err)
{
	const char *type = json_string_value(json_object_get(object, "Detector Type"));
	if (!type)
		return fail(err, -EINVAL, "is not an slsReceiver master file: it has no \"Detector Type\"");
	master->detector.moench = strcasecmp(type, "Moench") == 0;
	if (!master->detector.moench && strcasecmp(type, "Jungfrau") != 0)
		return fail(err, -ENOTSUP,
			    "is from a detector of type %.40s; only Jungfrau and Moench can be read", type);
	int rc = read_detector(object, "Geometry", "Pixels", &master->detector, err);
	if (rc == 0)
		rc = check_size(count_at(object, "Image Size in bytes", count_at(object, "Image Size", 0)),
				master->detector.port, err);
	master->total_frames = count_at(object, "Total Frames", 0);
	master->module_rows = count_at(object, "Number of rows", 0);
	const json_t *exposure = json_object_get(object, "Exptime");
	master->exposure =
		seconds(json_string_value(exposure ? exposure : json_object_get(object, "Exposure Time")));
	return rc < 0 ? rc : read_roi(object, master, err);
}

int sls_master_parse(const void *bytes, size_t size, struct sls_master *out, gpujob_error *err)
{
	const char *text = bytes, *end = text + size;
	text += byte_order_mark_size(text, size);
	trim(&text, &end);
	size = (size_t)(end - text);
	if (memchr(text, '\0', size))
		return fail(err, -EINVAL,
			    "is not a master file in UTF-8 text; name the one that slsReceiver wrote");

	json_error_t error = { .text = "no memory" };
	json_t *object = size && *text == '{' ? load(text, size, &error) : load_lines(text, size);
	if (!object)
		return fail(err, -EINVAL, "is damaged or truncated: line %d: %.100s", error.line, error.text);
	struct sls_master master = { 0 };
	int rc = read_master(object, &master, err);
	json_decref(object);
	if (rc == 0)
		*out = master;
	return rc;
}

/* ---- the stream ---- */

/* All 64 bits of the number after `quoted_key`, which a real cannot hold. */
static uint64_t exact_count(const char *text, size_t size, const char *quoted_key)
{
	const char *at = memmem(text, size, quoted_key, strlen(quoted_key)), *end = text + size;
	if (!at)
		return 0;
	uint64_t value = 0;
	for (at += strlen(quoted_key); at < end && (*at == ':' || isspace((unsigned char)*at));)
		at++;
	while (at < end && isdigit((unsigned char)*at))
		value = value * 10 + (uint64_t)(*at++ - '0');
	return value;
}

static int read_header(const json_t *object, struct sls_header *header, gpujob_error *err)
{
	static const char *const types[] = { "Generic",  "Eiger",         "Gotthard",
					     "Jungfrau", "ChipTestBoard", "Moench",
					     "Mythen3",  "Gotthard2",     "Xilinx_ChipTestBoard" };
	uint64_t data = count_at(object, "data", UINT64_MAX), type = count_at(object, "detType", 0);
	header->end = data == 0;
	if (header->end)
		return 0;
	if (data != 1 || count_at(object, "jsonversion", 0) != 5 ||
	    !json_is_number(json_object_get(object, "frameNumber")))
		return fail(err, -EINVAL, "is not an slsReceiver stream of jsonversion 5");
	if (type != TYPE_JUNGFRAU && type != TYPE_MOENCH)
		return fail(err, -ENOTSUP,
			    "is from a detector of type %s; only Jungfrau and Moench can be read",
			    type < sizeof types / sizeof *types ? types[type] : "unknown");

	struct sls_detector *detector = &header->detector;
	detector->moench = type == TYPE_MOENCH;
	int rc = read_detector(object, "detshape", "shape", detector, err);
	if (rc < 0)
		return rc;
	uint64_t down = detector->whole.rows / detector->port.rows;
	uint64_t row = count_at(object, "row", 0), column = count_at(object, "column", 0);
	if (sls_ports(detector) > 1 && (row >= down || column >= sls_ports(detector) / down))
		return fail(err, -EINVAL, "a port's \"row\" and \"column\" lie outside \"detshape\"");
	header->port = sls_ports(detector) > 1 ? column * down + row : 0;
	header->packets = count_at(object, "packetNumber", 0);
	header->daq_info = (uint32_t)count_at(object, "detSpec3", 0);
	return check_size(count_at(object, "size", 0), detector->port, err);
}

int sls_header_parse(const void *bytes, size_t size, struct sls_header *out, gpujob_error *err)
{
	json_t *object = load(bytes, size, NULL);
	struct sls_header header = { 0 };
	int rc = read_header(object, &header, err);
	json_decref(object);
	if (rc < 0)
		return rc;
	header.number = exact_count(bytes, size, "\"frameNumber\"");
	header.bunch_id = exact_count(bytes, size, "\"detSpec1\"");
	*out = header;
	return 0;
}

size_t sls_header_format(const struct sls_header *header, uint64_t index, char text[SLS_HEADER_ROOM])
{
	struct frame_shape shape = header->detector.port;
	int data = !header->end, type = header->detector.moench ? TYPE_MOENCH : TYPE_JUNGFRAU;
	return (size_t)snprintf(
		text, SLS_HEADER_ROOM,
		"{\"jsonversion\":5, \"bitmode\":%d, \"fileIndex\":0, \"detshape\":[%d, %d], "
		"\"shape\":[%" PRIu64 ", %" PRIu64 "], \"size\":%" PRIu64 ", \"acqIndex\":%" PRIu64
		", \"frameIndex\":%" PRIu64
		", \"progress\":0, \"fname\":\"\", \"data\":%d, \"completeImage\":%d, "
		"\"frameNumber\":%" PRIu64 ", \"expLength\":0, \"packetNumber\":%" PRIu64
		", \"detSpec1\":%" PRIu64 ", \"timestamp\":0, \"modId\":0, \"row\":0, \"column\":0, "
		"\"detSpec2\":0, \"detSpec3\":%" PRIu32
		", \"detSpec4\":0, \"detType\":%d, \"version\":%d, \"flipRows\":0, \"quad\":0, "
		"\"rx_roi\":[0, %" PRIu64 ", 0, %" PRIu64 "]}",
		16 * data, data, data, shape.columns, shape.rows,
		shape.rows * shape.columns * sizeof(uint16_t), header->number, index, data, data,
		header->number, header->packets, header->bunch_id, header->daq_info, type * data, 2 * data,
		shape.columns - (uint64_t)data, shape.rows - (uint64_t)data);
}
