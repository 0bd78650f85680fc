#include "daemon/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "kernels/table.h"
#include "proto/fields.h"
#include "proto/job.h"

static_assert((int)KERNEL_MAX_PARAMS == JOB_MAX_ARGS && (int)KERNEL_MAX_RESULTS == JOB_MAX_RESULTS &&
		      (int)KERNEL_MAX_DIMS == SHAPE_MAX_DIMS,
	      "a job has room for what a manifest can ask for");

const char *const manifest_access_names[] = { "scalar", "read", "write", "read_write" };

static struct manifest *manifests[KERNEL_MAX_COUNT];
static size_t manifest_count;

static int dim_named(const struct manifest *manifest, const char *name, size_t length)
{
	for (unsigned dim = 0; dim < manifest->dim_count; dim++) {
		const char *candidate = manifest->kernel->dims[dim];
		if (strlen(candidate) == length && memcmp(candidate, name, length) == 0)
			return (int)dim;
	}
	return SHAPE_NO_DIM;
}

static bool parse_shape(const struct manifest *manifest, const char *text, struct param_rule *rule)
{
	struct shape *shape = &rule->shape;
	for (; text && *text; text += *text == ',') {
		size_t length = strcspn(text, ",");
		char *end;
		struct shape_axis axis = { dim_named(manifest, text, length), strtoull(text, &end, 10) };
		bool is_batch = axis.dim != SHAPE_NO_DIM && axis.dim == manifest->batch;
		if (shape->rank == SHAPE_MAX_RANK || (axis.dim == SHAPE_NO_DIM && end != text + length) ||
		    (is_batch && shape->rank > 0))
			return false;
		rule->batched |= is_batch;
		shape->axes[shape->rank++] = axis;
		text += length;
	}
	return shape->rank > 0;
}

static bool is_all_numbers(const struct shape *shape)
{
	for (unsigned i = 0; i < shape->rank; i++)
		if (shape->axes[i].dim != SHAPE_NO_DIM)
			return false;
	return shape->rank > 0 && shape->rank <= JOB_MAX_RANK;
}

/* Such a name needs no escapes in JSON, on a command line or in a terminal. */
static bool is_plain_name(const char *name)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
	return name && *name && !name[strspn(name, allowed)];
}

/* NULL, or what is wrong with it. */
static const char *parse_param(const struct manifest *manifest, const struct kernel_param *param,
			       struct param_rule *rule)
{
	rule->param = param;
	rule->item_size = param->type ? type_size(param->type) : 0;
	rule->dim = param->access ? SHAPE_NO_DIM : dim_named(manifest, param->name, strlen(param->name));
	if (!is_plain_name(param->name))
		return "must be named with letters, digits and _";
	for (const struct kernel_param *other = manifest->kernel->params; other < param; other++)
		if (strcmp(other->name, param->name) == 0)
			return "is the name of two parameters: rename one";
	if (!rule->item_size)
		return "needs a type such as u8, i16, u32, f32 or f64";
	if ((unsigned)param->access > KERNEL_READ_WRITE)
		return "has an unknown access";
	if (param->access && !parse_shape(manifest, param->shape, rule))
		return "needs a shape of numbers and dims, with the batch dim first";
	if (param->variable && !(param->access & KERNEL_WRITE))
		return "is variable, so it must be a written array";
	if (param->global && !is_all_numbers(&rule->shape))
		return "is a global, so its shape must be one to five numbers";
	if (rule->dim != SHAPE_NO_DIM && (rule->dim == manifest->batch || param->type[0] == 'f'))
		return "is a scalar that sets a dim, so it must be an integer and not the batch dim";
	return NULL;
}

