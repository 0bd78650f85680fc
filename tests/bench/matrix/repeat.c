/* The C columns of the matrix: repeats one job over the ring, over ZeroMQ and from 64 processes.
 *
 * usage: gpujob-repeat SOCKET JOB <MEMORY
 *
 * JOB is JSON from interfaces.py. MEMORY is a file with the job's memory as it is before the job, and then as
 * it must be after it. The output is JSON: the seconds that a job takes each way, and memcpy's. */
#include <jansson.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/job.h"
#include "proto/shm.h"
#include "tests/bench/crew.h"
#include "tests/bench/feed.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum { WINDOW = 64, CREW_ROUNDS = 3, PAGE = 4096 };

/* Every client registers the same segment, so the columns differ in nothing but the way in. */
struct plan {
	const char *socket, *name;
	json_t *args, *results;
	json_int_t size, moved; /* bytes of memory; bytes that the job reads and writes */
	double seconds;         /* for each column */
	int clients, segment;
	const char *before, *after;
	char *memory;
};

struct client {
	const struct plan *plan;
	enum gpujob_transport transport;
	gpujob *connection;
	struct feed feed;
	const gpujob_kernel *kernel;
	gpujob_queue *other; /* the queue that a wait waits for */
	gpujob_event *event;
	gpujob_view views[JOB_MAX_ARGS];
	gpujob_arg args[JOB_MAX_ARGS];
	size_t count;
};

/* ---- the operations; a context is a struct client ---- */

static int submit_copy(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct client *client = context;
	return gpujob_copy_view(queue, number, &client->views[0], &client->views[1], err);
}

static int submit_fill(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct client *client = context;
	return gpujob_fill(queue, number, &client->views[0], client->plan->before + client->views[1].offset,
			   err);
}

static int submit_wait(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct client *client = context;
	int rc = gpujob_nop(client->other, number, err);
	gpujob_event_record(client->event, client->other);
	return rc < 0 ? rc : gpujob_wait_for(queue, number, client->event, err);
}

static int do_nothing(void *argument, gpujob_error *err)
{
	(void)argument;
	(void)err;
	return 0;
}

static int submit_task(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	return gpujob_host_task(queue, number, do_nothing, context, err);
}

static int submit_kernel(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err)
{
	const struct client *client = context;
	return gpujob_run(queue, number, client->kernel, client->args, client->count, err);
}

static const struct operation {
	const char *name; /* NULL for any other, which is a kernel's */
	int (*submit)(void *context, gpujob_queue *queue, uint64_t number, gpujob_error *err);
} operations[] = {
	{ "empty", feed_nop },   { "copy", submit_copy },      { "fill", submit_fill },
	{ "wait", submit_wait }, { "host task", submit_task }, { NULL, submit_kernel },
};

/* ---- clients ---- */

static uint64_t count_at(const json_t *list, size_t index)
{
	return (uint64_t)json_integer_value(json_array_get(list, index));
}

/* An array is [offset, item size, shape, pitches]. */
static gpujob_arg read_arg(const json_t *arg, const gpujob_memory *region, gpujob_view *view)
{
	if (json_is_integer(arg))
		return gpujob_integer(json_integer_value(arg));
	if (!json_is_array(arg))
		return json_is_real(arg) ? gpujob_real(json_real_value(arg)) : gpujob_none();
	const json_t *shape = json_array_get(arg, 2), *pitches = json_array_get(arg, 3);
	*view = (gpujob_view){ gpujob_view_of(region).handle, count_at(arg, 0),
			       .item_size = (uint32_t)count_at(arg, 1) };
	for (; view->rank < json_array_size(shape) && view->rank < GPUJOB_MAX_RANK; view->rank++) {
		view->shape[view->rank] = count_at(shape, view->rank);
		view->pitch[view->rank] = count_at(pitches, view->rank);
	}
	return gpujob_span(view);
}

static int client_open(void *context, unsigned member, gpujob_error *err)
{
	(void)member;
	struct client *client = context;
	const struct plan *plan = client->plan;
	const struct operation *operation = operations;
	while (operation->name && strcmp(operation->name, plan->name) != 0)
		operation++;
	client->feed = (struct feed){ .window = WINDOW, .submit = operation->submit, .context = client };

	gpujob_memory *region = NULL;
	gpujob_queue_options other = { 2 * WINDOW, GPUJOB_FULL_REAPS, .transport = client->transport };
	int rc = gpujob_connect(plan->socket, NULL, &client->connection, err);
	gpujob *connection = client->connection;
	if (rc == 0)
		rc = gpujob_region_register(connection, plan->segment, GPUJOB_REGION, &region, err);
	if (rc == 0)
		rc = feed_open(&client->feed, connection, client->transport, err);
	if (rc == 0 && !operation->name)
		rc = gpujob_kernel_find(connection, plan->name, &client->kernel, err);
	if (rc == 0 && operation->submit == submit_wait)
		rc = gpujob_queue_new(connection, BENCH_DEVICE, &other, &client->other, err);
	if (rc == 0 && client->other)
		rc = gpujob_event_new(connection, &client->event, err);
	for (size_t i = 0; rc == 0 && i < json_array_size(plan->args) && i < JOB_MAX_ARGS; i++)
		client->args[client->count++] =
			read_arg(json_array_get(plan->args, i), region, &client->views[i]);
	return rc;
}

static int client_run(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	return feed_run(&((struct client *)context)->feed, first, count, err);
}

