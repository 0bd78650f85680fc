/* One producer's results, as its writers and viewers see them. */
#include "tests/system/harness/producer.h"

#include <poll.h>
#include <sys/mman.h>

#include "proto/ring.h"

/* Requires that the producer completes exactly `jobs` in all, and is then held back. */
static void require_held_at(struct producer *producer, uint64_t reaped, uint64_t jobs)
{
	gpujob_completion done;
	for (uint64_t tag = reaped; tag < jobs; tag++)
		reap_ok(producer->queue, tag);
	require_eq(gpujob_reap(producer->queue, &done, 1, GLANCE_MS, NULL), 0);
}

SystemTest(publishing, a_writer_sees_the_tag_verdict_results_and_output_of_every_job)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .number = 1, .slots = 4);
	gpujob_subscription *writer = subscribe(client, "left", GPUJOB_WRITER);
	gpujob_frame frame;
	require_eq(gpujob_next(writer, &frame, GLANCE_MS, NULL), 0);

	produce(&producer, 1);
	nop(producer.queue, 1);
	copy(producer.queue, 2, words(producer.out, 4 * FRAME_WORDS, 1), words(producer.in, 0, 1));
	run(producer.queue, 3, kernel_named(producer.client, "memory.sum"), words(producer.out, 0, 1));
	fill_words(producer.queue, 4, words(producer.in, 0, 1), 5);
	consume(writer, 1, 0, 1);
	for (uint64_t tag = 1; tag <= 4; tag++) {
		frame = next_frame(writer);
		require(frame.number == tag && frame.job.tag == tag && !frame.data && frame.size == 0);
		require_error(&frame.job.error, tag == 2 ? -ERANGE : 0, tag == 2 ? "to" : "");
		require_eq(frame.job.results[0], tag == 3 ? pattern(1, 0) : 0);
		require(frame.job.submitted_ns && frame.job.submitted_ns <= frame.job.finished_ns);
	}
	gpujob_queue_free(producer.queue);
	require_drained(writer);
}

SystemTest(publishing, a_writer_holds_back_a_producer_that_reuses_one_slot)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .slots = 1);
	gpujob_subscription *writer = subscribe(client, "left", GPUJOB_WRITER);
	produce(&producer, 40);
	for (uint64_t tag = 0; tag < 2; tag++) {
		gpujob_frame frame = next_frame(writer);
		require_held_at(&producer, tag, tag + 1);
		require_frame(&frame, 0, tag);
		ok(gpujob_release(writer, &frame, &err));
	}
	consume(writer, 0, 2, 40);
	finish(producer.queue);
}

SystemTest(publishing, the_slowest_writer_sets_the_pace_even_if_no_output_is_reused)
{
	enum { DEPTH = 4 };
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .slots = 16, .depth = DEPTH);
	gpujob_subscription *quick = subscribe(client, "left", GPUJOB_WRITER);
	gpujob_subscription *slow = subscribe(client, "left", GPUJOB_WRITER);
	produce(&producer, 2 * DEPTH);
	consume(quick, 0, 0, DEPTH);
	require_held_at(&producer, DEPTH, DEPTH);

	/* Releasing a frame releases the earlier ones. */
	next_frame(slow);
	consume(slow, 0, 1, 2);
	require_held_at(&producer, DEPTH, DEPTH + 2);
	gpujob_unsubscribe(slow);
	consume(quick, 0, DEPTH, 2 * DEPTH);
}

SystemTest(publishing, a_late_writer_starts_with_the_next_job_and_misses_none_after_it)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .number = 1, .slots = 2, .depth = 32);
	produce(&producer, 50);
	finish(producer.queue);
	gpujob_subscription *writer = subscribe(client, "left", GPUJOB_WRITER);
	produce(&producer, 30);
	consume(writer, 1, 50, 80);
	gpujob_unsubscribe(writer);

	/* And while jobs are in flight. */
	produce(&producer, 30);
	writer = subscribe(client, "left", GPUJOB_WRITER);
	produce(&producer, 1);
	gpujob_frame first = next_frame(writer);
	require(first.number >= 80);
	require_frame(&first, 1, first.number);
	ok(gpujob_release(writer, &first, &err));
	consume(writer, 1, first.number + 1, 111);
}