static int parse_manifest(const struct kernel *kernel, struct manifest *manifest, struct error *err)
{
	*manifest = (struct manifest){ .kernel = kernel };
	while (manifest->dim_count < KERNEL_MAX_DIMS && kernel->dims[manifest->dim_count])
		manifest->dim_count++;
	while (manifest->result_count < KERNEL_MAX_RESULTS && kernel->results[manifest->result_count])
		manifest->result_count++;
	manifest->batch =
		kernel->batch ? dim_named(manifest, kernel->batch, strlen(kernel->batch)) : SHAPE_NO_DIM;
	if (kernel->batch && manifest->batch == SHAPE_NO_DIM)
		return fail(err, -EINVAL, "kernel %s: the batch axis %s is not one of its dims", kernel->name,
			    kernel->batch);
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS && kernel->params[i].name; i++) {
		const char *mistake =
			parse_param(manifest, &kernel->params[i], &manifest->params[manifest->param_count++]);
		if (mistake)
			return fail(err, -EINVAL, "kernel %s: %s %s", kernel->name, kernel->params[i].name,
				    mistake);
	}
	return 0;
}

static int check_kernel(const struct kernel_family *family, const struct kernel *kernel, struct error *err)
{
	if (!is_plain_name(kernel->name))
		return fail(err, -EINVAL, "each kernel needs a name of letters, digits, _ and .");
	bool taken = kernel_is_built_in(kernel->name);
	for (const struct kernel *other = family->kernels; other < kernel; other++)
		taken |= strcmp(other->name, kernel->name) == 0;
	if (taken)
		return fail(err, -EEXIST, "there is a kernel %s already: rename it", kernel->name);
	struct manifest manifest;
	return parse_manifest(kernel, &manifest, err);
}

int manifests_check(const struct kernel_family *family, struct error *err)
{
	if (family->count == 0)
		return fail(err, -EINVAL, "it has no kernels");
	if (family->count > KERNEL_MAX_COUNT - kernel_count())
		return fail(err, -EDQUOT,
			    "a daemon holds %d kernels at most, replaced ones included: restart it",
			    KERNEL_MAX_COUNT);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < family->count; i++)
		rc = check_kernel(family, &family->kernels[i], err);
	return rc;
}

void manifests_load(void)
{
	struct error err;
	for (; manifest_count < kernel_count(); manifest_count++) {
		manifests[manifest_count] = allocate(sizeof(struct manifest));
		if (parse_manifest(kernel_at(manifest_count), manifests[manifest_count], &err) < 0)
			log_fatal("%s", err.message);
	}
}

const struct manifest *manifest_at(size_t number)
{
	return number < manifest_count ? manifests[number] : NULL;
}

static json_t *param_to_json(const struct kernel *kernel, const struct param_rule *rule)
{
	const struct kernel_param *param = rule->param;
	json_t *shape = param->access ? json_array() : NULL;
	for (unsigned i = 0; i < rule->shape.rank; i++) {
		struct shape_axis axis = rule->shape.axes[i];
		json_array_append_new(shape, axis.dim == SHAPE_NO_DIM ? json_integer((json_int_t)axis.extent)
								      : json_string(kernel->dims[axis.dim]));
	}
	uint64_t size = param->initial
				? shape_elements(&rule->shape, &(struct shape_dims){ 0 }) * rule->item_size
				: 0;
	return json_pack("{s:s, s:s, s:s, s:o*, s:b, s:b, s:s, s:s*, s:o*}", "name", param->name, "type",
			 param->type, "access", manifest_access_names[param->access], "shape", shape,
			 "optional", param->optional, "variable", param->variable, "help",
			 param->help ? param->help : "", "global", param->global, "initial",
			 size ? hex_to_json(param->initial, size) : NULL);
}

static json_t *manifest_to_json(size_t number)
{
	const struct manifest *manifest = manifests[number];
	const struct kernel *kernel = manifest->kernel;
	json_t *params = json_array();
	json_t *results = json_array();
	for (unsigned i = 0; i < manifest->param_count; i++)
		json_array_append_new(params, param_to_json(kernel, &manifest->params[i]));
	for (unsigned i = 0; i < manifest->result_count; i++)
		json_array_append_new(results, json_string(kernel->results[i]));
	return json_pack("{s:i, s:s, s:s, s:s?, s:o, s:o}", "number", (int)number, "name", kernel->name,
			 "help", kernel->help ? kernel->help : "", "batch", kernel->batch, "results", results,
			 "params", params);
}

json_t *manifests_to_json(size_t first)
{
	json_t *list = json_array();
	for (size_t number = first; number < manifest_count; number++)
		json_array_append_new(list, manifest_to_json(number));
	return list;
}
