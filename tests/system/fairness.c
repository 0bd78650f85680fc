/* Whose job goes first. These count jobs; `gpuctl bench fairness` has the times. */
#include "tests/system/harness/rig.h"

enum { JOBS = 400 };

struct contender {
	gpujob_queue *queue;
	gpujob_completion done[JOBS];
};

static void enter(gpujob *client, struct contender *contender, enum gpujob_priority priority)
{
	contender->queue = queue_on(client, 0, .depth = JOBS, .priority = priority);
}

/* Every queue is full before the first job starts. */
static void contend(gpujob *const *clients, struct contender *contenders, size_t count)
{
	worker_pause();
	for (size_t i = 0; i < count; i++)
		for (int job = 0; job < JOBS; job++)
			run(contenders[i].queue, job, kernel_named(clients[i], "test.spin"),
			    gpujob_integer(50000));
	eventually(status_number("clients.0.queue_depth") + status_number("clients.1.queue_depth") ==
		   (int64_t)count * JOBS);
	worker_resume();
	for (size_t i = 0; i < count; i++)
		for (int job = 0; job < JOBS; job++)
			contenders[i].done[job] = reap_ok(contenders[i].queue, job);
}

static int finished_before(const struct contender *contender, const struct contender *rival)
{
	int count = 0;
	while (count < JOBS && contender->done[count].finished_ns < rival->done[JOBS - 1].finished_ns)
		count++;
	return count;
}

SystemTest(fairness, a_client_gets_no_more_for_having_more_queues)
{
	static struct contender contenders[7];
	gpujob *modest = rig_client(), *greedy = client_new("greedy"), *clients[COUNT(contenders)];
	for (size_t i = 0; i < COUNT(contenders); i++)
		enter(clients[i] = i ? greedy : modest, &contenders[i], GPUJOB_NORMAL);
	contend(clients, contenders, COUNT(contenders));
	int greedy_jobs = 0;
	for (size_t i = 1; i < COUNT(contenders); i++)
		greedy_jobs += finished_before(&contenders[i], contenders);
	/* Shares by queue would make it 6 x JOBS, and exact ones by client JOBS. */
	require_that(greedy_jobs < 5 * JOBS, "the greedy client got %d jobs done", greedy_jobs);
}

SystemTest(fairness, high_priority_goes_first_and_low_is_not_starved)
{
	static struct contender contenders[2];
	gpujob *clients[] = { rig_client(), client_new("urgent") };
	enter(clients[0], &contenders[0], GPUJOB_LOW);
	enter(clients[1], &contenders[1], GPUJOB_HIGH);
	contend(clients, contenders, 2);
	int low_jobs = finished_before(&contenders[0], &contenders[1]);
	require_that(low_jobs > 0 && low_jobs < JOBS, "the low priority got %d jobs done", low_jobs);
}

SystemTest(fairness, small_jobs_get_through_in_the_middle_of_another_clients_large_one)
{
	enum { PASSES = 4096 };
	gpujob *flooder = rig_client(), *readout = client_new("readout");
	gpujob_queue *flood = queue_on(flooder, 0), *queue = queue_on(readout, 0);
	gpujob_memory *small = words_on(readout, 0, GPUJOB_SCRATCH, 100);
	gpujob_memory *large = region_new(flooder, 256 * MIB);
	worker_pause();
	for (int job = 0; job < 4; job++)
		copy(flood, job, gpujob_slice(large, 0, 128 * MIB),
		     gpujob_slice(large, 128 * MIB, 128 * MIB));
	worker_resume();
	static uint64_t finished_ns[PASSES];
	int count = 0;
	for (; count < PASSES && !gpujob_queue_is_empty(flood); count++) {
		fill_words(queue, count, gpujob_all(small), 1);
		finished_ns[count] = reap_ok(queue, count).finished_ns;
	}
	int inside = 0;
	for (int job = 0; job < 4; job++) {
		gpujob_completion done = reap_ok(flood, job);
		for (int i = 0; i < count; i++)
			inside += finished_ns[i] > done.started_ns && finished_ns[i] < done.finished_ns;
	}
	require(inside > 0);
}

SystemTest(fairness, clients_that_are_all_behind_still_have_their_jobs_merged)
{
	enum { CLIENTS = 3, BACKLOG = 2 };
	daemon_start(.args = "--threads 1");
	gpujob_queue *queues[CLIENTS];
	gpujob_memory *regions[CLIENTS];
	for (int i = 0; i < CLIENTS; i++) {
		gpujob *client = client_new("readout");
		queues[i] = queue_on(client, 0);
		regions[i] = region_new(client, 2 * BACKLOG * MIB);
	}
	/* Beside this one, the others have wanted less than their share. */
	gpujob *busy = client_new("busy");
	gpujob_queue *queue = queue_on(busy, 0);
	gpujob_memory *region = region_new(busy, MIB);
	for (int job = 0; job < 2; job++) {
		fill_words(queue, job, gpujob_all(region), 1);
		reap_ok(queue, job);
	}
	worker_pause();
	for (int i = 0; i < CLIENTS; i++)
		for (uint64_t job = 0; job < BACKLOG; job++)
			copy(queues[i], job, gpujob_slice(regions[i], (BACKLOG + job) * MIB, MIB),
			     gpujob_slice(regions[i], job * MIB, MIB));
	for (int i = 0; i < CLIENTS; i++)
		eventually(status_number(format("clients.%d.queue_depth", i)) == BACKLOG);
	worker_resume();
	int merged = 0;
	for (int i = 0; i < CLIENTS; i++) {
		uint64_t started_ns = reap_ok(queues[i], 0).started_ns;
		merged += reap_ok(queues[i], 1).started_ns == started_ns;
	}
	require(merged > 0);
}

static void reserve_slowly(int unused)
{
	region_new(client_new("hoarder"), MIB);
}

SystemTest(fairness, slow_pinning_holds_up_neither_the_status_nor_other_clients_jobs)
{
	skip_unless(on_simulator(), "only the simulator can make pinning slow");
	daemon_start(.simulator = "--defer=0 --delay=cuMemHostRegister:2+=60000");
	gpujob *client = client_new("readout");
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *region = region_new(client, 4096);
	pid_t hoarder = child_start(reserve_slowly, 0);
	eventually(status_number("clients") == 2 && status_number("clients.1.regions") == 1);
	for (int job = 0; job < 100; job++) {
		fill_words(queue, job, gpujob_all(region), job);
		reap_ok(queue, job);
	}
	require(status_number("healthy") && !process_ended(hoarder));
	require(kill(hoarder, SIGKILL) == 0);
	daemon_kill();
}
