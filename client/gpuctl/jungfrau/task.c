#include "client/gpuctl/jungfrau/task.h"

#include "client/formats/path.h"
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/jungfrau/progress.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/text.h"
#include "proto/error.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

struct task {
	const struct call *call;
	struct request request;
	struct jungfrau_options options;
	struct frames *input, *darks;
	struct jungfrau_calibration calibration;
	struct output *output;
	struct session session;
	struct jungfrau_processor *processor;
	struct jungfrau_report report;
};

static void warn(const char *subject, bool plain, const struct jungfrau_report *report)
{
	for (unsigned i = 0; i < report->notes.count; i++)
		say("%s", report->notes.text[i]);
	if (report->missing_packets)
		say("%" PRIu64 " of the %s's %" PRIu64 " frame%s lost %" PRIu64
		    " packet%s, whose pixels are %s",
		    report->incomplete_frames, subject, report->frames, plural(report->frames),
		    report->missing_packets, plural(report->missing_packets),
		    plain ? "converted as if they were data (--special plain)" : "masked");
	if (report->skipped_frames)
		say("the %s leaves out %" PRIu64 " frame number%s", subject, report->skipped_frames,
		    plural(report->skipped_frames));
}

static int open_output(struct task *task, gpujob_error *err)
{
	const struct call *call = task->call;
	const struct words *given = call->options;
	const struct words *const lists[] = { &call->arguments,    &given[OPTION_MASK], &given[OPTION_DARKS],
					      &given[OPTION_GAIN], &given[OPTION_RMS],  NULL };
	size_t count = 0, room = JUNGFRAU_STAGES;
	for (const struct words *const *list = lists; *list; list++)
		room += (*list)->count;
	const char **inputs = (const char **)must(calloc(room, sizeof *inputs));
	for (const struct words *const *list = lists; *list; list++)
		for (size_t i = 0; i < (*list)->count; i++)
			inputs[count++] = (*list)->word[i];
	for (int i = 0; i < JUNGFRAU_STAGES && task->request.files.pedestal[i]; i++)
		inputs[count++] = task->request.files.pedestal[i];

	const struct output_options options = { call_text(call, OPTION_FORCE), inputs, count };
	int rc = output_new(call_text(call, OPTION_OUTPUT), &options, &task->output, err);
	free((void *)inputs);
	return rc;
}

/* Narrows the frames, and checks every other file against them. */
static int settle(struct task *task, struct frames *frames, gpujob_error *err)
{
	struct request *request = &task->request;
	struct layout layout;
	int rc = request->roi.rows ? frames_crop(frames, request->roi, err) : 0;
	if (rc == 0 && (request->first || request->frames != FRAMES_ENDLESS))
		rc = frames_select(frames, request->first, request->frames, err);
	if (rc == 0)
		rc = jungfrau_layout(&task->options, frames_info(frames), &layout, err);
	if (rc == 0 && task->input && task->darks) {
		struct notes notes = { 0 };
		request->files.hg0 |= frames_info(task->darks)->hg0;
		rc = jungfrau_match_darks(task->darks, frames_info(frames), &notes, err);
		for (unsigned i = 0; i < notes.count; i++)
			say("%s", notes.text[i]);
	}
	return rc < 0 ? rc : jungfrau_load(&request->files, frames_info(frames), &task->calibration, err);
}

static int await_stream(struct frames *frames, gpujob_error *err)
{
	int rc = -EAGAIN;
	while (rc == -EAGAIN && (rc = interrupt_check(err)) == 0)
		rc = frames_await(frames, err);
	return rc;
}

/* Every file is checked before a daemon is troubled; but if only a stream can tell the frames' shape, all
 * else is made ready first. */
