/* gpujob-bench: the command line, the table of cases, and the daemon that they run against. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bare_gpu.h"
#include "tests/bench/guard.h"
#include "tests/bench/report.h"

enum { EXIT_USAGE = 2, MAX_SECONDS = 3600 };

static const struct bench_case_row {
	const char *name, *help;
	bench_case *run;
	bool needs_gpu;
	bool forks_contexts; /* comes first: once this process has used CUDA, its children cannot */
	bool only_if_named;
} cases[] = {
	{ "contexts", "JUNGFRAU from 16 clients, and from 16 contexts", .run = bench_contexts,
	  .needs_gpu = true, .forks_contexts = true },
	{ "roundtrip", "an empty job through the ring, back to back", .run = bench_roundtrip },
	{ "paced", "the same at 2 kHz, where both sides may sleep", .run = bench_paced },
	{ "pipelined", "empty jobs per second, over both transports", .run = bench_pipelined },
	{ "frames", "frames that a client writes and a kernel reads once", .run = bench_frames },
	{ "jungfrau", "JUNGFRAU conversion through the ring", .run = bench_jungfrau },
	{ "jungfrau-zeromq", "the same as JSON over ZeroMQ", .run = bench_jungfrau_zeromq },
	{ "jungfrau-darks", "calibration from dark frames", .run = bench_darks },
	{ "jungfrau-clusters", "cluster finding, with 1000 photons in each frame", .run = bench_clusters },
	{ "jungfrau-fused", "tracking, statistics, sums, sparse output and geometry", .run = bench_fused },
	{ "jungfrau-clients", "one frame in each job, from 8 and 64 clients", .run = bench_modules },
	{ "jungfrau-resident", "conversion of frames that stay on the GPU", .run = bench_resident,
	  .needs_gpu = true },
	{ "cms", "CMS pixel events to digis, and digis to clusters", .run = bench_cms },
	{ "stencil", "brick stencils and conversions at 256^3", .run = bench_stencil },
	{ "copy", "contiguous copies of 1 MiB and 64 MiB", .run = bench_copy },
	{ "strided", "copies of rows from 2 bytes to 1 MiB wide", .run = bench_strided },
	{ "fill", "fills with items of several bytes", .run = bench_fill },
	{ "launch", "the round trip of a small kernel", .run = bench_launch, .needs_gpu = true },
	{ "upload", "1 MiB frames from eight processes", .run = bench_upload, .needs_gpu = true },
	{ "mapped", "small frames in place, or by the copy engines", .run = bench_mapped, .needs_gpu = true },
#ifdef GPUJOB_HAVE_CUDA
	{ "driver", "a stream-written flag, and batches of copies", .run = bench_driver_calls,
	  .needs_gpu = true },
#endif
	{ "fairness", "a 2 kHz client's p99 beside a flood of large jobs", .run = bench_fairness },
	{ "idle-clients", "empty jobs beside 255 idle clients", .run = bench_idle_clients },
	{ "polled", "a stream of frames while the status is polled at 10 Hz", .run = bench_polled },
	{ "footprint", "processor time and memory of an idle daemon of its own", .run = bench_footprint },
	{ "writer", "the highest rate that 8 producers and a writer keep up", .run = bench_writer,
	  .only_if_named = true },
	{ "chaos", "faults and kills, always in a daemon of its own", .run = bench_chaos,
	  .only_if_named = true },
};

struct plan {
	struct bench bench;
	const char *backend; /* NULL if any will do */
	bool named[LENGTH(cases)], any_named;
};

