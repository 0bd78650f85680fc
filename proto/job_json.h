/* Jobs and verdicts as JSON. Decoding checks syntax only: what a job means is for the worker to judge. */
#pragma once

#include <jansson.h>

#include "proto/job.h"

/* `kernels` is the list of manifests. */
void job_print(FILE *out, const struct job *job, const json_t *kernels);

/* `kernels_by_name` maps names to manifests. What does not decode becomes a JOB_MALFORMED. */
void job_from_json(json_t *json, const json_t *kernels_by_name, struct job *job);

/* A slot's tag, times and verdict. */
void verdict_print(FILE *out, const struct slot *slot);

/* Reads the verdict that `text` starts with. Returns what follows it, or NULL if it is not JSON. */
const char *verdict_scan(const char *text, struct slot *slot);
