/* gpuctl cms digi */
#include "client/gpuctl/cms/folder.h"
#include "client/gpuctl/command.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/text.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <limits.h>

enum {
	OPTION_OUTPUT,
	OPTION_WORDS,
	OPTION_FEDS,
	OPTION_RAW,
	OPTION_FED_IDS,
	OPTION_BAD_SLOTS,
	OPTION_NO_QUALITY,
	OPTION_NO_ERRORS,
	OPTION_CLUSTERS,
	OPTION_REPEAT,
	OPTION_FORCE,
};

struct run {
	struct source_files files;
	uint64_t repeat;

	struct source source;
	struct folder folder;
	struct session session;
	struct decoder decoder;
	struct event_counts event, total;
	uint64_t nanoseconds;
};

static int read_options(const struct call *call, struct run *run)
{
	struct source_files *files = &run->files;
	files->map = call->arguments.word[0];
	files->words = call_text(call, OPTION_WORDS);
	files->feds = call_text(call, OPTION_FEDS);
	files->raw = call_text(call, OPTION_RAW);
	files->fed_ids = call_text(call, OPTION_FED_IDS);
	files->bad_slots = call_text(call, OPTION_BAD_SLOTS);
	run->folder.path = call_text(call, OPTION_OUTPUT);
	run->decoder.no_quality = call_text(call, OPTION_NO_QUALITY);
	run->decoder.no_errors = call_text(call, OPTION_NO_ERRORS);
	run->decoder.clusters = call_text(call, OPTION_CLUSTERS);
	if (!*run->folder.path)
		return usage_error(call->command, "--output needs the name of a folder");
	if (!files->words != !files->feds)
		return usage_error(call->command, "--words and --feds go together");
	if (files->words && files->raw)
		return usage_error(call->command, "the events come from --raw or from --words, not both");
	if (files->fed_ids && !files->raw)
		return usage_error(call->command, "--fed-ids needs --raw");
	return call_integer(call, OPTION_REPEAT, 1, UINT32_MAX, &run->repeat);
}

static int open_folder(const struct call *call, struct run *run, gpujob_error *err)
{
	const struct source_files *files = &run->files;
	const char *inputs[] = { files->map, files->words,   files->feds,
				 files->raw, files->fed_ids, files->bad_slots };
	struct output_options options = { call_text(call, OPTION_FORCE), inputs, 0 };
	for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
		if (inputs[i])
			inputs[options.input_count++] = inputs[i];
	return folder_open(&run->folder, &options, &run->source, run->decoder.clusters, err);
}

static void note_framing_error(void *context, enum cms_framing_error type, uint64_t unit, uint32_t fed)
{
	struct run *run = context;
	run->event.framing_errors++;
	if (!run->decoder.no_errors)
		folder_add_framing_error(&run->folder, type, unit, fed);
}

static int decode_event(struct run *run, bool warm_up, gpujob_error *err)
{
	const struct cms_sink sink = { decoder_array(&run->decoder, ARRAY_WORDS),
				       decoder_array(&run->decoder, ARRAY_FEDS), run->source.most_words,
				       note_framing_error, run };
	struct event_counts *event = &run->event, *total = &run->total;
	*event = (struct event_counts){ 0 };
	int rc = source_next(&run->source, &sink, &event->words, err);
	if (rc == 0 && warm_up)
		rc = decoder_run(&run->decoder, event, err);
	uint64_t start = clock_now();
	for (uint64_t pass = 0; pass < run->repeat && rc == 0; pass++)
		rc = decoder_run(&run->decoder, event, err);
	run->nanoseconds += clock_now() - start;

	total->words += event->words;
	total->digis += event->digis;
	total->modules += event->modules;
	total->errors += event->errors;
	total->framing_errors += event->framing_errors;
	total->clusters += event->clusters;
	return rc < 0 ? rc : folder_add_event(&run->folder, &run->decoder, event, err);
}

