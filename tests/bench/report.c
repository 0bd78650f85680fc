#include "tests/bench/report.h"

#include <jansson.h>
#include <math.h>

#include "client/gpuctl/query.h"

static double ratio(const struct row *row)
{
	return row->is_time ? row->baseline_value / row->value : row->value / row->baseline_value;
}

/* A whole number, or three significant digits or more. No exponent. */
static int decimals(double value)
{
	return value >= 100 || value == floor(value) ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
}

int survey(struct bench *bench, gpujob_error *err)
{
	json_t *status;
	int rc = query(bench->socket, "status", &status, err);
	if (rc < 0)
		return rc;
	const char *backend, *name, *detail;
	json_t *device = json_array_get(json_object_get(status, "devices"), BENCH_DEVICE);
	bench->supervisor = (pid_t)json_integer_value(json_object_get(status, "pid"));
	if (json_unpack(device, "{ss ss ss si s{si}}", "backend", &backend, "name", &name, "detail", &detail,
			"worker_pid", &bench->worker, "properties", "native_handle",
			&bench->native_handle) == 0) {
		snprintf(bench->backend, sizeof bench->backend, "%s", backend);
		snprintf(bench->device, sizeof bench->device, "%s", name);
		snprintf(bench->detail, sizeof bench->detail, "%s", detail);
	} else {
		rc = fail(err, -ENODEV, "the daemon's first device is not up; see gpuctl status");
	}
	json_decref(status);
	return rc;
}

void report_heading(const struct bench *bench)
{
	if (bench->json)
		return;
	printf("Device: %s (%s back end; %s)\n", bench->device, bench->backend, bench->detail);
	printf("A ratio above 1 means that gpujob is ahead.%s\n\n",
	       bench->quick ? " With --quick the figures mean nothing." : "");
	printf("%-22s %10s %-9s %10s %7s  %s\n", "CASE", "GPUJOB", "", "BASELINE", "RATIO", "BASELINE IS");
}

static void print_for_people(const struct row *row)
{
	printf("%-22s %10.*f %-9s %10.*f %7.2f  %s\n", row->name, decimals(row->value), row->value, row->unit,
	       decimals(row->baseline_value), row->baseline_value, ratio(row), row->baseline);
	for (const struct extra *extra = row->extras; extra->name; extra++)
		if (!isnan(extra->value))
			printf("    %-30s %.*f\n", extra->name, decimals(extra->value), extra->value);
}

/* A count keeps all its digits. */
static json_t *exact(double value)
{
	return value == floor(value) && value < 0x1p53 ? json_integer((json_int_t)value) : json_real(value);
}

static void print_for_scripts(const struct bench *bench, const struct row *row)
{
	json_t *object = json_pack("{ss sf ss ss sf sf ss ss ss sb}", "name", row->name, "value", row->value,
				   "unit", row->unit, "baseline", row->baseline, "baseline_value",
				   row->baseline_value, "ratio", ratio(row), "backend", bench->backend,
				   "device", bench->device, "detail", bench->detail, "quick", bench->quick);
	for (const struct extra *extra = row->extras; extra->name; extra++)
		if (!isnan(extra->value))
			json_object_set_new(object, extra->name, exact(extra->value));
	json_dumpf(object, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(object);
}

void report(const struct bench *bench, const struct row *row)
{
	if (bench->json)
		print_for_scripts(bench, row);
	else
		print_for_people(row);
}
