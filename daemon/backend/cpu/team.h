/* A fork-join team of threads, of which the caller is one. */
#pragma once

#include "kernels/kernel.h"
#include "proto/error.h"

struct team;

typedef void team_work(const void *argument, struct kernel_share share);

int team_new(unsigned threads, struct team **out, struct error *err);
void team_free(struct team *team);

/* Calls `work` for each of `shares` shares, from 1 up to the team's size, and returns when all are done. */
void team_run(struct team *team, unsigned shares, team_work *work, const void *argument);
