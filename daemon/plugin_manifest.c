/* Turns the JSON of KERNEL_MANIFEST into kernels. Their strings stay in the plugin's JSON. */
#include <dlfcn.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/manifest.h"
#include "daemon/plugin.h"
#include "kernels/isa.h"
#include "kernels/table.h"
#include "proto/fields.h"
#include "proto/minmax.h"

/* As many threads as fill any GPU. The manifest does not say which dims an entry loops over. */
static struct kernel_grid generous_grid(const struct kernel_call *call)
{
	const uint64_t most = 1 << 18;
	uint64_t items = 1;
	for (unsigned dim = 0; dim < KERNEL_MAX_DIMS; dim++)
		items = MIN(items * MIN(MAX(call->dims[dim], 1), most), most);
	return kernel_grid_for(items);
}

static const char *keep_text(struct plugin *plugin, const char *text)
{
	json_t *string = text_to_json(text);
	json_array_append_new(json_object_get(plugin->manifest, "texts"), string);
	return json_string_value(string);
}

static const json_t *read_list(struct fields *fields, const char *key, size_t most)
{
	const json_t *list = field_any(fields, key, false);
	if (!list || (json_is_array(list) && json_array_size(list) <= most))
		return list;
	char problem[48];
	snprintf(problem, sizeof problem, "must be a list of at most %zu", most);
	fields_refuse(fields, key, problem);
	return NULL;
}

/* Dims are numbered as they first appear. */
static bool add_dim(struct kernel *kernel, const char *name)
{
	for (unsigned dim = 0; dim < KERNEL_MAX_DIMS; dim++) {
		if (!kernel->dims[dim])
			kernel->dims[dim] = name;
		if (strcmp(kernel->dims[dim], name) == 0)
			return true;
	}
	return false;
}

static const char *read_shape(struct plugin *plugin, struct fields *fields, struct kernel *kernel)
{
	char text[SHAPE_MAX_RANK * 34] = "";
	size_t i, used = 0;
	const json_t *axis, *shape = read_list(fields, "shape", SHAPE_MAX_RANK);
	json_array_foreach(shape, i, axis) {
		if (json_is_integer(axis) && json_integer_value(axis) >= 0)
			used += (size_t)sprintf(text + used, "%lld,", json_integer_value(axis));
		else if (json_is_string(axis) && json_string_length(axis) <= 32 &&
			 add_dim(kernel, json_string_value(axis)))
			used += (size_t)sprintf(text + used, "%s,", json_string_value(axis));
		else
			fields_refuse(fields, "shape",
				      "takes counts and short names, of which a kernel has at most 8");
	}
	text[used - (used > 0)] = '\0';
	return used ? keep_text(plugin, text) : NULL;
}

static void read_param(struct plugin *plugin, json_t *json, struct kernel *kernel, struct kernel_param *param,
		       struct error *err)
{
	struct fields fields;
	fields_begin(&fields, json, "params", err);
	param->name = field_string(&fields, "name");
	param->type = field_string(&fields, "type");
	param->help = field_string_or(&fields, "help", NULL);
	param->optional = field_flag(&fields, "optional");
	param->variable = field_flag(&fields, "variable");
	param->global = field_string_or(&fields, "global", NULL);
	param->shape = read_shape(plugin, &fields, kernel);
	const char *access = field_string_or(&fields, "access", manifest_access_names[KERNEL_SCALAR]);
	while (param->access < KERNEL_READ_WRITE && strcmp(manifest_access_names[param->access], access) != 0)
		param->access++;
	if (strcmp(manifest_access_names[param->access], access) != 0 || (param->shape && !param->access))
		fields_refuse(&fields, "access", "must be read, write or read_write for an array");
	fields_end(&fields);
}

static int find_entries(struct plugin *plugin, struct kernel *kernel, struct error *err)
{
	char entry[128], symbol[sizeof entry + 16];
	snprintf(entry, sizeof entry, "%s", kernel->name);
	for (char *dot; (dot = strchr(entry, '.'));)
		*dot = '_';
	kernel->cuda[0] = (struct kernel_step){ keep_text(plugin, entry), generous_grid };
	for (enum kernel_isa isa = 0; plugin->library && isa <= kernel_isa_best(); isa++) {
		snprintf(symbol, sizeof symbol, "%s_%s", entry, kernel_isa_names[isa]);
		kernel->cpu[isa] = (kernel_cpu_entry *)dlsym(plugin->library, symbol);
		if (!kernel->cpu[isa])
			return fail(err, -ENOEXEC, "its source lacks KERNEL_ENTRY(%s)", entry);
	}
	return 0;
}

static int read_kernel(struct plugin *plugin, json_t *json, struct kernel *kernel, struct error *err)
{
	struct error mistake = { 0 };
	struct fields fields;
	fields_begin(&fields, json, NULL, &mistake);
	field_any(&fields, "number", false);
	kernel->name = field_string(&fields, "name");
	kernel->help = field_string_or(&fields, "help", NULL);
	kernel->batch = field_string_or(&fields, "batch", NULL);
	const json_t *params = read_list(&fields, "params", KERNEL_MAX_PARAMS);
	for (size_t i = 0; i < json_array_size(params); i++)
		read_param(plugin, json_array_get(params, i), kernel, &kernel->params[i], &mistake);
	const json_t *results = read_list(&fields, "results", KERNEL_MAX_RESULTS);
	for (size_t i = 0; i < json_array_size(results); i++)
		if (!(kernel->results[i] = json_string_value(json_array_get(results, i))))
			fields_refuse(&fields, "results", "must be names");
	if (fields_end(&fields) < 0)
		return fail(err, mistake.code, "the manifest of %.64s: %s", kernel->name, mistake.message);
	return find_entries(plugin, kernel, err);
}

int plugin_read_manifest(struct plugin *plugin, const char *text, struct error *err)
{
	json_error_t problem;
	plugin->manifest = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
	if (!plugin->manifest)
		return fail(err, -EINVAL, "KERNEL_MANIFEST is not valid JSON: %s, after `%.40s`",
			    problem.text, text + MAX(problem.position - 40, 0));
	int rc = plugin_check_interface(json_integer_value(json_object_get(plugin->manifest, "interface")),
					err);
	if (rc < 0)
		return rc;
	json_object_set_new(plugin->manifest, "texts", json_array());
	const json_t *list = json_object_get(plugin->manifest, "kernels");
	if (json_array_size(list) > KERNEL_MAX_COUNT)
		return fail(err, -EDQUOT, "it has more than %d kernels", KERNEL_MAX_COUNT);
	struct kernel *kernels = allocate((json_array_size(list) + 1) * sizeof *kernels);
	plugin->family.kernels = kernels;
	plugin->family.count = json_array_size(list);
	for (size_t i = 0; rc == 0 && i < plugin->family.count; i++)
		rc = read_kernel(plugin, json_array_get(list, i), &kernels[i], err);
	return rc;
}
