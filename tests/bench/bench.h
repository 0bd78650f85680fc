/* gpujob-bench: times jobs through the daemon, each beside a baseline from the same run.
 *
 * A case is a function and a row of the table in main.c. It sets up its data, proves that the daemon and the
 * baseline both give the right result, times them with race(), and calls report() for each figure. */
#pragma once

#include <sys/types.h>

#include "client/formats/array.h"
#include "gpujob.h"
#include "proto/error.h"

enum { KIB = 1 << 10, MIB = 1 << 20, BENCH_DEVICE = 0 };

/* Long enough for any job here, and short enough that a stuck daemon ends in a message. */
enum { PATIENCE_MS = 60 * 1000 };

enum { PACE_HZ = 2000 }; /* a JUNGFRAU module's frame rate */

#define LENGTH(array) (sizeof(array) / sizeof *(array))

struct bench {
	bool json;
	bool quick;     /* small sizes, which show only that a case works */
	double seconds; /* for one row and its baseline together */
	enum element dtype;
	const char *frames_path, *pedestal_path, *gain_path;

	const char *socket;
	gpujob *client; /* new for each case, and closed with all that the case made */
	pid_t supervisor, worker;
	char backend[16], device[128], detail[128];
	int native_handle;
	const struct bare_gpu *gpu; /* NULL unless the daemon's device is a GPU */
};

typedef int bench_case(const struct bench *bench, gpujob_error *err);

bench_case bench_roundtrip, bench_paced, bench_pipelined; /* empty.c */
bench_case bench_jungfrau, bench_jungfrau_zeromq;         /* jungfrau.c */
bench_case bench_darks, bench_clusters, bench_fused;      /* jungfrau_stages.c */
bench_case bench_copy, bench_fill, bench_strided;         /* copy.c */
bench_case bench_cms;                                     /* cms.c */
bench_case bench_stencil;                                 /* stencil.c */
bench_case bench_launch;                                  /* launch.c */
bench_case bench_upload;                                  /* upload.c */
bench_case bench_chaos;                                   /* chaos.c */
bench_case bench_fairness;                                /* fairness.c */
bench_case bench_idle_clients;                            /* idle.c */
bench_case bench_polled;                                  /* polled.c */
bench_case bench_footprint;                               /* footprint.c */
bench_case bench_frames;                                  /* frames.c */
bench_case bench_modules;                                 /* modules.c */
bench_case bench_contexts;                                /* contexts.c */
bench_case bench_resident;                                /* resident.c */
bench_case bench_mapped;                                  /* mapped.c */
bench_case bench_driver_calls;                            /* driver_calls.c */
bench_case bench_writer;                                  /* writer.c */
