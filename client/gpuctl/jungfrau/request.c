#include "client/gpuctl/jungfrau/request.h"

#include "client/gpuctl/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

int call_count(const struct call *call, int option, uint32_t most, uint32_t *value)
{
	uint64_t wide = *value;
	int status = call_integer(call, option, 1, most, &wide);
	*value = (uint32_t)wide;
	return status;
}

/* Reads a number of a list and steps over its comma. */
static bool list_number(const char **at, uint64_t most, uint64_t *value)
{
	char *end;
	*value = strtoull(*at, &end, 10);
	bool good = isdigit((unsigned char)**at) && *value <= most && (!*end || (*end == ',' && end[1]));
	*at = end + (*end == ',');
	return good;
}

static int read_roi(const struct call *call, struct window *roi)
{
	const char *text = call_text(call, OPTION_ROI), *at = text;
	uint64_t bounds[4];
	bool good = true;
	if (!text)
		return 0;
	for (int i = 0; i < 4 && good; i++)
		good = list_number(&at, FRAME_MAX_PIXELS, &bounds[i]);
	if (!good || *at || bounds[0] > bounds[1] || bounds[2] > bounds[3])
		return usage_error(call->command,
				   "--roi must be XMIN,XMAX,YMIN,YMAX, as in 0,1023,0,255, not '%s'", text);
	*roi = (struct window){ bounds[2], bounds[0], bounds[3] - bounds[2] + 1, bounds[1] - bounds[0] + 1 };
	return 0;
}

static int read_stages(const struct call *call, struct jungfrau_dark_options *options)
{
	const char *text = call_text(call, OPTION_STAGES);
	for (const char *at = text; at && *at;) {
		bool skip = strncasecmp(at, "skip:", strlen("skip:")) == 0;
		bool named =
			tolower((unsigned char)at[0]) == 'g' && at[1] >= '0' && at[1] <= '2' && at[2] == ':';
		int stage = named ? at[1] - '0' : JUNGFRAU_STAGES;
		uint64_t count = 0, room = JUNGFRAU_STAGES * JUNGFRAU_MAX_DARKS - options->stage_count;
		at = skip || named ? strchr(at, ':') + 1 : NULL;
		if (!at || !list_number(&at, room, &count) || !count)
			return usage_error(call->command,
					   "--stages must be like g0:1000,skip:1,g1:1000,g2:999, not '%s'",
					   text);
		uint8_t *stages = must(realloc((void *)options->stages, options->stage_count + count));
		memset(stages + options->stage_count, stage, count);
		options->stages = stages;
		options->stage_count += count;
	}
	return 0;
}

int request_read_calibrating(const struct call *call, struct request *request)
{
	struct jungfrau_dark_options *darks = &request->dark_options;
	request->frames = FRAMES_ENDLESS;
	request->files.mask = call_text(call, OPTION_MASK);
	request->files.hg0 = darks->hg0 = call_text(call, OPTION_HG0);
	darks->device.chosen = call_text(call, OPTION_DEVICE);
	if (call_shape(call, OPTION_SHAPE, &request->shape) || read_roi(call, &request->roi) ||
	    call_integer(call, OPTION_FIRST, 0, UINT32_MAX, &request->first) ||
	    call_integer(call, OPTION_FRAMES, 1, UINT32_MAX, &request->frames) ||
	    call_real(call, OPTION_MAX_RMS, 0.001, 1e6, &darks->max_rms) || read_stages(call, darks) ||
	    call_device(call, OPTION_DEVICE, &darks->device.index) ||
	    call_count(call, OPTION_THREADS, JUNGFRAU_MAX_THREADS, &request->threads))
		return EXIT_USAGE;
	return 0;
}

static int read_pedestal_paths(const struct call *call, struct request *request)
{
	const struct words *given = &call->options[OPTION_PEDESTAL];
	size_t count = 0;
	if (given->count == 1 && strchr(given->word[0], ',') && access(given->word[0], F_OK) != 0) {
		char *rest = request->pedestal_list = must(strdup(given->word[0]));
		for (const char *path; (path = strsep(&rest, ",")); count++)
			if (count < JUNGFRAU_STAGES)
				request->files.pedestal[count] = path;
	} else {
		for (; count < given->count; count++)
			if (count < JUNGFRAU_STAGES)
				request->files.pedestal[count] = given->word[count];
	}
	if (count > 1 && count != JUNGFRAU_STAGES)
		return usage_error(call->command,
				   "--pedestal takes one file, or one each for G0, G1 and G2, not %zu",
				   count);
	return 0;
}

static const char *constants_problem(const struct call *call, const struct jungfrau_options *options)
{
	bool darks = call_text(call, OPTION_DARKS), pedestal = call_text(call, OPTION_PEDESTAL);
	bool gain = call_text(call, OPTION_GAIN), rms = call_text(call, OPTION_RMS);
	if (!darks && (call_text(call, OPTION_MAX_RMS) || call_text(call, OPTION_STAGES)))
		return "--max-rms and --stages are about --darks";
	if (options->product == JUNGFRAU_RAW)
		return darks || pedestal || gain || rms ? "--raw takes no darks, pedestals or gains" : NULL;
	if (darks == pedestal || (darks && rms))
		return "give either --darks FILE or --pedestal FILE";
	return options->photon_energy && !gain ? "--photon-energy needs --gain FILE" : NULL;
}

int request_read_processing(const struct call *call, struct request *request,
			    struct jungfrau_options *options)
{
	int fixed = -1;
	if (request_read_calibrating(call, request) || read_pedestal_paths(call, request) ||
	    call_choice(call, OPTION_FIXED, &fixed) ||
	    call_real(call, OPTION_SIGMAS, 0.001, 1000, &options->sigmas) ||
	    call_count(call, OPTION_WINDOW, UINT32_MAX, &options->window))
		return EXIT_USAGE;
	options->fixed = JUNGFRAU_FIXED_G0 + fixed;
	options->device = request->dark_options.device;
	request->files.rms = call_text(call, OPTION_RMS);
	request->files.gain = call->options[OPTION_GAIN].word;
	request->files.gain_count = call->options[OPTION_GAIN].count;

	gpujob_error err;
	const char *problem = constants_problem(call, options);
	if (!problem && jungfrau_check(options, call_text(call, OPTION_OUTPUT), &err) < 0)
		problem = err.message;
	return problem ? usage_error(call->command, "%s", problem) : 0;
}

void request_free(struct request *request)
{
	free(request->pedestal_list);
	free((void *)request->dark_options.stages);
}