static int compare(void *context, uint64_t number, gpujob_error *err)
{
	(void)number;
	const struct client *client = context;
	const struct plan *plan = client->plan;
	bool same = memcmp(plan->memory, plan->after, (size_t)plan->size) == 0;
	for (size_t i = 0; i < json_array_size(plan->results) && i < GPUJOB_MAX_RESULTS; i++)
		same &= client->feed.completion->results[i] == count_at(plan->results, i);
	return same ? 0
		    : fail(err, -EPROTO, "C over %s did not give what Python gave",
			   client->transport == GPUJOB_RING ? "the ring" : "ZeroMQ");
}

static int client_check(struct client *client, gpujob_error *err)
{
	memcpy(client->plan->memory, client->plan->before, (size_t)client->plan->size);
	client->feed.finished = compare;
	int rc = client_run(client, 0, 1, err);
	client->feed.finished = NULL;
	return rc;
}

/* ---- timing ---- */

/* Reads half as many bytes as the job moves, and writes as many. Some distances would slow memcpy down. */
static int copy_bytes(void *context, uint64_t first, uint64_t count, gpujob_error *err)
{
	(void)first;
	(void)err;
	const struct plan *plan = context;
	size_t half = (size_t)plan->moved / 2, distance = roundup(half, PAGE);
	for (uint64_t i = 0; i < count; i++) {
		memcpy(plan->memory + distance, plan->memory, half);
		__asm__ volatile("" ::: "memory");
	}
	return 0;
}

/* A turn is a job from every member at least, so a large job gets only one. */
static int time_crew(const struct plan *plan, double alone, double *seconds, gpujob_error *err)
{
	struct client client = { .plan = plan, .transport = GPUJOB_RING };
	struct crew crew = { .open = client_open, .run = client_run, .context = &client };
	uint64_t each = 1 + (uint64_t)(plan->seconds / (alone * CREW_ROUNDS * plan->clients));
	double turns[CREW_ROUNDS];
	size_t rounds = 0;
	int rc = crew_start(&crew, (unsigned)plan->clients, err);
	for (double spent = 0; rc == 0 && rounds < CREW_ROUNDS && spent <= 3 * plan->seconds; rounds++) {
		double start = now_seconds();
		rc = crew_run(&crew, 0, each, err);
		spent += turns[rounds] = now_seconds() - start;
	}
	crew_stop(&crew);
	if (rc == 0)
		*seconds = percentile(turns, rounds, 0.4) / (double)each / plan->clients;
	return rc;
}

/* Closes its connection, since the daemon cuts large jobs into pieces while another client has work. */
static int time_client(const struct plan *plan, enum gpujob_transport transport, double *seconds,
		       gpujob_error *err)
{
	struct client client = { .plan = plan, .transport = transport };
	struct runner runner = { .run = client_run, .context = &client };
	int rc = client_open(&client, 0, err);
	if (rc == 0)
		rc = client_check(&client, err);
	if (rc == 0 && (rc = race(&runner, 1, 1, plan->seconds, err)) == 0)
		*seconds = 1 / runner.rate;
	gpujob_close(client.connection);
	return rc;
}

static int measure(struct plan *plan, gpujob_error *err)
{
	struct runner limit = { .run = copy_bytes, .context = plan };
	double ring = 0, zeromq = 0, crew = 0;
	int rc = time_client(plan, GPUJOB_RING, &ring, err);
	if (rc == 0)
		rc = time_client(plan, GPUJOB_ZEROMQ, &zeromq, err);
	if (rc == 0)
		rc = time_crew(plan, ring, &crew, err);
	if (rc == 0) /* last, since it spoils the job's input */
		rc = race(&limit, 1, 1, plan->seconds / 2, err);
	if (rc == 0)
		printf("{\"ring\": %g, \"zeromq\": %g, \"clients\": %g, \"memcpy\": %g}\n", ring, zeromq,
		       crew, 1 / limit.rate);
	return rc;
}

static int map_memory(struct plan *plan, gpujob_error *err)
{
	uint64_t room = roundup((uint64_t)MAX(plan->size, plan->moved + PAGE), SHM_HUGE_PAGE);
	plan->segment = shm_sealed("matrix", room);
	plan->memory = shm_map(plan->segment, room, PROT_READ | PROT_WRITE);
	plan->before = shm_map(STDIN_FILENO, 2 * (uint64_t)plan->size, PROT_READ);
	if (!plan->memory || !plan->before)
		return fail(err, last_error(), "cannot map the job's memory: %s", strerror(errno));
	plan->after = plan->before + plan->size;
	/* Huge pages if Linux has them, as in a region that the daemon makes. */
	for (uint64_t at = 0; at < room; at += SHM_HUGE_PAGE)
		plan->memory[at] = 0;
	madvise(plan->memory, room, MADV_COLLAPSE);
	return 0;
}

int main(int argc, char **argv)
{
	static struct plan plan;
	if (argc != 3 ||
	    json_unpack(json_loads(argv[2], 0, NULL), "{ss so so sI sI sF si}", "name", &plan.name, "args",
			&plan.args, "results", &plan.results, "size", &plan.size, "moved", &plan.moved,
			"seconds", &plan.seconds, "clients", &plan.clients) < 0 ||
	    plan.clients < 1 || plan.clients > CREW_MAX) {
		fputs("gpujob-repeat is for tests/bench/matrix to run\n", stderr);
		return 2;
	}
	plan.socket = argv[1];
	gpujob_error err;
	int rc = map_memory(&plan, &err);
	if (rc == 0)
		rc = measure(&plan, &err);
	if (rc < 0)
		fprintf(stderr, "gpujob-repeat: %s\n", err.message);
	_exit(fflush(stdout) != 0 || rc < 0);
}
