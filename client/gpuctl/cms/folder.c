#include "client/gpuctl/cms/folder.h"

#include "client/formats/npy.h"
#include "client/gpuctl/text.h"
#include "proto/error.h"

#include <limits.h>
#include <stdlib.h>

static const struct array_file {
	const char *name;
	enum element type;
	enum event_array array;
} array_files[FOLDER_ARRAYS] = {
	{ "xx", ELEMENT_U16, ARRAY_XX },           { "yy", ELEMENT_U16, ARRAY_YY },
	{ "adc", ELEMENT_U16, ARRAY_ADC },         { "moduleInd", ELEMENT_U16, ARRAY_MODULE },
	{ "digi", ELEMENT_U32, ARRAY_DIGI },       { "rawIdArr", ELEMENT_U32, ARRAY_RAW_ID },
	{ "cluster", ELEMENT_I32, ARRAY_CLUSTER },
};

enum { LIST_ERRORS, LIST_FRAMING, LIST_EVENTS };
static const struct list_file {
	const char *name;
	enum element type;
	unsigned columns;
} list_files[FOLDER_LISTS] = {
	[LIST_ERRORS] = { "err", ELEMENT_U32, 4 },
	[LIST_FRAMING] = { "framing", ELEMENT_U64, 4 },
	[LIST_EVENTS] = { "events", ELEMENT_U64, sizeof(struct event_counts) / sizeof(uint64_t) },
};

static int start_file(const struct folder *folder, const char *name, const struct output_options *options,
		      struct output **out, gpujob_error *err)
{
	char path[PATH_MAX + 32]; /* a path that is cut short here is too long anyway */
	snprintf(path, sizeof path, "%s/%s.npy", folder->path, name);
	return output_new(path, options, out, err);
}

int folder_open(struct folder *folder, const struct output_options *options, const struct source *source,
		bool clusters, gpujob_error *err)
{
	int rc = folder->made = output_make_folder(folder->path, err);
	folder->words_left = source->total_words;
	for (size_t i = 0; i < FOLDER_ARRAYS && rc >= 0; i++) {
		const struct array_file *file = &array_files[i];
		if (file->array == ARRAY_CLUSTER && !clusters)
			continue;
		rc = start_file(folder, file->name, options, &folder->arrays[i], err);
		if (rc == 0)
			rc = npy_write_header(folder->arrays[i],
					      &(struct layout){ file->type, 1, { source->total_words } },
					      err);
	}
	for (size_t i = 0; i < FOLDER_LISTS && rc >= 0 && (i == LIST_ERRORS || source->raw.bytes); i++) {
		struct list *list = &folder->lists[i];
		list->stream = must(open_memstream(&list->data, &list->size));
		rc = start_file(folder, list_files[i].name, options, &list->output, err);
	}
	return rc;
}

static size_t row_size(size_t list)
{
	return (size_t)list_files[list].columns * elements[list_files[list].type].size;
}

/* A failure stays in the stream, for the commit to find. */
static void add_row(struct folder *folder, size_t list, const void *row)
{
	if (folder->lists[list].stream)
		fwrite_unlocked(row, row_size(list), 1, folder->lists[list].stream);
}

void folder_add_framing_error(struct folder *folder, enum cms_framing_error type, uint64_t unit, uint32_t fed)
{
	add_row(folder, LIST_FRAMING, (const uint64_t[]){ UINT32_MAX, unit, type, fed });
}

int folder_add_event(struct folder *folder, const struct decoder *decoder, const struct event_counts *counts,
		     gpujob_error *err)
{
	const uint32_t *record = decoder_array(decoder, ARRAY_RECORDS);
	for (uint64_t i = 0; !decoder->no_errors && i < counts->errors; i++, record += 3)
		add_row(folder, LIST_ERRORS,
			(const uint32_t[]){ record[0], record[1], record[2] & UINT8_MAX, record[2] >> 8 });
	add_row(folder, LIST_EVENTS, counts);

	int rc = 0;
	folder->words_left -= counts->words;
	for (size_t i = 0; i < FOLDER_ARRAYS && rc == 0; i++)
		if (folder->arrays[i])
			rc = output_write(folder->arrays[i], decoder_array(decoder, array_files[i].array),
					  counts->words * elements[array_files[i].type].size, err);
	return rc;
}

static int write_list(struct folder *folder, size_t i, gpujob_error *err)
{
	const struct list *list = &folder->lists[i];
	if (fflush(list->stream) != 0 || ferror(list->stream))
		return fail(err, -ENOMEM, "no memory for the rows of %s.npy; try --no-errors",
			    list_files[i].name);
	const struct layout layout = { list_files[i].type,
				       2,
				       { list->size / row_size(i), list_files[i].columns } };
	int rc = npy_write_header(list->output, &layout, err);
	return rc < 0 ? rc : output_write(list->output, list->data, list->size, err);
}

int folder_commit(struct folder *folder, gpujob_error *err)
{
	int rc = folder->words_left ? fail(err, -ESTALE, "the input changed while it was being read") : 0;
	for (size_t i = 0; i < FOLDER_LISTS && rc == 0 && folder->lists[i].output; i++)
		rc = write_list(folder, i, err);
	for (size_t i = 0; i < FOLDER_LISTS && rc == 0 && folder->lists[i].output; i++)
		rc = output_commit(folder->lists[i].output, err);
	for (size_t i = 0; i < FOLDER_ARRAYS && rc == 0 && folder->arrays[i]; i++)
		rc = output_commit(folder->arrays[i], err);
	return rc;
}

void folder_close(struct folder *folder)
{
	for (size_t i = 0; i < FOLDER_ARRAYS; i++)
		output_free(folder->arrays[i]);
	for (struct list *list = folder->lists; list < folder->lists + FOLDER_LISTS && list->stream; list++) {
		output_free(list->output);
		fclose(list->stream);
		free(list->data);
	}
	output_unmake_folder(folder->path, folder->made);
}
