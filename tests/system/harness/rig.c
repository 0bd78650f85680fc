#include "tests/system/harness/rig.h"

void rig_start_with(struct daemon_options options)
{
	const char *args = format("--plugins %s", built("tests/plugins"));
	const char *simulator = "--devices=2 --memory=128M --defer=0";
	daemon_start(.args = options.args ? format("%s %s", args, options.args) : args,
		     .simulator =
			     options.simulator ? format("%s %s", simulator, options.simulator) : simulator);
	if (on_simulator())
		require_text(json_string_value(status("devices.1.state")), "up");
}

gpujob *rig_client(void)
{
	rig_start();
	return client_new("rig");
}

int other_device(const gpujob *client)
{
	return gpujob_device_count(client) > 1;
}

gpujob_properties properties_of(gpujob *client, int device)
{
	gpujob_properties properties;
	ok(gpujob_device_properties(client, device, &properties, &err));
	return properties;
}

gpujob_queue *queue_on_with(gpujob *client, int device, gpujob_queue_options options)
{
	gpujob_queue *queue;
	ok(gpujob_queue_new(client, device, &options, &queue, &err));
	return queue;
}

gpujob_memory *memory_on_with(gpujob *client, int device, gpujob_memory_options options)
{
	gpujob_memory *memory;
	ok(gpujob_memory_new(client, device, &options, &memory, &err));
	return memory;
}

gpujob_memory *words_on(gpujob *client, int device, enum gpujob_memory_kind kind, uint64_t count)
{
	return memory_on(client, device, .kind = kind, .type = "u32", .rank = 1, .shape = { count });
}

void fill_words(gpujob_queue *queue, uint64_t tag, gpujob_arg to, uint32_t word)
{
	const gpujob_view view = { to.handle,       to.offset, sizeof word, 1, { to.size / sizeof word },
				   { sizeof word }, to.home };
	ok(gpujob_fill(queue, tag, &view, &word, &err));
}

void *download(gpujob *client, gpujob_queue *queue, gpujob_arg slice)
{
	gpujob_memory *region = region_new(client, slice.size);
	memset(gpujob_data(region), 0xee, slice.size);
	copy(queue, 0, gpujob_all(region), slice);
	finish(queue);
	return gpujob_data(region);
}

struct gate *gate_new(void)
{
	static struct gate gates[256];
	static size_t count;
	require(count < COUNT(gates) && sem_init(&gates[count].opened, 0, 0) == 0);
	return &gates[count++];
}

int gate_task(void *argument, gpujob_error *err)
{
	struct gate *gate = argument;
	gate->reached = true;
	while (sem_wait(&gate->opened) < 0)
		require_eq(errno, EINTR);
	gate->passed = true;
	return 0;
}

struct gate *gate_in(gpujob_queue *queue)
{
	struct gate *gate = gate_new();
	ok(gpujob_host_task(queue, 0, gate_task, gate, &err));
	return gate;
}

void gate_open(struct gate *gate)
{
	require(sem_post(&gate->opened) == 0);
}

gpujob_event *event_new(gpujob *client)
{
	gpujob_event *event;
	ok(gpujob_event_new(client, &event, &err));
	return event;
}

gpujob_event *recorded(gpujob *client, gpujob_queue *queue)
{
	gpujob_event *event = event_new(client);
	gpujob_event_record(event, queue);
	return event;
}