SystemTest(publishing, frames_wait_for_a_promised_writer_even_after_the_producer_has_gone)
{
	gpujob *client = rig_client();
	struct producer patient = producer_new("patient", .slots = 3, .flags = GPUJOB_AWAIT_WRITER);
	produce(&patient, 20);
	subscribe(client, "patient", GPUJOB_VIEWER);
	require_held_at(&patient, 0, 3);
	consume(subscribe(client, "patient", GPUJOB_WRITER), 0, 0, 20);

	struct producer brief = producer_new("brief", .number = 1, .slots = 3, .flags = GPUJOB_AWAIT_WRITER);
	produce(&brief, 3);
	finish(brief.queue);
	client_close(brief.client);
	client_close(patient.client);
	eventually(status_number("clients") == 1);
	gpujob_subscription *writer = subscribe(client, "brief", GPUJOB_WRITER);
	consume(writer, 1, 0, 3);
	require_drained(writer);
	client_close(client);
	eventually(status_number("region_bytes") == 0);
}

SystemTest(publishing, a_viewer_sees_the_latest_frame_and_is_told_when_it_was_overwritten)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .number = 1, .slots = 3, .depth = 8);
	gpujob_subscription *viewer = subscribe(client, "left", GPUJOB_VIEWER);
	produce(&producer, 50);
	nop(producer.queue, 0);
	finish(producer.queue);

	gpujob_frame frame = next_frame(viewer), none;
	require_frame(&frame, 1, 49);
	require_eq(gpujob_next(viewer, &none, 0, NULL), 0);
	produce(&producer, 2);
	finish(producer.queue);
	ok(gpujob_release(viewer, &frame, &err));

	frame = next_frame(viewer);
	require_frame(&frame, 1, 51);
	produce(&producer, 3);
	finish(producer.queue);
	refused(gpujob_release(viewer, &frame, &err), -ESTALE, "overwritten");
	client_close(producer.client);
	consume(viewer, 1, 54, 55);
	require_drained(viewer);
}

SystemTest(publishing, a_frame_that_a_viewer_releases_without_error_was_whole)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .slots = 2);
	gpujob_subscription *viewer = subscribe(client, "left", GPUJOB_VIEWER);
	uint32_t picture[FRAME_WORDS];
	while (producer.sent < PRODUCER_FRAMES) {
		produce(&producer, 20);
		for (uint64_t shown = 0; shown < producer.sent;) {
			gpujob_frame frame = next_frame(viewer);
			frame.data = memcpy(picture, frame.data, sizeof picture);
			if (gpujob_release(viewer, &frame, NULL) == -ESTALE)
				continue;
			require(frame.number >= shown);
			require_frame(&frame, 0, frame.number);
			shown = frame.number + 1;
		}
	}
}

SystemTest(publishing, a_subscriber_reads_the_producers_own_pages_and_cannot_write_them)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .slots = 1);
	gpujob_subscription *subscriptions[] = { subscribe(client, "left", GPUJOB_WRITER),
						 subscribe(client, "left", GPUJOB_VIEWER) };
	produce(&producer, 1);
	for (size_t i = 0; i < 2; i++) {
		gpujob_frame frame = next_frame(subscriptions[i]);
		*(uint32_t *)gpujob_data(producer.out) = i + 7;
		require_eq(*(const volatile uint32_t *)frame.data, i + 7);
		require(mprotect((void *)frame.data, frame.size, PROT_READ | PROT_WRITE) < 0 &&
			errno == EACCES);
	}

	gpujob_queue *queue = queue_new(client);
	fill_words(queue, 0, gpujob_all(producer.out), 0);
	refused(gpujob_queue_wait(queue, PATIENCE_MS, &err), -EPERM, "to");
}

