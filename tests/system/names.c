/* Named buffers. */
#include "tests/system/harness/rig.h"

enum { WORDS = 600 };

/* A client that stores a buffer full of `word`, and leaves. */
static void put(const char *name, uint32_t word, unsigned flags)
{
	gpujob *client = client_new("put");
	gpujob_queue *queue = queue_on(client, other_device(client));
	gpujob_memory *buffer = memory_on(client, other_device(client), GPUJOB_CONSTANT, "u32", .rank = 2,
					  .shape = { 20, WORDS / 20 });
	fill_words(queue, 0, gpujob_all(buffer), word);
	finish(queue);
	ok(gpujob_buffer_name(buffer, name, flags, &err));
	client_close(client);
}

static gpujob_memory *opened(gpujob *client, const char *name)
{
	gpujob_memory *buffer;
	ok(gpujob_buffer_open(client, name, &buffer, &err));
	return buffer;
}

static void require_holds(gpujob *client, gpujob_memory *buffer, uint32_t word)
{
	const uint32_t *data = download(client, queue_on(client, 0), gpujob_all(buffer));
	require_each(data, WORDS, word);
}

static int64_t bytes_in_use(const gpujob *client)
{
	return status_number(format("devices.%d.buffer_bytes", other_device(client)));
}

static json_t *listing(gpujob *client)
{
	char *text;
	ok(gpujob_buffer_list(client, &text, &err));
	json_t *json = json_loads(text, 0, NULL);
	free(text);
	require(json_is_array(json_at(json, "buffers")));
	return json;
}

SystemTest(names, a_named_buffer_outlives_its_client_with_its_type_and_shape)
{
	gpujob *client = rig_client();
	put("gain", 7, 0);
	eventually(status_number("clients") == 1);
	gpujob_memory *gain = opened(client, "gain");
	const gpujob_view view = gpujob_view_of(gain);
	require_text(gpujob_type(gain), "u32");
	require(view.rank == 2 && view.shape[0] == 20 && view.shape[1] == WORDS / 20);
	require_eq(gpujob_memory_device(gain), other_device(client));
	require_holds(client, gain, 7);

	json_t *list = listing(client);
	require_eq(json_array_size(json_at(list, "buffers")), 1);
	require_text(json_string_value(json_at(list, "buffers.0.name")), "gain");
	require_text(json_string_value(json_at(list, "buffers.0.type")), "u32");
	require_eq(json_integer_value(json_at(list, "buffers.0.shape.0")), 20);
	json_decref(list);

	/* Each opening is given back by itself, and the name holds on to the buffer. */
	gpujob_memory_free(opened(client, "gain"));
	require_holds(client, gain, 7);
	gpujob_memory_free(gain);
	require_holds(client, opened(client, "gain"), 7);
}

SystemTest(names, two_clients_share_the_bytes_of_a_named_buffer)
{
	gpujob *owner = rig_client(), *reader = client_new("reader");
	gpujob_queue *queue = queue_on(owner, 0, .blocking = true);
	gpujob_memory *state = words_on(owner, 0, GPUJOB_DURABLE, WORDS);
	ok(gpujob_buffer_name(state, "state", GPUJOB_SHARED, &err));
	gpujob_memory *seen = opened(reader, "state");
	for (uint32_t word = 1; word < 3; word++) {
		fill_words(queue, 0, gpujob_all(state), word);
		require_holds(reader, seen, word);
	}
}

SystemTest(names, replacing_or_removing_a_name_does_not_disturb_those_who_have_it_open)
{
	gpujob *client = rig_client();
	put("gain", 1, 0);
	gpujob_memory *old = opened(client, "gain");
	int64_t one_buffer = bytes_in_use(client);
	put("gain", 2, GPUJOB_REPLACE);
	gpujob_memory *new = opened(client, "gain"), *none;
	ok(gpujob_buffer_remove(client, "gain", &err));
	refused(gpujob_buffer_open(client, "gain", &none, &err), -ENOENT, "gain");
	refused(gpujob_buffer_remove(client, "gain", &err), -ENOENT, "gain");
	json_t *list = listing(client);
	require_eq(json_array_size(json_at(list, "buffers")), 0);
	json_decref(list);

	require_holds(client, old, 1);
	require_holds(client, new, 2);
	gpujob_memory_free(old);
	eventually(bytes_in_use(client) == one_buffer);

	gpujob_queue *queue = queue_on(client, other_device(client));
	struct gate *gate = gate_in(queue);
	run(queue, 1, kernel_named(client, "memory.sum"), gpujob_all(new));
	gpujob_memory_free(new);
	gate_open(gate);
	reap_ok(queue, 0);
	require_eq(reap_ok(queue, 1).results[0], 2 * WORDS);
	eventually(bytes_in_use(client) == 0);
}

SystemTest(names, a_name_that_is_taken_or_unfit_is_refused_and_nothing_changes)
{
	gpujob *client = rig_client();
	put("gain", 1, 0);
	gpujob_memory *buffer = words_on(client, 0, GPUJOB_CONSTANT, WORDS);
	refused(gpujob_buffer_name(buffer, "gain", 0, &err), -EEXIST, "gain");
	refused(gpujob_buffer_name(buffer, "", 0, &err), -EINVAL, "name");
	refused(gpujob_buffer_name(buffer, "two\nlines", 0, &err), -EINVAL, "name");
	refused(gpujob_buffer_name(buffer, "\xff", 0, &err), -EINVAL, "");
	refused(gpujob_buffer_name(buffer, format("%0300d", 0), 0, &err), -EINVAL, "name");
	refused(gpujob_buffer_name(region_new(client, 64), "gain", GPUJOB_REPLACE, &err), -EINVAL, "buffer");
	require_holds(client, opened(client, "gain"), 1);

	refused(gpujob_buffer_name(opened(client, "gain"), "gain", GPUJOB_REPLACE, &err), -EPERM,
		"a name already");
	require_holds(client, opened(client, "gain"), 1);
}