static int start(struct task *task, struct frames *frames, gpujob_error *err)
{
	const struct call *call = task->call;
	bool known = frames_info(frames)->shape.rows;
	char name[64];
	snprintf(name, sizeof name, "gpuctl %s", strchr(call->command->name, ' ') + 1);
	int rc = known ? settle(task, frames, err) : 0;
	interrupt_catch();
	if (rc == 0)
		rc = open_output(task, err);
	if (rc == 0 && jungfrau_needs_daemon(&task->options))
		rc = session_open(&task->session, call->socket, name, err);
	if (rc < 0 || known)
		return rc;
	say("waiting for frames from %s", call->arguments.word[0]);
	rc = await_stream(frames, err);
	return rc < 0 ? rc : settle(task, frames, err);
}

static int calibrate(struct task *task, gpujob_error *err)
{
	struct progress progress = { .label = "darks" };
	const struct jungfrau_control control = { progress_update, &progress,
						  .threads = task->request.threads };
	int rc = jungfrau_calibrate(task->session.client, task->darks, &task->request.dark_options, &control,
				    &task->calibration, &task->report, err);
	progress_erase(&progress);
	warn("dark run", false, &task->report);
	return rc;
}

static char *joined(const struct words *words)
{
	char *text = NULL;
	size_t size;
	FILE *stream = must(open_memstream(&text, &size));
	for (size_t i = 0; i < words->count; i++)
		fprintf(stream, "%s%s", i ? "\n" : "", words->word[i]);
	fclose(stream);
	return must(text);
}

static int process(struct task *task, gpujob_error *err)
{
	static const int recorded[] = { OPTION_DARKS, OPTION_PEDESTAL, OPTION_RMS,   OPTION_GAIN,
					OPTION_MASK,  OPTION_MAX_RMS,  OPTION_STAGES };
	enum { RECORDED = sizeof recorded / sizeof *recorded };
	const struct call *call = task->call;
	struct jungfrau_label labels[RECORDED + 3] = { { "input", joined(&call->arguments) } },
						*label = labels + 1;
	for (int i = 0; i < RECORDED; i++)
		if (call_text(call, recorded[i]))
			*label++ = (struct jungfrau_label){ call->command->options[recorded[i]].name,
							    joined(&call->options[recorded[i]]) };
	if (task->request.files.hg0 || frames_info(task->input)->hg0)
		*label++ = (struct jungfrau_label){ "mode", must(strdup("HG0")) };

	struct progress progress = { .label = "run" };
	const struct jungfrau_control control = { progress_update, &progress,
						  .threads = task->request.threads };
	const struct jungfrau_sink sink = { task->output, labels,
					    .preview = call_text(call, OPTION_PREVIEW) };
	int rc = jungfrau_process(task->processor, task->input, &sink, &control, &task->report, err);
	progress_erase(&progress);
	warn("run", task->options.plain, &task->report);
	while (label-- > labels)
		free((void *)label->text);
	return rc;
}

static void report_rate(const struct jungfrau_report *report)
{
	printf(", %" PRIu64 " frame%s in %s, %.0f frames/s\n", report->frames, plural(report->frames),
	       duration_text(report->seconds).text, (double)report->frames / report->seconds);
}

static void report_results(const struct task *task)
{
	const struct jungfrau_report *report = &task->report;
	const char *path = call_text(task->call, OPTION_OUTPUT), *units = jungfrau_units(task->processor);
	struct layout layout;
	jungfrau_layout(&task->options, frames_info(task->input), &layout, NULL);
	layout.shape[0] = report->results;
	print_plain(stdout, path, INT_MAX);
	if (task->options.product == JUNGFRAU_CLUSTERS)
		printf(": %" PRIu64 " cluster%s in %s", report->entries, plural(report->entries), units);
	else if (task->options.product == JUNGFRAU_SPARSE)
		printf(": %" PRIu64 " lit pixel%s, %" PRIu64 " vetoed", report->entries,
		       plural(report->entries), report->frames - report->results);
	else if (path_ends_with(path, ".png"))
		printf(": a picture of %" PRIu64 "x%" PRIu64 " in %s", layout.shape[1], layout.shape[2],
		       units);
	else
		printf(": %s %s", layout_text(&layout).text, units);
	report_rate(report);
}