SystemTest(publishing, a_name_can_be_published_again_while_its_old_frames_drain)
{
	gpujob *client = rig_client();
	struct producer old = producer_new("left", .slots = 8);
	gpujob_subscription *old_writer = subscribe(client, "left", GPUJOB_WRITER);
	produce(&old, 8);
	finish(old.queue);
	client_close(old.client);
	eventually(status_number("clients") == 1);

	struct producer new = producer_new("left", .number = 1, .slots = 2);
	gpujob_subscription *new_writer = subscribe(client, "left", GPUJOB_WRITER);
	produce(&new, 20);
	consume(new_writer, 1, 0, 10);
	consume(old_writer, 0, 0, 8);
	require_drained(old_writer);
	gpujob_unsubscribe(old_writer);
	consume(new_writer, 1, 10, 20);
	subscribe(client, "left", GPUJOB_VIEWER);
}

SystemTest(publishing, a_descriptor_drives_a_subscribers_event_loop)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .slots = 2);
	gpujob_subscription *writer = subscribe(client, "left", GPUJOB_WRITER);
	struct pollfd ready = { gpujob_subscription_fd(writer), POLLIN, 0 };
	gpujob_frame frame;
	for (uint64_t tag = 0; tag < 3; tag++) {
		require_eq(gpujob_next(writer, &frame, 0, NULL), 0);
		require_eq(poll(&ready, 1, 0), 0);
		produce(&producer, 1);
		require_eq(poll(&ready, 1, PATIENCE_MS), 1);
		consume(writer, 0, tag, tag + 1);
	}
	require_eq(gpujob_next(writer, &frame, 0, NULL), 0);
	client_close(producer.client);
	require_eq(poll(&ready, 1, PATIENCE_MS), 1);
	require_drained(writer);
}

SystemTest(publishing, mistakes_are_refused_by_name)
{
	gpujob *client = rig_client();
	struct producer producer = producer_new("left", .slots = 1);
	gpujob_queue *queue = queue_new(client);
	gpujob_memory *region = region_new(client, 64);
	gpujob_subscription *none;
	refused(gpujob_subscribe(client, "right", GPUJOB_WRITER, &none, &err), -ENOENT, "right");
	refused(gpujob_publish(queue, "left", region, 0, &err), -EEXIST, "left");
	refused(gpujob_publish(queue, "", region, 0, &err), -EINVAL, "name");
	refused(gpujob_publish(queue, "right", buffer_new(client, 64), 0, &err), -EINVAL, "region");
	refused(gpujob_publish(queue, "right", producer.out, 0, &err), -EPERM, "region");
	refused(gpujob_publish(producer.queue, "right", producer.out, 0, &err), -EINVAL, "published already");
	ok(gpujob_publish(queue, "right", region, 0, &err));
}

SystemTest(publishing, a_copy_from_another_device_cannot_slip_a_frame_past_the_writer)
{
	skip_unless(on_simulator(), "it needs two GPUs");
	rig_start();
	struct producer producer = producer_new("left", .slots = 1);
	gpujob_arg far = gpujob_all(words_on(producer.client, 1, GPUJOB_SCRATCH, FRAME_WORDS));
	refused(gpujob_copy(producer.queue, 0, gpujob_all(producer.out), far, &err), -EXDEV, "published");
	copy(producer.queue, 0, words(producer.in, 0, FRAME_WORDS), far);
	finish(producer.queue);
}

SystemTest(publishing, a_release_wakes_a_queue_whose_job_came_just_as_it_fell_asleep)
{
	gpujob *client = rig_client();
	gpujob_queue *queue = queue_on(client, 0, .depth = 1);
	ok(gpujob_publish(queue, "left", region_new(client, 4096), 0, &err));
	gpujob_subscription *writer = subscribe(client, "left", GPUJOB_WRITER);
	nop(queue, 0);
	for (uint64_t job = 0; job < 300; job++) {
		uint64_t finished = reap_ok(queue, job).finished_ns;
		while (clock_now() < finished + RING_PATIENCE + job * 10)
			continue;
		nop(queue, job + 1); /* which the writer holds back */
		gpujob_frame frame = next_frame(writer);
		usleep(100);
		ok(gpujob_release(writer, &frame, &err));
	}
}
