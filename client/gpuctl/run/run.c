/* gpuctl run: opens the arrays, runs the kernel, and keeps what it wrote. */
#include "client/gpuctl/interrupt.h"
#include "client/gpuctl/query.h"
#include "client/gpuctl/run/pieces.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/text.h"
#include "client/gpuctl/transfer.h"
#include "proto/error.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum { OPTION_DEVICE, OPTION_FORCE };

struct run {
	int device;
	bool force;
	struct session session;
	const gpujob_kernel *kernel;
	json_t *manifest;
	struct binding binding;
	struct operand operands[JOB_MAX_ARGS];
	uint64_t results[GPUJOB_MAX_RESULTS];
};

/* One step of the run, for one array that was given. */
typedef int step(struct run *run, struct parameter *param, struct operand *operand, gpujob_error *err);

static int for_each_array(struct run *run, step *take, gpujob_error *err)
{
	int rc = 0;
	for (unsigned i = 0; i < run->binding.count && rc == 0; i++) {
		struct parameter *param = &run->binding.params[i];
		if (param->value && param->shape.rank)
			rc = take(run, param, &run->operands[i], err);
	}
	return rc;
}

static int open_file(struct parameter *param, struct operand *operand, gpujob_error *err)
{
	int rc = input_open(param->value, &operand->input, err);
	if (rc < 0)
		return rc;
	rc = npy_reader_open(&operand->input, &operand->reader, err);
	if (rc < 0)
		input_close(&operand->input);
	param->layout = operand->reader.header.layout;
	return rc;
}

static int open_buffer(struct run *run, struct parameter *param, struct operand *operand, gpujob_error *err)
{
	gpujob_error cause;
	if (gpujob_buffer_open(run->session.client, param->value, &operand->buffer, &cause) < 0)
		return fail(err, cause.code, "%s: %s%s", param->name, cause.message,
			    cause.code == -ENOENT ? " (a file's name must end in .npy)" : "");
	int device = gpujob_memory_device(operand->buffer);
	if (run->device != GPUJOB_ANY_DEVICE && run->device != device)
		return fail(err, -EXDEV,
			    "%s: buffer %s is on device %d, and the job on device %d; put it there",
			    param->name, param->value, device, run->device);
	run->device = device;

	uint64_t size = gpujob_size(operand->buffer), item = elements[param->type].size;
	param->layout = layout_of_buffer(operand->buffer);
	if (layout_bytes(&param->layout) != size)
		return fail(
			err, -EINVAL,
			"%s: buffer %s has padded rows; save it with 'gpuctl buffer get' and name the file",
			param->name, param->value);
	if (!gpujob_type(operand->buffer) && size % item == 0)
		param->layout = (struct layout){ param->type, 1, { size / item } };
	return 0;
}

static int open_input(struct run *run, struct parameter *param, struct operand *operand, gpujob_error *err)
{
	if (!param->reads)
		return 0;
	int rc = param->is_file ? open_file(param, operand, err) : open_buffer(run, param, operand, err);
	bool bool_as_bytes =
		param->layout.type == ELEMENT_BOOL && param->type == ELEMENT_U8 && !param->writes;
	if (rc == 0 && param->layout.type != param->type && !bool_as_bytes)
		return fail(err, -EINVAL, "%s: wrong type: %s holds %s, but the kernel takes %s", param->name,
			    path_label(param->value).text, layout_text(&param->layout).text,
			    rule_text(&run->binding, param).text);
	return rc;
}

/* A file that the kernel updates is replaced, as its parameter says. Any other input is safe. */
static int claim_output(struct run *run, struct parameter *param, struct operand *operand, gpujob_error *err)
{
	if (!param->writes)
		return 0;
	if (!param->is_file)
		return param->reads ? 0
				    : buffer_name_check(run->session.client, param->value, run->force, err);
	const char *inputs[JOB_MAX_ARGS];
	struct output_options options = { .replace = run->force || param->reads, .inputs = inputs };
	for (unsigned i = 0; i < run->binding.count; i++)
		if (run->operands[i].reader.input && &run->operands[i] != operand)
			inputs[options.input_count++] = run->binding.params[i].value;
	int rc = output_new(param->value, &options, &operand->output, err);
	return rc < 0 ? rc : npy_write_header(operand->output, &param->layout, err);
}

