/* A client for each module, each with one frame per job, beside one client with large batches. */
#include "kernels/jungfrau/jungfrau.h"
#include "tests/bench/crew.h"
#include "tests/bench/readout.h"
#include "tests/bench/report.h"

/* Both sides go through the same number of frames, 256 MiB of them, in eight batches. */
enum { SLOTS = 32, BATCHES = 8, WHOLE_MODULES = 8 };

struct module {
	struct readout readout; /* first, for readout_run() */
	const char *socket;
};

static int module_open(void *context, unsigned member, gpujob_error *err)
{
	struct module *module = context;
	int rc = readout_open(&module->readout, module->socket, member, err);
	return rc < 0 ? rc : readout_check(&module->readout, readout_run, module, "the daemon", err);
}

static int compare(const struct bench *bench, unsigned clients, gpujob_error *err)
{
	char name[32], baseline[64];
	snprintf(name, sizeof name, "jungfrau-clients/%u", clients);
	uint64_t rows = bench->quick ? 1 : MODULE_ROWS * WHOLE_MODULES / clients;
	uint32_t slots = bench->quick ? BATCHES : SLOTS;
	if (bench->quick)
		clients = 2;
	uint32_t batch = clients * slots / BATCHES;

	struct module each = { { rows, slots, 1, .feed.window = slots }, bench->socket };
	struct module one = { { rows, clients * slots, batch, .feed.window = BATCHES / 2 }, bench->socket };
	struct crew crew = { .open = module_open, .run = readout_run, .context = &each };
	struct runner runners[] = { { .run = crew_run, .context = &crew },
				    { .run = readout_run, .context = &one } };
	int rc = crew_start(&crew, clients, err);
	if (rc >= 0)
		rc = module_open(&one, clients, err);
	if (rc >= 0)
		rc = race(runners, LENGTH(runners), BATCHES / 2, bench->seconds, err);
	crew_stop(&crew);
	readout_close(&one.readout);
	if (rc < 0)
		return rc;
	snprintf(baseline, sizeof baseline, "one client with %u frames in a job", batch);
	report(bench, &(struct row){ .name = name,
				     .unit = "frames/s",
				     .value = runners[0].rate * clients,
				     .baseline = baseline,
				     .baseline_value = runners[1].rate * batch,
				     .extras = { { "frame_bytes", (double)one.readout.frame_size } } });
	return 0;
}

int bench_modules(const struct bench *bench, gpujob_error *err)
{
	int rc = compare(bench, WHOLE_MODULES, err);
	return rc < 0 ? rc : compare(bench, CREW_MAX, err);
}
