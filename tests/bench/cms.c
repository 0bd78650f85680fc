/* CMS pixel events through the daemon. On the CPU they run beside the same kernels in this process. On a GPU
 * the baseline has the same kernels too, but moves its data as pixel-standalone does: for each event, a whole
 * input and a whole output structure go up, and the output comes down. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/isa.h"
#include "kernels/table.h"
#include "tests/bench/bare_gpu.h"
#include "tests/bench/cms_event.h"
#include "tests/bench/feed.h"
#include "tests/bench/report.h"

enum { MAX_WORDS = 300000, MAP_BYTES = 1440128 }; /* pixel-standalone's */
enum { EVENTS = 4, USUAL_WORDS = 36000, QUICK_WORDS = 2000 };

struct input {
	union {
		uint64_t table[CMS_TABLE_ENTRIES];
		char map[MAP_BYTES];
	};
	uint32_t words[MAX_WORDS];
	uint8_t feds[MAX_WORDS];
};

/* Clusters are 16 bits wide in pixel-standalone, so only the row that computes ours moves all of this. */
struct output {
	uint16_t xx[MAX_WORDS], yy[MAX_WORDS], adc[MAX_WORDS], module[MAX_WORDS];
	uint32_t packed[MAX_WORDS], raw_id[MAX_WORDS], records[3 * MAX_WORDS];
	int32_t cluster[MAX_WORDS];
};

struct event {
	struct input input;
	struct output output;
};

/* Where each array of cms.digi lies in an event, and then the clusters. */
enum { CLUSTERS = DIGI_ERR + 1, ARRAYS };
static const struct place {
	size_t offset, bytes_per_pair;
} places[ARRAYS] = {
	[DIGI_WORDS] = { offsetof(struct event, input.words), 8 },
	[DIGI_FEDS] = { offsetof(struct event, input.feds), 1 },
	[DIGI_XX] = { offsetof(struct event, output.xx), 4 },
	[DIGI_YY] = { offsetof(struct event, output.yy), 4 },
	[DIGI_ADC] = { offsetof(struct event, output.adc), 4 },
	[DIGI_MODULE] = { offsetof(struct event, output.module), 4 },
	[DIGI_PACKED] = { offsetof(struct event, output.packed), 8 },
	[DIGI_RAW_ID] = { offsetof(struct event, output.raw_id), 8 },
	[DIGI_ERR] = { offsetof(struct event, output.records), 24 },
	[CLUSTERS] = { offsetof(struct event, output.cluster), 8 },
};

/* What a kernel needs besides its arrays. */
struct scratch {
	uint32_t workspace[(CLUSTER_CELLS_PER_WORD + 1) * MAX_WORDS];
	uint64_t results[KERNEL_MAX_RESULTS];
};

/* One row of the report. */
struct load {
	const char *name;
	uint64_t words;
	uint32_t window;
	unsigned error_period;
	double nap_seconds;
	bool clusters; /* time cms.cluster on the digis, and not cms.digi */
};

struct course {
	const struct bench *bench;
	struct load load;
	gpujob_memory *region, *table;
	struct event *events; /* in the region */
	const gpujob_kernel *kernel;

	struct output *expected; /* of the first event */
	struct scratch *scratch;
	char *gpu_event, *gpu_scratch;
};

static struct kernel_call call_for(const struct load *load, char *event, void *table, struct scratch *scratch)
{
	struct kernel_call call = { .workspace = scratch->workspace, .results = scratch->results };
	if (load->clusters) {
		call.args[CLUSTER_PACKED].data = event + places[DIGI_PACKED].offset;
		call.args[CLUSTER_MODULE].data = event + places[DIGI_MODULE].offset;
		call.args[CLUSTER_OUT].data = event + places[CLUSTERS].offset;
		call.dims[CLUSTER_WORDS] = load->words;
		return call;
	}
	call.args[DIGI_TABLE].data = table;
	for (unsigned array = DIGI_WORDS; array <= DIGI_ERR; array++)
		call.args[array].data = event + places[array].offset;
	call.dims[DIGI_PAIRS] = load->words / 2;
	call.dims[DIGI_RECORDS] = load->words;
	return call;
}

static const struct kernel *kernel_for(const struct load *load)
{
	return kernel_named(load->clusters ? "cms.cluster" : "cms.digi");
}