static int decode(const struct call *call, struct run *run, gpujob_error *err)
{
	/* Every file is checked before a daemon is troubled. */
	int rc = source_open(&run->source, &run->files, err);
	if (rc < 0)
		return rc;
	interrupt_catch();
	rc = open_folder(call, run, err);
	if (rc == 0)
		rc = session_open(&run->session, call->socket, "gpuctl cms digi", err);
	if (rc == 0)
		rc = decoder_open(&run->decoder, run->session.client, &run->source.map,
				  run->source.most_words, err);
	for (uint64_t event = 0; event < run->source.events && rc == 0; event++)
		rc = decode_event(run, event == 0, err);
	return rc < 0 ? rc : folder_commit(&run->folder, err);
}

static void print_count(uint64_t count, const char *noun)
{
	printf("%" PRIu64 " %s%s, ", count, noun, plural(count));
}

static void report(const struct run *run)
{
	print_plain(stdout, run->folder.path, INT_MAX);
	fputs(": ", stdout);
	if (run->files.raw)
		print_count(run->source.events, "event");
	print_count(run->total.words, "word");
	print_count(run->total.digis, "digi");
	print_count(run->total.modules, "module");
	if (run->decoder.clusters)
		print_count(run->total.clusters, "cluster");
	print_count(run->total.errors, "error");
	if (run->files.raw)
		print_count(run->total.framing_errors, "framing error");
	double passes = (double)run->source.events * (double)run->repeat;
	printf("%.1f us per event\n", (double)run->nanoseconds / MICROSECOND / passes);
}

static int run_command(const struct call *call)
{
	struct run run = { .repeat = 1 };
	gpujob_error err;
	int status = read_options(call, &run);
	if (status == 0 && decode(call, &run, &err) < 0)
		status = failure(&err);
	else if (status == 0)
		report(&run);

	session_close(&run.session);
	folder_close(&run.folder);
	source_close(&run.source);
	return status;
}

static const struct command_option option_table[] = {
	[OPTION_OUTPUT] = { "output", "DIR", "the folder for the .npy files", 'o', .required = true },
	[OPTION_WORDS] = { .name = "words", "FILE", "take the event's words from this .npy file" },
	[OPTION_FEDS] = { .name = "feds", "FILE", "and each pair's FED id less 1200 from this one" },
	[OPTION_RAW] = { .name = "raw", "FILE", "take the events from this raw.bin" },
	[OPTION_FED_IDS] = { .name = "fed-ids",
			     "FILE",
			     "unpack the FEDs in this fedIds.bin, in its order (default: all, by id)" },
	[OPTION_BAD_SLOTS] = { .name = "bad-slots", "FILE", "mark the slots in this .npy list as bad too" },
	[OPTION_NO_QUALITY] = { .name = "no-quality", .help = "decode the ROCs that are marked bad too" },
	[OPTION_NO_ERRORS] = { .name = "no-errors", .help = "count errors, but keep no records of them" },
	[OPTION_CLUSTERS] = { .name = "clusters", .help = "find clusters too, and write cluster.npy" },
	[OPTION_REPEAT] = { .name = "repeat", "N", "time this many passes of each event (default: 1)" },
	[OPTION_FORCE] = { .name = "force", .help = "replace the outputs if they exist", 'f' },
	{ 0 },
};

const struct command cms_digi_command = {
	.name = "cms digi",
	.arguments = "MAP",
	.least = 1,
	.most = 1,
	.summary = "decode CMS pixel words into digis and clusters",
	.details = "Decodes CMS pixel events into xx, yy, adc, moduleInd, digi, rawIdArr and err, as .npy "
		   "files. MAP is a dump.bin (a cabling map and one event) or a cablingMap.bin; --raw or "
		   "--words gives other events. The time is that of upload, kernels and download, after a "
		   "warm-up. If no daemon is named or installed, a private one is started.",
	.options = option_table,
	.run = run_command,
};
