#include "client/formats/npy_header.h"

#include "proto/error.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

static const char magic[6] = { '\x93', 'N', 'U', 'M', 'P', 'Y' };
enum { LONGEST_HEADER = 1 << 20 };

struct parser {
	const char *at; /* in text that ends with a zero byte */
	const char *file;
	gpujob_error *err;
};

static int damaged(const struct parser *parser, const char *what)
{
	return fail(parser->err, -EINVAL, "%s: the .npy header is damaged: %s", parser->file, what);
}

static void skip_space(struct parser *parser)
{
	parser->at += strspn(parser->at, " \t\r\n");
}

static bool take(struct parser *parser, const char *token)
{
	skip_space(parser);
	if (strncmp(parser->at, token, strlen(token)) != 0)
		return false;
	parser->at += strlen(token);
	return true;
}

static bool take_string(struct parser *parser, char *to, size_t room)
{
	if (!take(parser, "'") && !take(parser, "\""))
		return false;
	const char *end = strchr(parser->at, parser->at[-1]);
	if (!end)
		return false;
	snprintf(to, room, "%.*s", (int)(end - parser->at), parser->at);
	parser->at = end + 1;
	return true;
}

static int unsupported(const struct parser *parser, const char *kind, const char *descr)
{
	return fail(parser->err, -ENOTSUP,
		    "%s: %s types (%s) are not supported; save a plain array of numbers", parser->file, kind,
		    descr);
}

static int parse_descr(struct parser *parser, struct npy_header *header)
{
	char descr[32], known[8];
	if (take(parser, "[") || take(parser, "{") || take(parser, "("))
		return unsupported(parser, "structured", "records with fields");
	if (!take_string(parser, descr, sizeof descr) || !descr[0])
		return damaged(parser, "'descr' is not a type");

	const char *code = descr + (strchr("<>|=", descr[0]) ? 1 : 0);
	header->big_endian = descr[0] == '>';
	for (enum element type = 0; type < ELEMENT_COUNT; type++) {
		snprintf(known, sizeof known, "%c%u", elements[type].kind, elements[type].size);
		if (strcmp(code, known) == 0) {
			header->layout.type = type;
			return 0;
		}
	}
	switch (code[0]) {
	case 'O':
		return unsupported(parser, "object", descr);
	case 'V':
		return unsupported(parser, "structured", descr);
	case 'S':
	case 'U':
		return unsupported(parser, "string", descr);
	case 'M':
	case 'm':
		return unsupported(parser, "date and time", descr);
	default:
		return unsupported(parser, "unknown or extended", descr);
	}
}

static int parse_order(struct parser *parser, struct npy_header *header)
{
	header->fortran_order = take(parser, "True");
	if (!header->fortran_order && !take(parser, "False"))
		return damaged(parser, "'fortran_order' is neither True nor False");
	return 0;
}

static int parse_shape(struct parser *parser, struct npy_header *header)
{
	struct layout *layout = &header->layout;
	if (!take(parser, "("))
		return damaged(parser, "'shape' is not a tuple");
	for (bool separated = true; !take(parser, ")"); separated = take(parser, ",")) {
		if (!separated || !isdigit((unsigned char)*parser->at))
			return damaged(parser, "'shape' is not a tuple of whole numbers");
		if (layout->rank == ARRAY_MAX_RANK)
			return fail(parser->err, -ENOTSUP, "%s: has more than %d axes", parser->file,
				    ARRAY_MAX_RANK);
		char *end; /* a number that is too large saturates, and then fails layout_fits() */
		layout->shape[layout->rank++] = strtoull(parser->at, &end, 10);
		parser->at = end + (*end == 'L'); /* Python 2 wrote that */
	}
	return 0;
}

