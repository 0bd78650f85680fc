/* gpuctl buffer ls and rm */
#include "client/gpuctl/command.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/table.h"
#include "client/gpuctl/transfer.h"

#include <stdlib.h>

enum { OPTION_JSON };

static void add_array(struct table *table, const json_t *buffer)
{
	const json_t *shape = json_object_get(buffer, "shape");
	struct layout layout = { 0 };
	for (; layout.rank < json_array_size(shape) && layout.rank < GPUJOB_MAX_RANK; layout.rank++)
		layout.shape[layout.rank] = (uint64_t)json_integer_value(json_array_get(shape, layout.rank));
	layout_set_type(&layout, text_at(buffer, "type"), (uint32_t)number_at(buffer, "item_size"));
	table_add(table, STYLE_PLAIN, "%s", layout_text(&layout).text);
}

static void print_buffers(const json_t *buffers)
{
	if (!json_array_size(buffers)) {
		puts("No named buffers.");
		return;
	}
	static const struct column columns[] = {
		{ "NAME", ALIGN_LEFT_CUT }, { "ARRAY", ALIGN_LEFT },
		{ "SIZE", ALIGN_RIGHT },    { "DEVICE", ALIGN_RIGHT },
		{ "KIND", ALIGN_LEFT },     { "UID", ALIGN_RIGHT },
		{ "SHARED", ALIGN_RIGHT },  { 0 },
	};
	struct table table = { .columns = columns };
	size_t i;
	const json_t *buffer;
	json_array_foreach(buffers, i, buffer) {
		table_add(&table, STYLE_PLAIN, "%s", text_at(buffer, "name"));
		add_array(&table, buffer);
		table_add(&table, STYLE_PLAIN, "%s", bytes_text(number_at(buffer, "size")).text);
		table_add(&table, STYLE_PLAIN, "%.0f", number_at(buffer, "device"));
		table_add(&table, STYLE_PLAIN, "%s", text_at(buffer, "keep"));
		table_add(&table, STYLE_PLAIN, "%.0f", number_at(buffer, "uid"));
		table_add(&table, STYLE_PLAIN, "%s",
			  json_is_true(json_object_get(buffer, "shared")) ? "yes" : "no");
	}
	table_flush(&table);
}

static int list(const struct call *call)
{
	gpujob_error err;
	gpujob *client = NULL;
	char *text = NULL;
	json_t *reply = NULL;
	int rc = gpujob_connect(call->socket, "gpuctl ls", &client, &err);
	if (rc == 0)
		rc = gpujob_buffer_list(client, &text, &err);
	gpujob_close(client);
	if (rc < 0 || reply_parse(text, "list of buffers", &reply, &err) < 0)
		return failure(&err);
	if (call_text(call, OPTION_JSON))
		print_json(reply);
	else
		print_buffers(json_object_get(reply, "buffers"));
	json_decref(reply);
	return EXIT_SUCCESS;
}

static int remove_names(const struct call *call)
{
	gpujob_error err;
	gpujob *client;
	if (gpujob_connect(call->socket, "gpuctl rm", &client, &err) < 0)
		return failure(&err);
	int status = EXIT_SUCCESS;
	for (size_t i = 0; i < call->arguments.count; i++)
		if (gpujob_buffer_remove(client, call->arguments.word[i], &err) < 0)
			status = failure(&err);
	gpujob_close(client);
	return status;
}

const struct command buffer_ls_command = {
	.name = "buffer ls",
	.summary = "list the named buffers",
	.details = "Lists the named buffers that this user can open.",
	.options = (const struct command_option[]){ [OPTION_JSON] = JSON_OPTION, { 0 } },
	.run = list,
};

const struct command buffer_rm_command = {
	.name = "buffer rm",
	.arguments = "NAME...",
	.least = 1,
	.most = SIZE_MAX,
	.summary = "remove named buffers",
	.details = "Removes the names. A buffer's memory is freed once no client has it open.",
	.run = remove_names,
};
