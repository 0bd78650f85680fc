#include "client/gpuctl/cms/source.h"

#include "client/formats/npy.h"
#include "client/gpuctl/text.h"
#include "proto/error.h"
#include "proto/minmax.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

static int map_file(const char *path, struct mapped_file *file, gpujob_error *err)
{
	int rc = input_open(path, &file->input, err);
	if (rc < 0)
		return rc;
	void *bytes = mmap(NULL, file->input.size, PROT_READ, MAP_PRIVATE, file->input.fd, 0);
	if (bytes == MAP_FAILED)
		rc = fail(err, last_error(), "%s: cannot be read: %s", file->input.name.text,
			  strerror(errno));
	else
		file->bytes = bytes;
	input_close(&file->input);
	return rc;
}

static void unmap_file(const struct mapped_file *file)
{
	if (file->bytes)
		munmap(file->bytes, file->input.size);
}

/* What a list of integers must hold. */
struct integers {
	enum element type; /* u8 or u32 */
	uint32_t most;
	const char *what;
};

static int narrow(const char *name, const struct array *from, struct integers rule, void *to,
		  gpujob_error *err)
{
	uint64_t count = layout_count(&from->layout);
	if (from->layout.rank > 1 || (count && !strchr("ui", elements[from->layout.type].kind)))
		return fail(err, -EINVAL, "%s: is %s, but %s are a list of integers", name,
			    layout_text(&from->layout).text, rule.what);
	for (uint64_t i = 0; i < count; i++) {
		double value = element_value(from->layout.type, from->data, i);
		if (value < 0 || value > rule.most)
			return fail(err, -EINVAL, "%s: element %" PRIu64 " is %.0f, but %s are 0 to %" PRIu32,
				    name, i, value, rule.what, rule.most);
		if (rule.type == ELEMENT_U8)
			((uint8_t *)to)[i] = (uint8_t)value;
		else
			((uint32_t *)to)[i] = (uint32_t)value;
	}
	return 0;
}

/* Takes any integer type, since NumPy's default is i64. The caller frees *out whatever the result. */
static int load_integers(const char *path, struct integers rule, struct array *out, gpujob_error *err)
{
	struct array given;
	int rc = npy_load(path, &given, err);
	if (rc < 0)
		return rc;
	out->layout = (struct layout){ rule.type, 1, { layout_count(&given.layout) } };
	out->data = calloc(1, layout_bytes(&out->layout) + 1);
	rc = out->data ? narrow(path_label(path).text, &given, rule, out->data, err)
		       : fail(err, -ENOMEM, "no memory for the %s", rule.what);
	array_free(&given);
	return rc;
}

static int mark_bad_slots(struct source *source, const char *path, gpujob_error *err)
{
	struct array slots = { 0 };
	int rc = load_integers(path, (struct integers){ ELEMENT_U32, CMS_MAP_SLOTS - 1, "slots" }, &slots,
			       err);
	source->map.bad = source->bad = memcpy(must(malloc(CMS_MAP_SLOTS)), source->map.bad, CMS_MAP_SLOTS);
	for (uint64_t i = 0; rc == 0 && i < slots.layout.shape[0]; i++)
		source->bad[((const uint32_t *)slots.data)[i]] = 1;
	array_free(&slots);
	return rc;
}

static int open_arrays(struct source *source, const struct source_files *files, gpujob_error *err)
{
	int rc = load_integers(files->words, (struct integers){ ELEMENT_U32, UINT32_MAX, "words" },
			       &source->words, err);
	if (rc == 0)
		rc = load_integers(files->feds,
				   (struct integers){ ELEMENT_U8, UINT8_MAX, "FED numbers (ids less 1200)" },
				   &source->feds, err);
	if (rc < 0)
		return rc;
	uint64_t count = source->words.layout.shape[0], feds = source->feds.layout.shape[0];
	if (count % 2)
		return fail(err, -EINVAL,
			    "%s: has an odd number of words, %" PRIu64
			    "; pad each FED's to whole pairs with a 0",
			    path_label(files->words).text, count);
	if (feds != count / 2)
		return fail(err, -EINVAL,
			    "%s: has %" PRIu64 " FED numbers, but %" PRIu64 " words need %" PRIu64
			    ", one for each pair",
			    path_label(files->feds).text, feds, count, count / 2);
	source->event = (struct cms_event){ source->words.data, source->feds.data, count };
	return 0;
}

static int load_fed_list(const char *path, struct cms_fed_list *list, gpujob_error *err)
{
	struct mapped_file file = { 0 };
	int rc = map_file(path, &file, err);
	if (rc == 0)
		rc = input_explain(
			&file.input,
			cms_fed_list_parse(file.input.name.text, file.bytes, file.input.size, list, err),
			err);
	unmap_file(&file);
	return rc;
}

static int open_raw(struct source *source, const struct source_files *files, gpujob_error *err)
{
	const struct input *input = &source->raw_file.input;
	source->list = cms_all_feds();
	int rc = files->fed_ids ? load_fed_list(files->fed_ids, &source->list, err) : 0;
	if (rc == 0)
		rc = map_file(files->raw, &source->raw_file, err);
	if (rc < 0)
		return rc;
	source->raw = (struct cms_raw){
		.name = input->name.text, source->raw_file.bytes, input->size, &source->list
	};
	struct cms_raw survey = source->raw;
	for (uint64_t words; (rc = cms_raw_next(&survey, &(struct cms_sink){ 0 }, &words, err)) > 0;) {
		source->total_words += words;
		source->most_words = MAX(source->most_words, words);
	}
	source->events = survey.events;
	return input_explain(input, rc, err);
}

int source_open(struct source *source, const struct source_files *files, gpujob_error *err)
{
	const struct input *input = &source->map_file.input;
	struct cms_dump dump;
	int rc = map_file(files->map, &source->map_file, err);
	if (rc < 0)
		return rc;
	rc = cms_dump_parse(input->name.text, source->map_file.bytes, input->size, &dump, err);
	if (rc < 0)
		return input_explain(input, rc, err);
	source->map = dump.map;
	source->event = dump.event;

	if (files->bad_slots)
		rc = mark_bad_slots(source, files->bad_slots, err);
	if (rc == 0 && files->raw)
		return open_raw(source, files, err);
	if (rc == 0 && files->words)
		rc = open_arrays(source, files, err);
	if (rc == 0 && !source->event.words)
		return fail(err, -EINVAL,
			    "%s: is a cabling map without an event; add --raw, or --words and --feds",
			    input->name.text);
	source->events = 1;
	source->total_words = source->most_words = source->event.count;
	return rc;
}

int source_next(struct source *source, const struct cms_sink *sink, uint64_t *words, gpujob_error *err)
{
	if (source->raw.bytes) {
		int rc = cms_raw_next(&source->raw, sink, words, err);
		if (rc == 0)
			return fail(err, -ESTALE, "%s: changed while it was being read", source->raw.name);
		return MIN(rc, 0);
	}
	*words = source->event.count;
	memcpy(sink->words, source->event.words, *words * sizeof *sink->words);
	memcpy(sink->feds, source->event.feds, *words / 2);
	return 0;
}

void source_close(struct source *source)
{
	unmap_file(&source->map_file);
	unmap_file(&source->raw_file);
	array_free(&source->words);
	array_free(&source->feds);
	free(source->bad);
}
