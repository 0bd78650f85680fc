/* A bad job fails with a message that names its field, and harms nothing. */
#include "tests/system/harness/harness.h"

enum { WORDS = 1024, SIZE = WORDS * 4 };

static gpujob *client;
static gpujob_queue *queue;
static gpujob_memory *in, *out;
static const gpujob_kernel *affine;

static void set_up(void)
{
	daemon_start();
	client = client_new("clumsy");
	queue = queue_new(client);
	in = region_new(client, SIZE);
	out = region_new(client, SIZE);
	affine = kernel_named(client, "memory.affine");
	fill_pattern(in, 12);
	fill_pattern(out, 13);
}

/* The job tagged 0 fails, its message begins with the field, and the job after it succeeds. */
#define require_failure(code, field) require_failure_at(HERE, code, field)
static void require_failure_at(struct place place, int code, const char *field)
{
	nop(queue, 1);
	gpujob_completion done = reap_at(place, queue, 0, false);
	require_error_at(place, &done.error, code, field);
	if (strncmp(done.error.message, field, strlen(field)) != 0)
		test_failed(place, "\"%s\" does not begin with \"%s\"", done.error.message, field);
	reap_at(place, queue, 1, true);
}

static void require_no_harm(void)
{
	const uint32_t *input = gpujob_data(in), *result = gpujob_data(out);
	require_each(input, WORDS, pattern(12, i));
	require_each(result, WORDS, pattern(13, i));
	require_service(client);
	require_eq(status_number("devices.0.restarts"), 0);
}

/* Tries the slice in each place that a job has for one. */
static void require_slice_refused(gpujob_arg bad, int code)
{
	gpujob_arg good_in = gpujob_slice(in, 0, bad.size), good_out = gpujob_slice(out, 0, bad.size);
	copy(queue, 0, bad, good_in);
	require_failure(code, "to");
	copy(queue, 0, good_out, bad);
	require_failure(code, "from");
	run(queue, 0, affine, bad, good_out, gpujob_integer(1));
	require_failure(code, "in");
	run(queue, 0, affine, good_in, bad, gpujob_integer(1));
	require_failure(code, "out");
}

SystemTest(bad_jobs, an_unknown_handle)
{
	set_up();
	gpujob_arg unknown = gpujob_all(in);
	unknown.handle += 1000;
	require_slice_refused(unknown, -ENOENT);
	require_no_harm();
}

SystemTest(bad_jobs, another_clients_handle)
{
	set_up();
	gpujob *owner = client_new("owner");
	gpujob_memory *region = region_new(owner, SIZE);
	const uint32_t *data = fill_pattern(region, 14);
	require_slice_refused(gpujob_all(region), -EPERM);
	require_slice_refused(gpujob_all(buffer_new(owner, SIZE)), -EPERM);
	require_each(data, WORDS, pattern(14, i));
	require_service(owner);
	require_no_harm();
}

SystemTest(bad_jobs, a_slice_out_of_range_or_overflowing)
{
	/* JSON cannot even carry a number above 2^63 - 1. */
	const int wraps_code = test_transport() == GPUJOB_RING ? -ERANGE : -EINVAL;
	set_up();
	gpujob_memory *region = region_new(client, SIZE), *buffer = buffer_new(client, SIZE);
	for (int k = 0; k < 2; k++) {
		const gpujob_memory *memory = k ? buffer : region;
		require_slice_refused(gpujob_slice(memory, 4, SIZE), -ERANGE);
		require_slice_refused(gpujob_slice(memory, SIZE, 4), -ERANGE);
		require_slice_refused(gpujob_slice(memory, INT64_MAX - 3, 8), -ERANGE);
		require_slice_refused(gpujob_slice(memory, UINT64_MAX - 3, 8), wraps_code);
		run(queue, 0, affine, gpujob_slice(memory, 8, UINT64_MAX - 3), gpujob_all(out),
		    gpujob_integer(1));
		require_failure(wraps_code, "in");
	}

	const gpujob_view good = { gpujob_all(in).handle, 0, 4, 1, { 5 }, .pitch = { 4 } };
	const gpujob_view wraps = { gpujob_all(out).handle, 0, 4, 1, { 5 }, .pitch = { (uint64_t)1 << 62 } };
	ok(gpujob_copy_view(queue, 0, &wraps, &good, &err));
	require_failure(-ERANGE, "to");
	ok(gpujob_fill(queue, 0, &wraps, &(uint32_t){ 0 }, &err));
	require_failure(-ERANGE, "to");
	require_no_harm();
}

SystemTest(bad_jobs, a_wrong_size_for_the_kernel)
{
	set_up();
	run(queue, 0, affine, words(in, 0, 100), words(out, 0, 99), gpujob_integer(1));
	require_failure(-EINVAL, "out");
	run(queue, 0, affine, gpujob_slice(in, 0, 6), gpujob_slice(out, 0, 6), gpujob_integer(1));
	require_failure(-EINVAL, "in");
	run(queue, 0, affine, gpujob_slice(in, 2, 8), gpujob_slice(out, 0, 8), gpujob_integer(1));
	require_failure(-EINVAL, "in");

	/* A table for 10 pixels. */
	const gpujob_kernel *convert = kernel_named(client, "jungfrau.convert_f32");
	gpujob_arg table = words(in, 0, 60);
	run(queue, 0, convert, table, gpujob_slice(in, 1000, 30), words(out, 0, 15));
	require_failure(-EINVAL, "raw");
	run(queue, 0, convert, table, gpujob_slice(in, 1000, 40), words(out, 0, 10));
	require_failure(-EINVAL, "out");
	run(queue, 0, convert, words(in, 0, 61), gpujob_slice(in, 1000, 20), words(out, 0, 10));
	require_failure(-EINVAL, "table");
	/* A kernel's own check sees which arrays were given: here track, without the rms that it needs. */
	run(queue, 0, convert, table, gpujob_slice(in, 1000, 20), words(out, 0, 10), gpujob_none(),
	    gpujob_none(), words(out, 10, 10));
	require_failure(-EINVAL, "rms");
	require_no_harm();
}

SystemTest(bad_jobs, an_argument_that_is_missing_or_of_the_wrong_kind)
{
	set_up();
	run(queue, 0, affine, gpujob_all(in), gpujob_all(out));
	require_failure(-EINVAL, "scale");
	run(queue, 0, affine, gpujob_all(in), gpujob_none(), gpujob_integer(1));
	require_failure(-EINVAL, "out");
	run(queue, 0, affine, gpujob_integer(1), gpujob_all(out), gpujob_integer(1));
	require_failure(-EINVAL, "in");
	const gpujob_arg scales[] = { gpujob_all(in), gpujob_real(1.5), gpujob_integer(-1),
				      gpujob_integer(1L << 32) };
	for (size_t k = 0; k < COUNT(scales); k++) {
		run(queue, 0, affine, gpujob_all(in), gpujob_all(out), scales[k]);
		require_failure(-EINVAL, "scale");
	}
	const gpujob_kernel *kernel;
	refused(gpujob_kernel_find(client, "memory.nothing", &kernel, &err), -ENOENT, "memory.nothing");
	require_no_harm();
}

SystemTest(bad_jobs, an_output_that_overlaps_an_input)
{
	set_up();
	copy(queue, 0, words(out, 9, 10), words(out, 0, 10));
	require_failure(-EINVAL, "to");
	run(queue, 0, affine, words(out, 0, 10), words(out, 9, 10), gpujob_integer(1));
	require_failure(-EINVAL, "out");
	require_no_harm();
}