static int parse_dictionary(struct parser *parser, struct npy_header *header)
{
	static const struct {
		const char *name;
		int (*parse)(struct parser *, struct npy_header *);
	} keys[] = { { "descr", parse_descr }, { "fortran_order", parse_order }, { "shape", parse_shape } };
	enum { KEYS = sizeof keys / sizeof *keys };

	unsigned seen = 0;
	if (!take(parser, "{"))
		return damaged(parser, "it is not a dictionary");
	for (bool separated = true; !take(parser, "}"); separated = take(parser, ",")) {
		char name[32];
		if (!separated || !take_string(parser, name, sizeof name) || !take(parser, ":"))
			return damaged(parser, "it is not a dictionary");
		unsigned key = 0;
		while (key < KEYS && strcmp(name, keys[key].name) != 0)
			key++;
		if (key == KEYS || seen & 1U << key)
			return damaged(parser, "a key is unknown or repeated");
		seen |= 1U << key;
		int rc = keys[key].parse(parser, header);
		if (rc < 0)
			return rc;
	}
	return seen == (1U << KEYS) - 1 ? 0 : damaged(parser, "it lacks 'descr', 'fortran_order' or 'shape'");
}

static int read_dictionary(const struct input *input, struct npy_header *header, gpujob_error *err)
{
	const char *name = input->name.text;
	unsigned version = input->start[6], length_size = version == 1 ? 2 : 4;
	uint64_t text_offset = sizeof input->start + length_size;
	if (input->size < text_offset)
		return fail(err, -ENODATA, "%s: truncated inside its .npy header", name);
	if (version < 1 || version > 3)
		return fail(err, -ENOTSUP, "%s: is .npy version %u; only 1 to 3 are supported", name,
			    version);

	uint32_t length = 0;
	int rc = input_read(input, sizeof input->start, &length, length_size, err);
	if (rc < 0)
		return rc;
	struct parser parser = { .file = name, .err = err };
	header->data_offset = text_offset + length;
	if (length > LONGEST_HEADER)
		return damaged(&parser, "it is longer than 1 MiB");
	if (header->data_offset > input->size)
		return fail(err, -ENODATA, "%s: truncated inside its .npy header", name);

	char *text = calloc(length + 1, 1);
	if (!text)
		return fail(err, -ENOMEM, "%s: no memory for the .npy header", name);
	parser.at = text;
	rc = input_read(input, text_offset, text, length, err);
	if (rc == 0)
		rc = parse_dictionary(&parser, header);
	free(text);
	return rc;
}

bool npy_has_magic(const struct input *input)
{
	return memcmp(input->start, magic, input->size < sizeof magic ? input->size : sizeof magic) == 0;
}

int npy_header_read(const struct input *input, struct npy_header *out, gpujob_error *err)
{
	const char *name = input->name.text;
	if (!npy_has_magic(input))
		return input_explain(
			input, fail(err, -EINVAL, "%s: is not a .npy file: it lacks NumPy's header", name),
			err);

	struct npy_header header = { 0 };
	int rc = read_dictionary(input, &header, err);
	if (rc < 0)
		return rc;
	if (!layout_fits(&header.layout))
		return fail(err, -EOVERFLOW, "%s: the size of %s overflows", name,
			    layout_text(&header.layout).text);
	uint64_t needed = layout_bytes(&header.layout), present = input->size - header.data_offset;
	if (present < needed)
		return fail(err, -ENODATA,
			    "%s: truncated: %s needs %" PRIu64 " bytes of data, and has %" PRIu64, name,
			    layout_text(&header.layout).text, needed, present);
	*out = header;
	return 0;
}

size_t npy_header_format(const struct layout *layout, size_t least, char header[NPY_HEADER_ROOM])
{
	enum { TEXT_OFFSET = 10, ALIGNMENT = 64 };
	const struct element_info *element = &elements[layout->type];
	char *end = header + TEXT_OFFSET;
	end += sprintf(end, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (",
		       element->size == 1 ? '|' : '<', element->kind, element->size);
	for (unsigned axis = 0; axis < layout->rank; axis++)
		end += sprintf(end, "%s%" PRIu64, axis ? ", " : "", layout->shape[axis]);
	end += sprintf(end, "%s), }", layout->rank == 1 ? "," : "");
	while ((end + 1 - header) % ALIGNMENT || (size_t)(end + 1 - header) < least)
		*end++ = ' ';
	*end++ = '\n';

	uint16_t length = (uint16_t)(end - header - TEXT_OFFSET);
	memcpy(header, magic, sizeof magic);
	header[6] = 1;
	header[7] = 0;
	memcpy(header + 8, &length, sizeof length);
	return (size_t)(end - header);
}