static void report_calibration(const struct task *task)
{
	const struct jungfrau_calibration *calibration = &task->calibration;
	uint64_t masked = 0;
	for (uint64_t i = 0; i < calibration->shape.rows * calibration->shape.columns; i++)
		masked += calibration->mask[i] != 0;
	print_plain(stdout, call_text(task->call, OPTION_OUTPUT), INT_MAX);
	printf(": %" PRIu64 " + %" PRIu64 " + %" PRIu64 " darks in G0, G1 and G2, %" PRIu64 " pixel%s masked",
	       calibration->darks[0], calibration->darks[1], calibration->darks[2], masked, plural(masked));
	report_rate(&task->report);
}

static int finish(struct task *task, int status)
{
	jungfrau_processor_free(task->processor);
	session_close(&task->session);
	output_free(task->output);
	jungfrau_calibration_free(&task->calibration);
	frames_close(task->input);
	frames_close(task->darks);
	request_free(&task->request);
	return status;
}

int task_calibrate(const struct call *call)
{
	struct task task = { .call = call };
	const char *path = call_text(call, OPTION_OUTPUT);
	if (request_read_calibrating(call, &task.request))
		return finish(&task, EXIT_USAGE);
	if (!path_ends_with(path, ".h5"))
		return finish(&task,
			      usage_error(call->command, "%s: the output's name must end in .h5", path));

	gpujob_error err;
	int rc = frames_open(call->arguments.word, call->arguments.count, task.request.shape, &task.darks,
			     &err);
	if (rc == 0)
		rc = start(&task, task.darks, &err);
	if (rc == 0)
		rc = calibrate(&task, &err);
	if (rc == 0)
		rc = jungfrau_save(&task.calibration, frames_info(task.darks), task.output, &err);
	if (rc == 0)
		report_calibration(&task);
	return finish(&task, rc < 0 ? failure(&err) : EXIT_SUCCESS);
}

static int open_inputs(struct task *task, gpujob_error *err)
{
	const struct words *darks = &task->call->options[OPTION_DARKS], *input = &task->call->arguments;
	struct frame_shape shape = task->request.shape;
	if (darks->count && frames_is_stream(darks->word[0]))
		return fail(err, -EINVAL,
			    "--darks takes files; record a stream's darks with gpuctl jungfrau calibrate");
	int rc = darks->count ? frames_open(darks->word, darks->count, shape, &task->darks, err) : 0;
	/* Knowing the shape, we can be ready before the stream begins. */
	if (rc == 0 && task->darks && frames_is_stream(input->word[0]))
		shape = frames_info(task->darks)->detector;
	return rc < 0 ? rc : frames_open(input->word, input->count, shape, &task->input, err);
}

int task_process(const struct call *call, struct jungfrau_options options, const char *origins_path)
{
	struct task task = { .call = call, .options = options };
	if (request_read_processing(call, &task.request, &task.options))
		return finish(&task, EXIT_USAGE);

	gpujob_error err;
	int rc = origins_path ? origins_load(origins_path, &task.options.origins, &err) : 0;
	if (rc == 0)
		rc = open_inputs(&task, &err);
	bool announce = rc == 0 && frames_info(task.input)->live && frames_info(task.input)->shape.rows;
	if (rc == 0)
		rc = start(&task, task.input, &err);
	if (rc == 0 && task.darks)
		rc = calibrate(&task, &err);
	if (rc == 0)
		rc = jungfrau_processor_new(task.session.client, frames_info(task.input), &task.calibration,
					    &task.options, &task.processor, &err);
	jungfrau_calibration_free(&task.calibration);
	if (rc == 0 && announce)
		say("waiting for frames from %s", call->arguments.word[0]);
	if (rc == 0)
		rc = process(&task, &err);
	if (rc == 0)
		report_results(&task);
	return finish(&task, rc < 0 ? failure(&err) : EXIT_SUCCESS);
}
