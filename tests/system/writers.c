/* Eight producers and one writer, each a process, and some of them killed. */
#include "tests/system/harness/producer.h"

#include <stdio.h>

enum { PRODUCERS = 8, SLOTS = 8, VICTIM = 3 };

static const char *name_of(int producer)
{
	return format("module%d", producer);
}

static struct producer start_producing(int number)
{
	return producer_new(name_of(number), .number = number, .slots = SLOTS, .depth = 16,
			    .flags = GPUJOB_AWAIT_WRITER);
}

static void produce_all(int number)
{
	struct producer producer = start_producing(number);
	produce(&producer, PRODUCER_FRAMES);
	finish(producer.queue);
	if (number == VICTIM)
		raise(SIGKILL);
	client_close(producer.client);
}

static gpujob_subscription *subscribe_once_published(gpujob *client, int producer, enum gpujob_role role)
{
	const char *name = name_of(producer);
	gpujob_subscription *subscription;
	eventually(gpujob_subscribe(client, name, role, &subscription, NULL) == 0);
	return subscription;
}

static void start_producers(pid_t *pids, void (*body)(int number))
{
	rig_start();
	for (int k = 0; k < PRODUCERS; k++)
		pids[k] = child_start(body, k);
}

static void require_producers_end(const pid_t *pids, int victim)
{
	for (int k = 0; k < PRODUCERS; k++)
		require_eq(child_wait(pids[k]), k == victim ? -SIGKILL : 0);
}

SystemTest(writers, one_writer_gets_every_frame_of_eight_producers_even_of_a_killed_one)
{
	pid_t pids[PRODUCERS];
	start_producers(pids, produce_all);
	gpujob *client = client_new("writer");
	gpujob_subscription *writers[PRODUCERS];
	for (int k = 0; k < PRODUCERS; k++)
		writers[k] = subscribe_once_published(client, k, GPUJOB_WRITER);

	for (uint64_t tag = 0; tag < PRODUCER_FRAMES; tag++) {
		if (tag ==
		    PRODUCER_FRAMES - SLOTS) { /* The last frames are read after their producers have gone. */
			require_producers_end(pids, VICTIM);
			eventually(status_number("clients") == 1);
		}
		for (int k = 0; k < PRODUCERS; k++)
			consume(writers[k], k, tag, tag + 1);
	}
	for (int k = 0; k < PRODUCERS; k++) {
		require_drained(writers[k]);
		gpujob_unsubscribe(writers[k]);
	}
	eventually(status_number("region_bytes") == 0);
}

static void produce_and_expect_a_notice(int number)
{
	struct producer producer = start_producing(number);
	int notices = 0;
	produce(&producer, 2 * SLOTS - 1);
	for (uint64_t tag = 0; tag < PRODUCER_FRAMES; tag++) {
		produce(&producer, producer.sent < PRODUCER_FRAMES);
		notices += reap_ok(producer.queue, tag).writer_left;
	}
	require_eq(notices, 1);
	client_close(producer.client);
}

static void write_a_little_and_die(int frames)
{
	gpujob *client = client_new("writer");
	for (int k = 0; k < PRODUCERS; k++)
		consume(subscribe_once_published(client, k, GPUJOB_WRITER), k, 0, frames);
	raise(SIGKILL);
}

SystemTest(writers, producers_are_told_once_when_their_writer_is_killed_and_carry_on)
{
	pid_t pids[PRODUCERS];
	start_producers(pids, produce_and_expect_a_notice);
	require_eq(child_wait(child_start(write_a_little_and_die, 20)), -SIGKILL);
	require_producers_end(pids, -1);
	eventually(status_number("clients") == 0 && status_number("region_bytes") == 0);
}

static void require_file_has_all_frames(int producer)
{
	static uint32_t data[PRODUCER_FRAMES * FRAME_WORDS + 1];
	FILE *file = fopen(temporary(name_of(producer)), "re");
	require(file);
	require_eq(fread(data, sizeof *data, COUNT(data), file), COUNT(data) - 1);
	fclose(file);
	require_each(data, COUNT(data) - 1, pattern(producer, i));
}

SystemTest(writers, the_example_appends_each_producers_frames_to_its_file)
{
	pid_t pids[PRODUCERS];
	start_producers(pids, produce_all);
	gpujob *client = client_new("viewer");
	const char *argv[2 + 2 * PRODUCERS] = { built("bin/gpujob-writer") };
	for (int k = 0; k < PRODUCERS; k++) {
		subscribe_once_published(client, k, GPUJOB_VIEWER);
		argv[1 + 2 * k] = name_of(k);
		argv[2 + 2 * k] = temporary(name_of(k));
	}
	require_eq(program_run(argv), 0);
	require_producers_end(pids, VICTIM);
	for (int k = 0; k < PRODUCERS; k++)
		require_file_has_all_frames(k);

	require_eq(program(argv[0], "module0"), 2);
	require_eq(program(argv[0], "nobody", temporary("nothing")), 1);
	require_text(output(), "nobody");
}

static void produce_and_die_in_mid_flight(int number)
{
	struct producer producer = start_producing(number);
	produce(&producer, 2 * SLOTS);
	for (uint64_t tag = 0; tag < SLOTS / 2; tag++)
		reap_ok(producer.queue, tag);
	raise(SIGKILL);
}

SystemTest(writers, a_producer_killed_with_jobs_in_flight_leaves_whole_frames_and_no_gap)
{
	rig_start();
	require_eq(child_wait(child_start(produce_and_die_in_mid_flight, VICTIM)), -SIGKILL);
	gpujob_subscription *writer = subscribe(client_new("writer"), name_of(VICTIM), GPUJOB_WRITER);
	gpujob_frame frame;
	uint64_t tag = 0;
	for (; gpujob_next(writer, &frame, PATIENCE_MS, NULL) == 1; tag++) {
		require_frame(&frame, VICTIM, tag);
		ok(gpujob_release(writer, &frame, &err));
	}
	require(tag >= SLOTS / 2);
	require_drained(writer);
}

SystemTest(writers, a_writer_misses_no_frame_when_the_worker_is_replaced)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .slots = SLOTS);
	gpujob_subscription *writer = subscribe(client, "left", GPUJOB_WRITER);
	produce(&producer, PRODUCER_FRAMES);
	consume(writer, 0, 0, 20);
	gpujob_frame held = next_frame(writer);
	pid_t killed = worker_pid();
	require(kill(killed, SIGKILL) == 0);
	eventually(process_ended(killed));
	require_service(client);
	require_frame(&held, 0, 20);
	ok(gpujob_release(writer, &held, &err));
	consume(writer, 0, 21, PRODUCER_FRAMES);
	finish(producer.queue);
}
