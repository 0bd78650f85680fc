#include "daemon/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "kernels/table.h"
#include "proto/job.h"

static_assert((int)KERNEL_MAX_PARAMS == JOB_MAX_ARGS && (int)KERNEL_MAX_RESULTS == JOB_MAX_RESULTS &&
		      (int)KERNEL_MAX_DIMS == SHAPE_MAX_DIMS,
	      "a job has room for what a manifest can ask for");

static struct manifest *manifests;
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

static void parse_param(const struct manifest *manifest, const struct kernel_param *param,
			struct param_rule *rule)
{
	const char *kernel = manifest->kernel->name;
	rule->param = param;
	rule->item_size = type_size(param->type);
	rule->dim = param->access ? SHAPE_NO_DIM : dim_named(manifest, param->name, strlen(param->name));
	if (!rule->item_size)
		log_fatal("kernel %s: %s has the unknown type %s", kernel, param->name, param->type);
	if (param->access && !parse_shape(manifest, param->shape, rule))
		log_fatal("kernel %s: the shape of %s must be numbers and dims, with the batch dim first",
			  kernel, param->name);
	if (param->variable && !(param->access & KERNEL_WRITE))
		log_fatal("kernel %s: %s is variable, so it must be a written array", kernel, param->name);
	if (rule->dim != SHAPE_NO_DIM && rule->dim == manifest->batch)
		log_fatal("kernel %s: the batch dim %s cannot be a scalar", kernel, param->name);
}

static void parse_manifest(const struct kernel *kernel, struct manifest *manifest)
{
	manifest->kernel = kernel;
	while (manifest->dim_count < KERNEL_MAX_DIMS && kernel->dims[manifest->dim_count])
		manifest->dim_count++;
	while (manifest->result_count < KERNEL_MAX_RESULTS && kernel->results[manifest->result_count])
		manifest->result_count++;
	manifest->batch =
		kernel->batch ? dim_named(manifest, kernel->batch, strlen(kernel->batch)) : SHAPE_NO_DIM;
	if (kernel->batch && manifest->batch == SHAPE_NO_DIM)
		log_fatal("kernel %s: the batch axis %s is not one of its dims", kernel->name, kernel->batch);
	for (unsigned i = 0; i < KERNEL_MAX_PARAMS && kernel->params[i].name; i++)
		parse_param(manifest, &kernel->params[i], &manifest->params[manifest->param_count++]);
}

void manifests_load(void)
{
	while (kernel_at(manifest_count))
		manifest_count++;
	manifests = allocate(manifest_count * sizeof *manifests);
	for (size_t i = 0; i < manifest_count; i++)
		parse_manifest(kernel_at(i), &manifests[i]);
}

void manifests_unload(void)
{
	free(manifests);
	manifests = NULL;
	manifest_count = 0;
}

const struct manifest *manifest_at(size_t number)
{
	return number < manifest_count ? &manifests[number] : NULL;
}

static json_t *param_to_json(const struct kernel *kernel, const struct param_rule *rule)
{
	static const char *const access_names[] = { "scalar", "read", "write", "read_write" };
	const struct kernel_param *param = rule->param;
	json_t *shape = param->access ? json_array() : NULL;
	for (unsigned i = 0; i < rule->shape.rank; i++) {
		struct shape_axis axis = rule->shape.axes[i];
		json_array_append_new(shape, axis.dim == SHAPE_NO_DIM ? json_integer((json_int_t)axis.extent)
								      : json_string(kernel->dims[axis.dim]));
	}
	return json_pack("{s:s, s:s, s:s, s:o*, s:b, s:b, s:s}", "name", param->name, "type", param->type,
			 "access", access_names[param->access], "shape", shape, "optional", param->optional,
			 "variable", param->variable, "help", param->help ? param->help : "");
}

static json_t *manifest_to_json(const struct manifest *manifest)
{
	const struct kernel *kernel = manifest->kernel;
	json_t *params = json_array();
	json_t *results = json_array();
	for (unsigned i = 0; i < manifest->param_count; i++)
		json_array_append_new(params, param_to_json(kernel, &manifest->params[i]));
	for (unsigned i = 0; i < manifest->result_count; i++)
		json_array_append_new(results, json_string(kernel->results[i]));
	return json_pack("{s:i, s:s, s:s, s:s?, s:o, s:o}", "number", (int)(manifest - manifests), "name",
			 kernel->name, "help", kernel->help ? kernel->help : "", "batch", kernel->batch,
			 "results", results, "params", params);
}

json_t *manifests_to_json(void)
{
	json_t *list = json_array();
	for (size_t i = 0; i < manifest_count; i++)
		json_array_append_new(list, manifest_to_json(&manifests[i]));
	return list;
}
