/* Prints figures: a table for people, or one JSON object per line. */
#pragma once

#include "tests/bench/bench.h"

struct row {
	const char *name, *unit, *baseline;
	double value, baseline_value;
	bool is_time; /* less is better */
	struct extra {
		const char
			*name; /* ends in its unit, unless it is a count; the list ends at the first NULL */
		double value;  /* left out if it is NAN */
	} extras[12];
};

/* Fills in who serves the jobs on bench->socket, which the report names. */
int survey(struct bench *bench, gpujob_error *err);

void report_heading(const struct bench *bench);
void report(const struct bench *bench, const struct row *row);