static int make_buffer(struct run *run, struct parameter *param, struct operand *operand, gpujob_error *err)
{
	if (param->is_file || param->reads)
		return 0;
	return buffer_for_layout(run->session.client, run->device, GPUJOB_CONSTANT, &param->layout,
				 &operand->buffer, err);
}

static int name_output(struct run *run, struct parameter *param, struct operand *operand, gpujob_error *err)
{
	int rc = 0;
	if (operand->output)
		rc = output_commit(operand->output, err);
	else if (!param->reads)
		rc = gpujob_buffer_name(operand->buffer, param->value, run->force ? GPUJOB_REPLACE : 0, err);
	if (rc == 0 && param->writes)
		print_saved(param->value, &param->layout, "");
	return rc;
}

static void print_results(const struct run *run)
{
	const json_t *results = json_object_get(run->manifest, "results");
	for (size_t i = 0; i < json_array_size(results) && i < GPUJOB_MAX_RESULTS; i++) {
		const char *name = json_string_value(json_array_get(results, i));
		print_plain(stdout, name ? name : "", INT_MAX);
		printf(" = %" PRIu64 "\n", run->results[i]);
	}
}

static int refuse_buffer(struct run *run, struct parameter *param, struct operand *operand, gpujob_error *err)
{
	(void)run;
	(void)operand;
	return param->is_file ? 0
			      : fail(err, -EINVAL,
				     "%s: %s would be a named buffer, and a private daemon keeps none; name "
				     "a .npy file, or start gpujobd",
				     param->name, path_label(param->value).text);
}

static int execute(struct run *run, gpujob_error *err)
{
	int rc = run->session.daemon.pid ? for_each_array(run, refuse_buffer, err) : 0;
	if (rc == 0)
		rc = for_each_array(run, open_input, err);
	if (rc == 0)
		rc = binding_solve(&run->binding, err);
	if (rc == 0)
		rc = for_each_array(run, claim_output, err);
	if (rc == 0)
		rc = for_each_array(run, make_buffer, err);
	if (rc == 0)
		rc = run_in_pieces(run->session.client, run->device, run->kernel, &run->binding,
				   run->operands, run->results, err);
	if (rc == 0)
		rc = for_each_array(run, name_output, err);
	if (rc == 0)
		print_results(run);
	return rc;
}

static int find_manifest(struct run *run, const struct call *call, gpujob_error *err)
{
	char *text = NULL;
	int rc = session_open(&run->session, call->socket, "gpuctl run", err);
	if (rc == 0)
		rc = gpujob_kernel_find(run->session.client, call->arguments.word[0], &run->kernel, err);
	if (rc == 0)
		rc = gpujob_kernel_manifest(run->kernel, &text, err);
	return rc < 0 ? rc : reply_parse(text, "manifest", &run->manifest, err);
}

static int run_kernel(const struct call *call)
{
	struct run run = { .device = GPUJOB_ANY_DEVICE, .force = call_text(call, OPTION_FORCE) };
	if (call_device(call, OPTION_DEVICE, &run.device))
		return EXIT_USAGE;
	gpujob_error err;
	interrupt_catch();
	int status = find_manifest(&run, call, &err) < 0 ? failure(&err)
							 : binding_parse(&run.binding, run.manifest, call);
	if (status == 0 && execute(&run, &err) < 0)
		status = failure(&err);

	session_close(&run.session);
	for (struct operand *operand = run.operands; operand < run.operands + JOB_MAX_ARGS; operand++) {
		if (operand->reader.input)
			input_close(&operand->input);
		npy_reader_close(&operand->reader);
		output_free(operand->output);
	}
	json_decref(run.manifest);
	return status;
}

static const struct command_option options[] = {
	[OPTION_DEVICE] = { .name = "device",
			    "N",
			    "the device (default: that of the named buffers, else the least loaded)" },
	[OPTION_FORCE] = { .name = "force", .help = "replace outputs that exist", 'f' },
	{ 0 },
};

const struct command run_kernel_command = {
	.name = "run",
	.arguments = "KERNEL PARAM=VALUE...",
	.least = 1,
	.most = SIZE_MAX,
	.summary = "run any kernel on files and named buffers",
	.details = "Runs a kernel once; 'gpuctl kernels KERNEL' shows its parameters. The VALUE of an array "
		   "is a .npy file or a buffer's name. Outputs are created with the type and shape that "
		   "follow from the inputs, and an array that the kernel reads and writes is updated. If no "
		   "daemon is named or installed, a private one is started.",
	.options = options,
	.run = run_kernel,
};