static void print_help(void)
{
	puts("usage: gpuctl bench [CASE...] [OPTION...]\n\n"
	     "Times jobs through the daemon, each beside a baseline from the same run.\n"
	     "With no CASE it runs all that suit the device but writer and chaos, in a few minutes.\n");
	for (size_t i = 0; i < LENGTH(cases); i++)
		printf("  %-20s%s%s\n", cases[i].name, cases[i].help,
		       cases[i].needs_gpu ? " (GPU only)" : "");
	puts("\n"
	     "  --json              one JSON object per line\n"
	     "  --socket PATH       use this daemon (or $GPUJOB_SOCKET), not a private one with one thread\n"
	     "  --backend cpu|cuda  the back end to time (default: cuda if there is a GPU)\n"
	     "  --seconds S         the time for each row with its baseline (default 2)\n"
	     "  --quick             small sizes, only to see that the cases work\n"
	     "  --dtype f32|i16|i32\n"
	     "                      the output of the jungfrau cases (default i16)\n"
	     "  --frames FILE --pedestal FILE --gain FILE\n"
	     "                      their input, repeated to 256 MiB (default: simulated)");
}

static int choose_case(struct plan *plan, const char *name, gpujob_error *err)
{
	for (size_t i = 0; i < LENGTH(cases); i++)
		if (strcmp(name, cases[i].name) == 0) {
			plan->named[i] = plan->any_named = true;
			return 0;
		}
	return fail(err, -EINVAL, "there is no case '%s'", name);
}

static int choose_dtype(struct bench *bench, const char *name, gpujob_error *err)
{
	static const enum element types[] = { ELEMENT_F32, ELEMENT_I16, ELEMENT_I32 };
	for (size_t i = 0; i < LENGTH(types); i++)
		if (strcmp(name, elements[types[i]].name) == 0) {
			bench->dtype = types[i];
			return 0;
		}
	return fail(err, -EINVAL, "--dtype is f32, i16 or i32");
}

static int take_option(struct plan *plan, int option, const char *word, gpujob_error *err)
{
	struct bench *bench = &plan->bench;
	char *end;
	switch (option) {
	case 'h':
		print_help();
		exit(EXIT_SUCCESS);
	case 'j':
		bench->json = true;
		return 0;
	case 'q':
		bench->quick = true;
		return 0;
	case 's':
		bench->socket = optarg;
		return 0;
	case 'f':
		bench->frames_path = optarg;
		return 0;
	case 'p':
		bench->pedestal_path = optarg;
		return 0;
	case 'g':
		bench->gain_path = optarg;
		return 0;
	case 'd':
		return choose_dtype(bench, optarg, err);
	case 'b':
		plan->backend = optarg;
		if (strcmp(optarg, "cpu") != 0 && strcmp(optarg, "cuda") != 0)
			return fail(err, -EINVAL, "--backend is cpu or cuda");
		return 0;
	case 't':
		bench->seconds = strtod(optarg, &end);
		if (*end || !(bench->seconds > 0 && bench->seconds <= MAX_SECONDS))
			return fail(err, -EINVAL, "--seconds is a number above 0 and up to %d", MAX_SECONDS);
		return 0;
	case ':':
		return fail(err, -EINVAL, "%s needs a value", word);
	default:
		return fail(err, -EINVAL, "there is no option '%s'", word);
	}
}

static int parse(int argc, char **argv, struct plan *plan, gpujob_error *err)
{
	static const struct option options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "json", no_argument, NULL, 'j' },
		{ "quick", no_argument, NULL, 'q' },
		{ "socket", required_argument, NULL, 's' },
		{ "backend", required_argument, NULL, 'b' },
		{ "seconds", required_argument, NULL, 't' },
		{ "dtype", required_argument, NULL, 'd' },
		{ "frames", required_argument, NULL, 'f' },
		{ "pedestal", required_argument, NULL, 'p' },
		{ "gain", required_argument, NULL, 'g' },
		{ 0 },
	};
	struct bench *bench = &plan->bench;
	int rc = 0;
	for (int option; rc >= 0 && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;)
		rc = take_option(plan, option, argv[optind - 1], err);
	for (int i = optind; rc >= 0 && i < argc; i++)
		rc = choose_case(plan, argv[i], err);
	if (rc >= 0 &&
	    (!bench->frames_path != !bench->pedestal_path || !bench->frames_path != !bench->gain_path))
		rc = fail(err, -EINVAL, "--frames, --pedestal and --gain go together");
	if (bench->seconds == 0)
		bench->seconds = bench->quick ? 0.05 : 2;
	return rc;
}

