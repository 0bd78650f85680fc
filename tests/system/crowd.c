/* Many processes at once, half of them on each transport. */
#include "tests/system/harness/harness.h"

enum { CLIENTS = 16, JOBS_EACH = 100000 / CLIENTS, DEPTH = 64, WORDS = 32 };

/* Two jobs in three run a kernel and the third copies, so that some can be merged and some cannot. */
static uint32_t scale_of(uint32_t number)
{
	return number % 3 ? 7 : 1;
}

static void stream_numbered_jobs(int index)
{
	gpujob *client = client_new(format("readout %d", index));
	gpujob_queue *queue = queue_with(
		client, (gpujob_queue_options){ .depth = DEPTH,
						.transport = index % 2 ? GPUJOB_ZEROMQ : GPUJOB_RING });
	gpujob_memory *in = region_new(client, DEPTH * WORDS * 4),
		      *out = region_new(client, DEPTH * WORDS * 4);
	const gpujob_kernel *affine = kernel_named(client, "memory.affine");
	uint32_t *input = gpujob_data(in);
	const uint32_t *results = gpujob_data(out);
	raise(SIGSTOP); /* All start together. */

	const uint32_t first = index * JOBS_EACH, end = first + JOBS_EACH;
	for (uint32_t next = first, oldest = first; oldest < end; oldest++) {
		for (; next < end && next < oldest + DEPTH; next++) {
			uint32_t slot = next % DEPTH * WORDS;
			for (int i = 0; i < WORDS; i++)
				input[slot + i] = pattern(next, i);
			if (scale_of(next) == 1)
				copy(queue, next, words(out, slot, WORDS), words(in, slot, WORDS));
			else
				run(queue, next, affine, words(in, slot, WORDS), words(out, slot, WORDS),
				    gpujob_integer(scale_of(next)));
		}
		reap_ok(queue, oldest);
		const uint32_t *result = results + oldest % DEPTH * WORDS;
		require_each(result, WORDS, pattern(oldest, i) * scale_of(oldest));
	}
	gpujob_completion extra;
	require_eq(ok(gpujob_reap(queue, &extra, 1, 20, &err)), 0);
	client_close(client);
}

SystemTest(crowd, sixteen_clients_get_100000_jobs_done_once_and_in_order)
{
	daemon_start(.simulator = "--defer 0");
	pid_t clients[CLIENTS];
	for (int i = 0; i < CLIENTS; i++)
		clients[i] = child_start(stream_numbered_jobs, i);
	for (int i = 0; i < CLIENTS; i++)
		child_wait_stopped(clients[i]);
	require_eq(status_number("clients"), CLIENTS);
	for (int i = 0; i < CLIENTS; i++)
		require(kill(clients[i], SIGCONT) == 0);
	for (int i = 0; i < CLIENTS; i++)
		require_eq(child_wait(clients[i]), 0);

	eventually(status_number("clients") == 0);
	int64_t jobs = 0;
	for (int64_t device = status_number("devices"); device--;)
		jobs += status_number(format("devices.%d.jobs", (int)device));
	require_eq(jobs, 100000);
}
