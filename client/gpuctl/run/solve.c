/* Works out a kernel's dims from its inputs, and from those the shapes of its outputs.
 *
 * A manifest counts elements, so one of its dims may stand for several axes of an array: `pixels` for 512
 * rows of 1024 columns. An output gets those axes back. */
#include "client/gpuctl/run/binding.h"

#include "proto/error.h"

/* A run of an input's axes. */
struct axes {
	const uint64_t *extents; /* NULL if no input has told */
	unsigned count;
};

static bool is_input(const struct parameter *param)
{
	return param->value && param->reads;
}

static bool is_known(const struct binding *binding, int dim)
{
	return dim == SHAPE_NO_DIM || binding->dims.known >> dim & 1;
}

static bool infer_from_sizes(struct binding *binding)
{
	bool learnt = false;
	for (const struct parameter *param = binding->params; param < binding->params + binding->count;
	     param++)
		if (is_input(param))
			learnt |= shape_infer(&param->shape, layout_count(&param->layout), &binding->dims);
	return learnt;
}

/* Where sizes leave a choice, an input that has an axis for each of its rule's settles it. */
static bool infer_from_axes(struct binding *binding)
{
	for (const struct parameter *param = binding->params; param < binding->params + binding->count;
	     param++) {
		if (!is_input(param) || param->layout.rank != param->shape.rank)
			continue;
		for (unsigned axis = 0; axis < param->shape.rank; axis++) {
			int dim = param->shape.axes[axis].dim;
			if (is_known(binding, dim))
				continue;
			binding->dims.value[dim] = param->layout.shape[axis];
			binding->dims.known |= 1U << dim;
			return true;
		}
	}
	return false;
}

static int check_known(const struct binding *binding, const struct parameter *param, gpujob_error *err)
{
	for (unsigned axis = 0; axis < param->shape.rank; axis++) {
		int dim = param->shape.axes[axis].dim;
		if (!is_known(binding, dim))
			return fail(err, -EINVAL,
				    "%s is %s, and the inputs do not tell how large %s is; add %s=N",
				    param->name, rule_text(binding, param).text, binding->dim_names[dim],
				    binding->dim_names[dim]);
	}
	return 0;
}

/* Deals the input's axes out to those of its rule, from the last; the first gets all that are left. Each dim
 * keeps the longest run that it is dealt. False if they do not come out even. */
static bool deal_axes(const struct binding *binding, const struct parameter *param, struct axes *of_dim)
{
	unsigned end = param->layout.rank;
	for (unsigned axis = param->shape.rank; axis-- > 0;) {
		struct shape_axis rule = param->shape.axes[axis];
		uint64_t wanted = shape_extent(rule, &binding->dims), product = 1;
		unsigned start = end;
		while (start > 0 && (axis == 0 || product != wanted ||
				     (start == end && param->layout.shape[start - 1] == 1)))
			product *= param->layout.shape[--start];
		if (product != wanted)
			return false;
		if (rule.dim != SHAPE_NO_DIM &&
		    (!of_dim[rule.dim].extents || end - start > of_dim[rule.dim].count))
			of_dim[rule.dim] = (struct axes){ param->layout.shape + start, end - start };
		end = start;
	}
	return true;
}

static struct layout plain_layout(const struct binding *binding, const struct parameter *param)
{
	struct layout layout = { .type = param->type, .rank = param->shape.rank };
	for (unsigned axis = 0; axis < layout.rank; axis++)
		layout.shape[axis] = shape_extent(param->shape.axes[axis], &binding->dims);
	return layout;
}

/* A flat array of the right size will do. Otherwise the axes must fit too, which catches a transposed one. */
static int check_input(const struct binding *binding, const struct parameter *param, struct axes *of_dim,
		       gpujob_error *err)
{
	if (shape_elements(&param->shape, &binding->dims) == layout_count(&param->layout) &&
	    (deal_axes(binding, param, of_dim) || param->layout.rank == 1))
		return 0;
	struct layout wanted = plain_layout(binding, param);
	return fail(err, -EINVAL, "%s: wrong shape: %s holds %s, but %s is %s here", param->name,
		    path_label(param->value).text, layout_text(&param->layout).text,
		    rule_text(binding, param).text, layout_text(&wanted).text);
}

static bool same_rule(const struct shape *a, const struct shape *b)
{
	bool same = a->rank == b->rank;
	for (unsigned i = 0; same && i < a->rank; i++)
		same = a->axes[i].dim == b->axes[i].dim && a->axes[i].extent == b->axes[i].extent;
	return same;
}

static struct layout output_layout(const struct binding *binding, const struct parameter *output,
				   const struct axes *of_dim)
{
	struct layout plain = plain_layout(binding, output), layout = { .type = output->type };
	for (const struct parameter *param = binding->params; param < binding->params + binding->count;
	     param++) {
		if (is_input(param) && same_rule(&param->shape, &output->shape)) {
			layout = param->layout;
			layout.type = output->type;
			return layout;
		}
	}
	for (unsigned axis = 0; axis < plain.rank; axis++) {
		int dim = output->shape.axes[axis].dim;
		struct axes run = dim != SHAPE_NO_DIM && of_dim[dim].extents
					  ? of_dim[dim]
					  : (struct axes){ &plain.shape[axis], 1 };
		if (layout.rank + run.count > ARRAY_MAX_RANK)
			return plain;
		memcpy(layout.shape + layout.rank, run.extents, run.count * sizeof *run.extents);
		layout.rank += run.count;
	}
	return layout;
}

int binding_solve(struct binding *binding, gpujob_error *err)
{
	while (infer_from_sizes(binding) || infer_from_axes(binding))
		continue;

	struct axes of_dim[SHAPE_MAX_DIMS] = { 0 };
	struct parameter *end = binding->params + binding->count;
	int rc = 0;
	for (const struct parameter *param = binding->params; param < end && rc == 0; param++) {
		rc = param->value ? check_known(binding, param, err) : 0;
		if (rc == 0 && is_input(param))
			rc = check_input(binding, param, of_dim, err);
	}
	for (struct parameter *param = binding->params; param < end && rc == 0; param++) {
		if (!param->value || param->reads || !param->writes)
			continue;
		param->layout = output_layout(binding, param, of_dim);
		if (!layout_fits(&param->layout))
			rc = fail(err, -EOVERFLOW, "%s: the size of %s overflows", param->name,
				  layout_text(&param->layout).text);
	}
	return rc;
}
