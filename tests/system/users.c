/* Clients of different users. */
#include "tests/system/harness/rig.h"

#include <grp.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "client/lib/queue.h"

enum { ALICE = 61001, BOB, STRANGERS_GROUP };

/* The daemon goes by who connects. Afterwards the test is root again. */
static int connect_as(uid_t user, gid_t group, gpujob **client, gpujob_error *err)
{
	gid_t own_group = getegid();
	require(setegid(group) == 0 && seteuid(user) == 0);
	int rc = gpujob_connect(NULL, "user", client, err);
	require(seteuid(0) == 0 && setegid(own_group) == 0);
	return rc;
}

static gpujob *client_of(uid_t user)
{
	gpujob *client;
	ok(connect_as(user, getegid(), &client, &err));
	return client;
}

static void start_for_users(void)
{
	skip_unless(geteuid() == 0 && setgroups(0, NULL) == 0, "it takes root to be several users");
	require(chmod(temporary(""), 0711) == 0);
	daemon_start(.args = "--limits.user.queues 2");
}

static void require_job_refused(gpujob_queue *queue, const char *why)
{
	gpujob_completion done = reap(queue, 0);
	require_error(&done.error, -EPERM, why);
}

static int ask(gpujob *client, const char *request, gpujob_error *err)
{
	char *reply = NULL;
	int rc = gpujob_request(client, request, -1, &reply, err);
	free(reply);
	return rc;
}

SystemTest(users, nobody_reads_writes_waits_on_or_frees_what_is_anothers)
{
	start_for_users();
	gpujob *alice = client_of(ALICE), *bob = client_of(BOB);
	gpujob_memory *secrets[] = { region_new(alice, 4096), buffer_new(alice, 4096),
				     buffer_new(alice, 4096) };
	ok(gpujob_buffer_name(secrets[2], "private", 0, &err));
	gpujob_queue *hers = queue_new(alice), *his = queue_new(bob);
	gpujob_memory *own = region_new(bob, 4096), *opened;
	for (size_t i = 0; i < 3; i++) {
		copy(his, 0, gpujob_all(own), gpujob_all(secrets[i]));
		require_job_refused(his, "from:");
		copy(his, 0, gpujob_all(secrets[i]), gpujob_all(own));
		require_job_refused(his, "to:");
		refused(ask(bob,
			    format("{\"request\": \"free\", \"handle\": %ju}",
				   (uintmax_t)gpujob_all(secrets[i]).handle),
			    &err),
			-EPERM, "another client");
	}
	/* The library would not even submit this, so it is written into the ring by hand. */
	gpujob_queue *forged = queue_with(bob, (gpujob_queue_options){ 0 });
	worker_pause();
	nop(forged, 0);
	forged->ring->slots[0].job = (struct job){ .op = JOB_WAIT, .wait.queue = gpujob_queue_handle(hers) };
	worker_resume();
	require_job_refused(forged, "queue:");
	gpujob_queue_free(forged);

	require(gpujob_buffer_open(bob, "private", &opened, NULL) < 0);
	require(gpujob_buffer_remove(bob, "private", NULL) < 0);
	gpujob_subscription *subscription;
	ok(gpujob_publish(hers, "frames", secrets[0], 0, &err));
	require(gpujob_subscribe(bob, "frames", GPUJOB_VIEWER, &subscription, NULL) < 0);

	/* Limits are each user's own. */
	queue_new(alice);
	refused(gpujob_queue_new(alice, 0, NULL, &hers, &err), -EDQUOT, "limits.user.queues");
	queue_new(bob);
	gpujob_close(alice);
	gpujob_close(bob);
}

SystemTest(users, what_is_shared_can_be_read_and_not_written)
{
	start_for_users();
	gpujob *alice = client_of(ALICE), *bob = client_of(BOB);
	gpujob_queue *hers = queue_new(alice), *his = queue_new(bob);
	gpujob_memory *buffer = buffer_new(alice, 4096), *opened;
	fill_words(hers, 0, gpujob_all(buffer), 7);
	finish(hers);
	ok(gpujob_buffer_name(buffer, "gain", GPUJOB_SHARED, &err));
	ok(gpujob_buffer_open(bob, "gain", &opened, &err));
	fill_words(his, 0, gpujob_all(opened), 8);
	require_job_refused(his, "reading only");
	const uint32_t *data = download(bob, his, gpujob_all(opened));
	require_each(data, 1024, 7);
	refused(gpujob_buffer_remove(bob, "gain", &err), -EPERM, "gain");

	gpujob_memory *region = region_new(alice, 4096);
	gpujob_subscription *subscription;
	gpujob_frame frame;
	ok(gpujob_publish(hers, "frames", region, GPUJOB_SHARED, &err));
	ok(gpujob_subscribe(bob, "frames", GPUJOB_VIEWER, &subscription, &err));
	fill_words(hers, 0, gpujob_all(region), 9);
	require_eq(ok(gpujob_next(subscription, &frame, PATIENCE_MS, &err)), 1);
	require_eq(*(const uint32_t *)frame.data, 9);
	require(mprotect((void *)frame.data, 4096, PROT_READ | PROT_WRITE) < 0);
	gpujob_close(alice);
	gpujob_close(bob);
}

SystemTest(users, only_its_owner_registers_a_segment_and_only_administrators_kick_trace_and_load)
{
	start_for_users();
	gpujob *alice = client_of(ALICE), *bob = client_of(BOB);
	int fd = memfd_create("frames", 0);
	require(fd >= 0 && ftruncate(fd, 4096) == 0 && fchown(fd, ALICE, -1) == 0);
	gpujob_memory *region;
	refused(gpujob_region_register(bob, fd, GPUJOB_REGION, &region, &err), -EPERM,
		"belongs to user 61001");
	ok(gpujob_region_register(alice, fd, GPUJOB_REGION, &region, &err));

	const char *kick = format("{\"request\": \"kick\", \"client\": %jd}",
				  (intmax_t)status_number("clients.0.client"));
	refused(ask(bob, kick, &err), -EPERM, "only root");
	refused(ask(bob, "{\"request\": \"trace\"}", &err), -EPERM, "only root");
	refused(ask(bob, "{\"request\": \"load\"}", &err), -EPERM, "only root");
	ok(ask(client_new("root"), kick, &err));
	require_eq(status_number("clients.0.uid"), BOB);
	gpujob_close(alice);
	gpujob_close(bob);
}

SystemTest(users, those_outside_the_sockets_group_cannot_connect)
{
	start_for_users();
	gpujob *client;
	refused(connect_as(ALICE, STRANGERS_GROUP, &client, &err), -EACCES, "group");
}