static void run_here(const struct course *course, const struct load *load, uint64_t number,
		     enum kernel_isa isa)
{
	const struct kernel *kernel = kernel_for(load);
	struct kernel_call call = call_for(load, (char *)&course->events[number % EVENTS],
					   course->events->input.table, course->scratch);
	for (unsigned step = 0; step < kernel_cpu_steps(kernel); step++)
		kernel->cpu[isa](&call, (struct kernel_share){ .count = 1, .step = step });
}

static int in_process(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct course *course = context;
	for (uint64_t number = first; number < first + count; number++)
		run_here(course, &course->load, number, kernel_isa_best());
	return 0;
}

static int by_whole_structures(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	const struct course *course = context;
	const struct bare_gpu *gpu = course->bench->gpu;
	char *input = course->gpu_event, *output = input + offsetof(struct event, output);
	struct kernel_call call =
		call_for(&course->load, input, input, (struct scratch *)course->gpu_scratch);
	size_t output_size =
		sizeof(struct output) - (course->load.clusters ? 0 : MAX_WORDS * sizeof(uint16_t));
	int rc = 0;
	for (uint64_t number = first; number < first + count && rc >= 0; number++) {
		struct event *event = &course->events[number % EVENTS];
		gpu->upload(0, input, &event->input, sizeof event->input);
		gpu->upload(0, output, &event->output, output_size);
		gpu->launch(0, kernel_for(&course->load), &call);
		gpu->download(0, &event->output, output, output_size);
		rc = gpu->wait(0, err);
	}
	return rc;
}

static int submit_event(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct course *course = context;
	gpujob_arg args[ARRAYS] = { [DIGI_TABLE] = gpujob_all(course->table) };
	for (unsigned array = DIGI_WORDS; array < ARRAYS; array++)
		args[array] = gpujob_slice(course->region,
					   number % EVENTS * sizeof(struct event) + places[array].offset,
					   course->load.words / 2 * places[array].bytes_per_pair);
	if (!course->load.clusters)
		return gpujob_run(queue, number, course->kernel, args, DIGI_ERR + 1, err);
	const gpujob_arg three[] = { args[DIGI_PACKED], args[DIGI_MODULE], args[CLUSTERS] };
	return gpujob_run(queue, number, course->kernel, three, LENGTH(three), err);
}

static void reset_output(const struct course *course, uint64_t number)
{
	struct load decoding = { .words = course->load.words };
	memset(&course->events[number].output, 0x5a, sizeof(struct output));
	if (course->load.clusters)
		run_here(course, &decoding, number, KERNEL_BASELINE);
}

/* The expected output comes from the entries without wide vectors, which are not the ones timed. */
static int make_events(const struct course *course, gpujob_error *err)
{
	const struct load *load = &course->load;
	uint64_t digis = 0;
	memset(course->scratch->results, 0, sizeof course->scratch->results);
	for (uint64_t number = 0; number < EVENTS; number++) {
		struct input *input = &course->events[number].input;
		digis += cms_make_event(input->words, input->feds, load->words, load->error_period, number);
		reset_output(course, number);
		run_here(course, load, number, KERNEL_BASELINE);
	}
	*course->expected = course->events->output;
	if (course->scratch->results[DIGI_DIGIS] != digis)
		return fail(err, -EBADMSG, "%" PRIu64 " hits gave %" PRIu64 " digis", digis,
			    course->scratch->results[DIGI_DIGIS]);
	return 0;
}

static int check(const struct course *course, const struct runner *runner, const char *who, gpujob_error *err)
{
	reset_output(course, 0);
	int rc = runner->run(runner->context, 0, 1, err);
	if (rc >= 0 && memcmp(&course->events->output, course->expected, sizeof(struct output)) != 0)
		return fail(err, -EBADMSG, "%s gave the wrong output for %s", who, course->load.name);
	return rc;
}