static int choose_gpu(struct bench *bench, gpujob_error *err)
{
#ifdef GPUJOB_HAVE_CUDA
	bench->gpu = &bare_cuda;
	return 0;
#else
	return fail(err, -ENOTSUP,
		    "this build has no CUDA for the baselines on GPU %d, %s; use --backend cpu",
		    bench->native_handle, bench->device);
#endif
}

static int get_ready(struct plan *plan, gpujob_error *err)
{
	struct bench *bench = &plan->bench;
	int rc = survey(bench, err);
	if (rc < 0)
		return rc;
	if (plan->backend && strcmp(plan->backend, bench->backend) != 0)
		return fail(err, -EINVAL, "the daemon on %s has the %s back end; name no socket to time %s",
			    bench->socket, bench->backend, plan->backend);
	return strcmp(bench->backend, "cuda") == 0 ? choose_gpu(bench, err) : 0;
}

static int run_case(struct bench *bench, const struct bench_case_row *row, gpujob_error *err)
{
	if (row->needs_gpu && !bench->gpu)
		return fail(err, -ENODEV, "this case needs a GPU, and the daemon has the CPU back end");
	bool uses_gpu = bench->gpu && !row->forks_contexts;
	int rc = uses_gpu ? bench->gpu->open(bench->native_handle, err) : 0;
	if (rc >= 0)
		rc = gpujob_connect(bench->socket, NULL, &bench->client, err);
	if (rc < 0)
		return rc;
	rc = row->run(bench, err);
	if (uses_gpu)
		bench->gpu->release();
	gpujob_close(bench->client);
	return rc;
}

static int run_plan(void *context, const char *socket)
{
	struct plan *plan = context;
	struct bench *bench = &plan->bench;
	gpujob_error err;
	bench->socket = socket;
	if (get_ready(plan, &err) < 0) {
		fprintf(stderr, "gpujob-bench: %s\n", err.message);
		return EXIT_FAILURE;
	}
	report_heading(bench);

	int status = EXIT_SUCCESS;
	for (size_t i = 0; i < LENGTH(cases); i++) {
		bool wanted = plan->any_named
				      ? plan->named[i]
				      : !cases[i].only_if_named && (bench->gpu || !cases[i].needs_gpu);
		if (!wanted || run_case(bench, &cases[i], &err) >= 0)
			continue;
		fprintf(stderr, "gpujob-bench: %s: %s\n", cases[i].name, err.message);
		if (err.code == -ENOSPC)
			fputs("gpujob-bench: the cases need up to 1.5 GiB free in /dev/shm. Start a "
			      "container with --shm-size=2g, or use --quick to see only that they work.\n",
			      stderr);
		status = EXIT_FAILURE;
	}
	if (bench->gpu)
		bench->gpu->close();
	return status;
}

int main(int argc, char **argv)
{
	struct plan plan = { .bench = { .dtype = ELEMENT_I16, .socket = getenv("GPUJOB_SOCKET") } };
	gpujob_error err;
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (parse(argc, argv, &plan, &err) < 0) {
		fprintf(stderr, "gpujob-bench: %s; see --help\n", err.message);
		return EXIT_USAGE;
	}
	if (plan.bench.socket && plan.bench.socket[0])
		return run_plan(&plan, plan.bench.socket);

	const char *backend = plan.backend ? plan.backend : "auto";
	const char *const daemon_args[] = { "--backend", backend, "--threads", "1", "--pool", "none", NULL };
	int status = guard_run(daemon_args, run_plan, &plan, &err);
	if (status < 0)
		fprintf(stderr, "gpujob-bench: %s\n", err.message);
	return status < 0 ? EXIT_FAILURE : status;
}
