/* From a manifest and PARAM=VALUE words to a binding. */
#include "client/gpuctl/run/binding.h"

#include "client/gpuctl/query.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool is_named(const char *name, const char *word, size_t length)
{
	return strlen(name) == length && strncmp(name, word, length) == 0;
}

static int find_dim(const struct binding *binding, const char *word, size_t length)
{
	for (unsigned dim = 0; dim < binding->dim_count; dim++)
		if (is_named(binding->dim_names[dim], word, length))
			return (int)dim;
	return SHAPE_NO_DIM;
}

static struct shape_axis read_axis(struct binding *binding, const json_t *axis)
{
	const char *name = json_string_value(axis);
	if (!name)
		return (struct shape_axis){ SHAPE_NO_DIM, (uint64_t)json_integer_value(axis) };
	if (find_dim(binding, name, strlen(name)) == SHAPE_NO_DIM && binding->dim_count < SHAPE_MAX_DIMS)
		binding->dim_names[binding->dim_count++] = name;
	return (struct shape_axis){ .dim = find_dim(binding, name, strlen(name)) };
}

static void read_parameter(struct binding *binding, const json_t *described, struct parameter *param)
{
	const json_t *shape = json_object_get(described, "shape");
	const char *access = text_at(described, "access");
	param->name = text_at(described, "name");
	param->type = element_named(text_at(described, "type"));
	param->reads = strstr(access, "read");
	param->writes = strstr(access, "write");
	param->variable = json_is_true(json_object_get(described, "variable"));
	param->required =
		!json_is_true(json_object_get(described, "optional")) && !*text_at(described, "global");
	for (unsigned axis = 0; axis < json_array_size(shape) && axis < SHAPE_MAX_RANK; axis++)
		param->shape.axes[param->shape.rank++] = read_axis(binding, json_array_get(shape, axis));
}

/* Decimal, or hexadecimal after 0x. The daemon checks the range of the narrower types. */
static bool parse_scalar(enum element type, const char *text, gpujob_arg *arg)
{
	char *end, kind = elements[type].kind;
	int base = strncasecmp(text, "0x", 2) == 0 ? 16 : 10;
	errno = 0;
	if (kind == 'f')
		*arg = gpujob_real(strtod(text, &end));
	else if (type == ELEMENT_U64)
		*arg = gpujob_integer((int64_t)strtoull(text, &end, base));
	else
		*arg = gpujob_integer(strtoll(text, &end, base));
	bool starts_well = kind == 'u' ? isdigit((unsigned char)*text) : end != text;
	return starts_well && !*end && (kind == 'f' ? isfinite(arg->real) : errno == 0);
}

static int set_dim(struct binding *binding, const struct call *call, int dim, const char *value)
{
	gpujob_arg arg;
	if (binding->dims.known >> dim & 1)
		return usage_error(call->command, "%s is given twice", binding->dim_names[dim]);
	if (!parse_scalar(ELEMENT_U64, value, &arg))
		return usage_error(call->command, "%s must be a whole number from 0 up, not '%s'",
				   binding->dim_names[dim], value);
	binding->dims.value[dim] = (uint64_t)arg.integer;
	binding->dims.known |= 1U << dim;
	return 0;
}

static int set_parameter(const struct binding *binding, const struct call *call, struct parameter *param,
			 const char *value)
{
	if (param->value)
		return usage_error(call->command, "%s is given twice", param->name);
	for (const struct parameter *other = binding->params; other < binding->params + binding->count;
	     other++)
		if (param->writes && other->writes && other->value && strcmp(other->value, value) == 0)
			return usage_error(call->command, "%s and %s would both write %s", other->name,
					   param->name, value);
	param->value = value;
	if (param->reads || param->writes)
		param->is_file = path_ends_with(value, ".npy");
	else if (!parse_scalar(param->type, value, &param->arg))
		return usage_error(call->command, "%s must be a number of type %s, not '%s'", param->name,
				   elements[param->type].name, value);
	return 0;
}

static int take_word(struct binding *binding, const struct call *call, const char *word)
{
	size_t length = strcspn(word, "=");
	if (!word[length] || !word[length + 1])
		return usage_error(call->command, "'%s' is not PARAM=VALUE", word);
	const char *value = word + length + 1;
	int dim = find_dim(binding, word, length);
	struct parameter *param = binding->params, *end = param + binding->count;
	while (param < end && !is_named(param->name, word, length))
		param++;
	if (param == end && dim == SHAPE_NO_DIM)
		return usage_error(call->command,
				   "%s has no parameter '%.*s'; 'gpuctl kernels %s' lists them",
				   binding->kernel, (int)length, word, binding->kernel);
	int status = param < end ? set_parameter(binding, call, param, value) : 0;
	bool is_array = param < end && param->shape.rank;
	return status || is_array || dim == SHAPE_NO_DIM ? status : set_dim(binding, call, dim, value);
}

int binding_parse(struct binding *binding, const json_t *manifest, const struct call *call)
{
	const json_t *params = json_object_get(manifest, "params");
	*binding = (struct binding){ .kernel = text_at(manifest, "name") };
	for (; binding->count < json_array_size(params) && binding->count < JOB_MAX_ARGS; binding->count++)
		read_parameter(binding, json_array_get(params, binding->count),
			       &binding->params[binding->count]);
	const char *batch = text_at(manifest, "batch");
	binding->batch = find_dim(binding, batch, strlen(batch));
	for (size_t i = 1; i < call->arguments.count; i++)
		if (take_word(binding, call, call->arguments.word[i]))
			return EXIT_USAGE;
	for (const struct parameter *param = binding->params; param < binding->params + binding->count;
	     param++)
		if (param->required && !param->value)
			return usage_error(call->command, "%s needs %s=%s, %s %s", binding->kernel,
					   param->name,
					   param->shape.rank ? "FILE.npy or a buffer's name" : "NUMBER",
					   param->writes && !param->reads ? "to receive" : "of type",
					   rule_text(binding, param).text);
	return 0;
}

struct rule_text rule_text(const struct binding *binding, const struct parameter *param)
{
	struct rule_text out;
	size_t used = (size_t)snprintf(out.text, sizeof out.text, "%s", elements[param->type].name);
	for (unsigned i = 0; i < param->shape.rank && used < sizeof out.text; i++) {
		struct shape_axis axis = param->shape.axes[i];
		char extent[24];
		snprintf(extent, sizeof extent, "%" PRIu64, axis.extent);
		used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%c%s%s", i ? ',' : '[',
					 axis.dim == SHAPE_NO_DIM ? extent : binding->dim_names[axis.dim],
					 i + 1 == param->shape.rank ? "]" : "");
	}
	return out;
}