static int compare(struct course *course, gpujob_error *err)
{
	const struct bench *bench = course->bench;
	const struct load *load = &course->load;
	struct feed feed = { .window = load->window,
			     .nap_seconds = load->nap_seconds,
			     .submit = submit_event,
			     .context = course };
	struct runner runners[] = { { .run = feed_run, .context = &feed },
				    { .run = bench->gpu ? by_whole_structures : in_process,
				      .context = course } };
	int rc = make_events(course, err);
	if (rc >= 0)
		rc = gpujob_kernel_find(bench->client, kernel_for(load)->name, &course->kernel, err);
	if (rc >= 0)
		rc = feed_open(&feed, bench->client, GPUJOB_RING, err);
	if (rc >= 0)
		rc = check(course, &runners[0], "the daemon", err);
	if (rc >= 0)
		rc = check(course, &runners[1], "the baseline", err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), load->window, bench->seconds / 2, err);
	if (rc < 0)
		return rc;
	gpujob_queue_free(feed.queue);
	report(bench,
	       &(struct row){ .name = load->name,
			      .unit = "events/s",
			      .value = runners[0].rate,
			      .baseline = bench->gpu ? "whole fixed-size structures moved for each event"
						     : "the same kernel in-process, one thread",
			      .baseline_value = runners[1].rate,
			      .extras = { { "words_per_second", runners[0].rate * (double)load->words } } });
	return 0;
}

/* Each event's input starts with the table, and the daemon's constant buffer is a copy of it. */
static int prepare_table(const struct course *course, gpujob_error *err)
{
	struct cms_made_map *map = (struct cms_made_map *)course->scratch->workspace;
	cms_make_map(map);
	struct kernel_call call = { .args = { [MAP_RAW_ID].data = map->raw_id,
					      [MAP_ROC_IN_DET].data = map->roc_in_det,
					      [MAP_MODULE].data = map->module,
					      [MAP_BAD].data = map->bad,
					      [MAP_SIZE].integer = CMS_SLOTS },
				    .results = course->scratch->results };
	for (size_t number = 0; number < EVENTS; number++) {
		call.args[MAP_TABLE].data = course->events[number].input.table;
		kernel_named("cms.prepare")->cpu[KERNEL_BASELINE](&call, (struct kernel_share){ .count = 1 });
	}
	gpujob_queue *queue = NULL;
	int rc = gpujob_queue_new(course->bench->client, BENCH_DEVICE,
				  &(gpujob_queue_options){ .blocking = true }, &queue, err);
	if (rc >= 0)
		rc = gpujob_copy(queue, 0, gpujob_all(course->table),
				 gpujob_slice(course->region, 0, gpujob_size(course->table)), err);
	gpujob_queue_free(queue);
	return rc;
}

static int open_course(struct course *course, gpujob_error *err)
{
	const struct bench *bench = course->bench;
	if (!course->expected || !course->scratch)
		return fail(err, -ENOMEM, "no memory for the expected results");
	int rc = gpujob_region_new(bench->client, EVENTS * sizeof(struct event), &course->region, err);
	if (rc >= 0)
		rc = gpujob_constant_new(bench->client, BENCH_DEVICE, CMS_TABLE_ENTRIES * sizeof(uint64_t),
					 &course->table, err);
	if (rc >= 0 && bench->gpu)
		rc = bench->gpu->pin(course->region, err);
	if (rc >= 0 && bench->gpu)
		rc = bench->gpu->allocate(sizeof(struct event), &course->gpu_event, err);
	if (rc >= 0 && bench->gpu)
		rc = bench->gpu->allocate(sizeof(struct scratch), &course->gpu_scratch, err);
	if (rc < 0)
		return rc;
	course->events = gpujob_data(course->region);
	return prepare_table(course, err);
}

int bench_cms(const struct bench *bench, gpujob_error *err)
{
	static const struct load loads[] = {
		{ "cms/single", USUAL_WORDS, .window = 1 },
		{ "cms/pipelined", USUAL_WORDS, .window = EVENTS },
		{ "cms/napping", USUAL_WORDS, .window = 64, .nap_seconds = 0.0005 },
		{ "cms/errors", USUAL_WORDS, .window = 1, .error_period = 10 },
		{ "cms/large", MAX_WORDS, .window = 1 },
		{ "cms/clusters", USUAL_WORDS, .window = 1, .clusters = true },
	};
	struct course course = { .bench = bench,
				 .expected = malloc(sizeof(struct output)),
				 .scratch = calloc(1, sizeof(struct scratch)) };
	int rc = open_course(&course, err);
	for (size_t i = 0; i < LENGTH(loads) && rc >= 0; i++) {
		course.load = loads[i];
		if (bench->quick)
			course.load.words = QUICK_WORDS;
		rc = compare(&course, err);
	}
	free(course.expected);
	free(course.scratch);
	return rc;
}
